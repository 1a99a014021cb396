"""Effects: async functions that reach the outside, called once and replayed from the record."""

import functools
import inspect
import threading
import typing
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from ..traces.encoding import unpack
from ..traces.records import Effect
from .codecs import Codec, Source, Unfit
from .errors import Breach, EffectFailed, ModelError
from .schema import PLAIN, codec_for, encoder

if TYPE_CHECKING:
    from .outside import Site

P = ParamSpec("P")
R = TypeVar("R")

#: The reason given when a crash cut an effect off and it may or may not have happened.
UNCERTAIN = "uncertain"


class Request(Generic[R]):
    """Something that a step waits for. The runtime fills in one of the two, and resumes it."""

    __slots__ = ("error", "result", "taken")

    result: R
    error: Exception | None
    taken: bool  # awaited or started; one that never is would do nothing, in silence

    def __await__(self) -> Generator[Any, None, R]:
        self.taken = True
        yield (self,)
        if self.error is not None:
            raise self.error
        return self.result


class _Ticking(threading.local):
    #: The requests of the tick that this thread is running. A call knows no context to tell.
    requests: list[Request[Any]] | None = None


ticking = _Ticking()


class Call(Request[R]):
    """One call of an effect, not yet made."""

    __slots__ = ("function", "request")

    def __init__(self, function: "EffectFunction[..., R]", request: dict[str, Any]) -> None:
        self.function, self.request, self.taken = function, request, False
        if ticking.requests is not None:
            ticking.requests.append(self)

    def __str__(self) -> str:
        return f"a call of effect {self.function.name}"

    def settle(self, effect: Effect) -> None:
        """Live or replayed, the step gets what the record holds, so the two cannot differ."""
        try:
            self.result, self.error = self.read(effect), None
        except EffectFailed as failure:
            self.error = failure

    def read(self, effect: Effect) -> Any:
        return self.function.read(effect)

    def defer(self) -> None:
        """Called when the reply is to come as mail."""


class EffectFunction(Generic[P, R]):
    def __init__(
        self,
        body: Callable[P, Awaitable[R]],
        retry: bool = False,
        limit: int = 64,
        name: str | None = None,
        reuse: bool = True,
    ) -> None:
        if limit < 1:
            raise ModelError(f"effect {body.__name__} needs a limit of 1 or more")
        if not inspect.iscoroutinefunction(body):
            raise ModelError(f"effect {body.__name__} must be declared with `async def`")
        functools.update_wrapper(self, body)
        self.body, self.retry, self.limit, self.reuse = body, retry, limit, reuse
        self.name = name or body.__name__
        self._signature = inspect.signature(body)

    @functools.cached_property
    def _codecs(self) -> dict[str, Codec]:
        hints = typing.get_type_hints(self.body)
        try:
            return {
                n: codec_for(hints[n]) if n in hints else PLAIN
                for n in [*self._signature.parameters, "return"]
            }
        except TypeError as error:
            raise ModelError(
                f"effect {self.name} has a type that cannot be recorded: {error}"
            ) from None

    @property
    def returns(self) -> Codec:
        return self._codecs["return"]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return Call(
            self, {name: self._store(name, value) for name, value in bound.arguments.items()}
        )

    async def perform(self, request: dict[str, Any]) -> Any:
        """Run the function itself on a recorded request, and give its result in stored form."""
        arguments: Any = {
            name: self._codecs[name].load(raw, Source()) for name, raw in request.items()
        }
        bound = inspect.BoundArguments(self._signature, arguments)
        return self._store("return", await self.body(*bound.args, **bound.kwargs))

    def lane(self, site: "Site", request: dict[str, Any]) -> tuple[object, int]:
        """What a call shares its limit with, and that limit."""
        return self, self.limit

    def as_mail(self, effect: Effect, find: Callable[[str], type]) -> Any:
        """What a `Reply` carries."""
        return self.read(effect)

    def read(self, effect: Effect) -> Any:
        """The result that a record holds. Raises EffectFailed if it holds a failure."""
        if effect.error is not None:
            raise EffectFailed(effect.error)
        try:
            return self.returns.load(effect.result, Source())
        except Unfit as error:
            raise Breach(f"the recorded result of effect {self.name} {error}") from None

    def _store(self, name: str, value: object) -> Any:
        classes: list[Any] = []
        codec = self._codecs[name]
        try:
            stored = unpack(encoder.encode(codec.fix(value, classes)))
            if codec is PLAIN and classes:
                raise Unfit("is a Value")
        except Unfit as error:
            what = "the result" if name == "return" else f"argument {name}"
            hint = "; give it a type annotation" if codec is PLAIN else ""
            raise Breach(f"{what} of effect {self.name} {error}{hint}") from None
        return stored


@overload
def effect(body: Callable[P, Awaitable[R]], /) -> EffectFunction[P, R]: ...
@overload
def effect(
    *, retry: bool = False, limit: int = 64, name: str | None = None, reuse: bool = True
) -> Callable[[Callable[P, Awaitable[R]]], EffectFunction[P, R]]: ...
def effect(
    body: Any = None,
    /,
    *,
    retry: bool = False,
    limit: int = 64,
    name: str | None = None,
    reuse: bool = True,
) -> Any:
    """Record an async function. Its arguments and result are stored by their annotations.

    If a crash cuts a call off, it is made again with `retry`, and otherwise fails as "uncertain".
    At most `limit` calls run at once. Without `reuse`, a fork makes every call anew.
    """
    if body is None:
        return lambda body: EffectFunction(body, retry, limit, name, reuse)
    return EffectFunction(body, retry, limit, name, reuse)


class Door(Protocol):
    """The one way out of a tick: to the real outside, or to a trace's record of it."""

    def perform(self, calls: Sequence[tuple[Effect, EffectFunction[..., Any]]]) -> None:
        """Fill in each effect's result or error."""
