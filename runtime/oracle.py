"""Language models as recorded effects: what `ctx.oracle` offers to a step or a system."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from ..traces.errors import UsageError
from ..traces.records import Effect
from .effects import Call, EffectFunction
from .errors import Breach, EffectFailed
from .oracle_config import MAIN, PARAMETERS, checked
from .oracle_shapes import shape_of
from .outside import Site, site
from .values import Value

if TYPE_CHECKING:
    from .colony import Colony

T = TypeVar("T")

#: Text from the user, or a conversation: (role, text) pairs, or dicts with role and content.
Prompt = str | Sequence[tuple[str, str] | Mapping[str, str]]
Vectors = NDArray[np.float32]

MAX_TEXTS = 2048  # in one call for embeddings
_ROLES = ("system", "developer", "user", "assistant")


class Oracle:
    """One of the config's models. It is false if the config does not set it.

    Await a call, or pass it to `ctx.start` for a reply by mail. One that fails raises EffectFailed.
    """

    def __init__(self, colony: "Colony", at: str = MAIN) -> None:
        self._colony, self._at = colony, at
        self._settings = colony.oracles.get(at, {})

    def __bool__(self) -> bool:
        return bool(self._settings.get("model"))

    def named(self, name: str) -> "Oracle":
        """The oracle of the table `[oracles.NAME]`."""
        return Oracle(self._colony, f"oracles.{name}")

    def text(self, prompt: Prompt, *, system: str | None = None, **parameters: Any) -> Call[str]:
        return Call(chat, self._chat_request(prompt, system, parameters))

    @overload
    def value(
        self, kind: type[T], prompt: Prompt, *, system: str | None = None, **parameters: Any
    ) -> Call[T]: ...
    @overload
    def value(
        self, kind: Any, prompt: Prompt, *, system: str | None = None, **parameters: Any
    ) -> Call[Any]: ...
    def value(
        self, kind: Any, prompt: Prompt, *, system: str | None = None, **parameters: Any
    ) -> Call[Any]:
        """A reply of this type, such as a Value, a Literal or `list[int]`. Others are malformed."""
        shape, request = shape_of(kind), self._chat_request(prompt, system, parameters)
        request["schema"] = shape.schema
        if isinstance(kind, type) and issubclass(kind, Value):
            request["kind"] = kind.__name__
        return _TypedCall(request, kind, self._colony)

    def embed(self, texts: str | Sequence[str]) -> Call[Vectors]:
        """A read-only vector of length 1 for a text, or a row for each of several."""
        given = texts if isinstance(texts, str) else list(texts)
        if not isinstance(given, str) and not 1 <= len(given) <= MAX_TEXTS:
            raise Breach(f"embed takes 1 to {MAX_TEXTS:,} texts, not {len(given):,}")
        for text in [given] if isinstance(given, str) else given:
            _check_text(text)
        model = self._settings.get("embedding_model") or self._model()
        return Call(embed, {"oracle": self._at, "model": model, "input": given})

    def _model(self) -> str:
        if not self:
            raise Breach(
                f"it called a model, and the config has no [{self._at}] with base_url and model"
            )
        return str(self._settings["model"])

    def _chat_request(
        self, prompt: Prompt, system: str | None, given: dict[str, Any]
    ) -> dict[str, Any]:
        turns = [("user", prompt)] if isinstance(prompt, str) else list(prompt)
        messages = [_message(turn) for turn in [("system", system)] * (system is not None) + turns]
        try:
            given = {name: checked("call", name, item, PARAMETERS) for name, item in given.items()}
        except UsageError as error:
            raise Breach(str(error)) from None
        parameters: dict[str, Any] = {}
        for layer in (self._settings, given):
            parameters |= {name: item for name, item in layer.items() if name in PARAMETERS}
            parameters |= parameters.pop("extra", {})
        return {
            "oracle": self._at,
            "model": self._model(),
            "messages": messages,
            "parameters": dict(sorted(parameters.items())),
        }


def _message(turn: Any) -> dict[str, str]:
    pair = (turn.get("role"), turn.get("content")) if isinstance(turn, Mapping) else turn
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and pair[0] in _ROLES):
        raise Breach(f"a prompt is text, or (role, text) pairs with roles among {_ROLES}")
    return {"role": pair[0], "content": _check_text(pair[1])}


def _check_text(text: object) -> str:
    if not isinstance(text, str):
        raise Breach(f"a model is sent text, not {type(text).__name__}")
    return text.encode(errors="replace").decode()


class _TypedCall(Call[Any]):
    __slots__ = ("_colony", "_kind")

    def __init__(self, request: dict[str, Any], kind: Any, colony: "Colony") -> None:
        super().__init__(chat, request)
        self._kind, self._colony = kind, colony

    def read(self, effect: Effect) -> Any:
        return shape_of(self._kind).read(super().read(effect))

    def defer(self) -> None:
        if "kind" not in self.request:
            raise Breach("a typed reply that comes as mail must be a subclass of Value")
        self._colony.catalogue.add(self._kind)


class _OracleEffect(EffectFunction[..., Any]):
    """The record holds all that the server said, and the caller is given the useful part."""

    def lane(self, site: Site, request: dict[str, Any]) -> tuple[object, int]:
        return request["oracle"], site.endpoints[request["oracle"]].limit

    async def perform(self, request: dict[str, Any]) -> Any:
        return await self.body(request)

    def read(self, effect: Effect) -> Any:
        if effect.error is not None or "failure" in effect.result:
            raise EffectFailed(effect.error or effect.result["failure"])
        if "text" in effect.result:
            return effect.result["text"]
        given, numbers = effect.request["input"], np.frombuffer(effect.result["vectors"], "<f4")
        return numbers if isinstance(given, str) else numbers.reshape(len(given), -1)

    def as_mail(self, effect: Effect, find: Callable[[str], type]) -> Any:
        result = self.read(effect)
        if isinstance(result, np.ndarray):
            return tuple(map(tuple, result.tolist()) if result.ndim == 2 else result.tolist())
        kind = effect.request.get("kind")
        return shape_of(find(kind)).read(result) if kind else result


def _oracle_effect(body: Any) -> _OracleEffect:
    return _OracleEffect(body, retry=True, name=f"oracle.{body.__name__}")


async def _client() -> Any:
    try:
        from .oracle_client import connect  # only a live call needs the `openai` package
    except ModuleNotFoundError as error:
        raise UsageError(
            f"calling a model needs {error.name}, which comes with the extra `oracle`: "
            "in Tickwork's folder, run pip install '.[oracle]'"
        ) from None
    return await site().resource(connect)


@_oracle_effect
async def chat(request: dict[str, Any]) -> Any:
    return await (await _client()).chat(request)


@_oracle_effect
async def embed(request: dict[str, Any]) -> Any:
    return await (await _client()).embed(request)
