"""The `[oracle]` tables, split in two: what shapes a reply, and how the model is reached.

The first part is the colony's state, and so enters the digests. The second never does.
An oracle is known by the name of its table: "oracle", or "oracles.judge".
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from ..traces.errors import UsageError
from .errors import nearest

MAIN = "oracle"
KEY_ENV = "OPENAI_API_KEY"
#: How the keys of a real world's table begin. The world checks them.
SERVER = "server."

_Count = Annotated[int, Meta(ge=0, le=1 << 62)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]

#: What a table or a single call may set. They go to the server under these names.
PARAMETERS: dict[str, Any] = {
    "temperature": Annotated[float, Meta(ge=0, le=100)],
    "top_p": Annotated[float, Meta(ge=0, le=1)],
    "max_tokens": _Count,
    "max_completion_tokens": _Count,
    "seed": _Count,
    "stop": str | list[str],
    "presence_penalty": _Penalty,
    "frequency_penalty": _Penalty,
    "reasoning_effort": str,
    "extra": dict[str, Any],  # anything else that the server knows
}
MODEL_KEYS = {"model": str, "embedding_model": str, **PARAMETERS}
_OURS = ("model", "messages", "input", "stream", "n", "response_format")


class Endpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    base_url: str = ""
    key_env: Annotated[str, Meta(pattern=r"^\w*$")] = KEY_ENV
    limit: Annotated[int, Meta(ge=1, le=4096)] = 8
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120.0
    retries: Annotated[int, Meta(ge=0, le=20)] = 2
    budget_calls: _Count | None = None
    budget_tokens: _Count | None = None

    @property
    def address(self) -> str:
        """The URL without its credentials: the only form that is stored or shown."""
        url = urlsplit(self.base_url)
        return url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/")

    def __repr__(self) -> str:
        return f"<Endpoint {self.address}>"


ENDPOINT_KEYS = {field.name: field.type for field in msgspec.structs.fields(Endpoint)}


def split_key(key: str) -> tuple[str, str] | None:
    """The oracle and the field that a config key names, if it is an oracle's key."""
    found = re.fullmatch(r"(oracle|oracles\.[\w-]+)\.(.+)", key)
    return (found[1], found[2]) if found else None


def is_endpoint_key(key: str) -> bool:
    return key.startswith(SERVER) or (split_key(key) or ("", ""))[1] in ENDPOINT_KEYS


def checked(at: str, field: str, value: object, known: Mapping[str, Any]) -> Any:
    """A value in its one stored form. No message repeats it, since it may be a secret."""
    key = f"{at}.{field}"
    if field not in known:
        hint = (
            f"a key never goes in a config, so put it in the environment as {KEY_ENV}"
            if field in ("key", "api_key")
            else nearest(str(field), known)
        )
        raise UsageError(f"unknown key '{key}'; {hint}")
    try:
        fixed = msgspec.convert(value, known[field])
        if field == "extra":
            fixed = msgspec.json.decode(msgspec.json.encode(fixed, order="sorted"))
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise UsageError(f"{key}: {error}") from None
    if field == "extra" and (ours := [name for name in _OURS if name in fixed]):
        raise UsageError(f"{key} cannot set {ours[0]}, which Tickwork sets itself")
    if field == "base_url":
        _check_url(key, fixed)
    if field == "key_env" and fixed != fixed.upper():
        raise UsageError(f"{key} takes the name of an environment variable, in capitals")
    return fixed


def _check_url(key: str, text: str) -> None:
    try:
        url = urlsplit(text)
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        sound = False
    if not sound or not text.isprintable() or " " in text or "@" in url.path:
        raise UsageError(f"{key} must be a URL such as http://127.0.0.1:11434/v1")
    if "?" in text or "#" in text:
        raise UsageError(f"{key} cannot have a query or a fragment; a key goes in {KEY_ENV}")


def with_setting(model: dict[str, Any], at: str, field: str, value: object) -> dict[str, Any]:
    return dict(sorted({**model, field: checked(at, field, value, MODEL_KEYS)}.items()))


class Endpoints:
    """How each oracle is reached. What came from a trace is used only once the user names it."""

    def __init__(self, config: Mapping[str, Any], trusted: bool) -> None:
        self._all: dict[str, Endpoint] = {}
        self._named: set[str] = set()
        self.server: dict[str, Any] = {}
        if not isinstance(config.get("server", {}), Mapping):
            raise UsageError("server must be a table, with host and port")
        for field, value in config.get("server", {}).items():
            self.set(f"{SERVER}{field}", value, trusted)
        for at, table in tables(config):
            for field in table:
                if field in ENDPOINT_KEYS:
                    self.set(f"{at}.{field}", table[field], trusted)

    def __getitem__(self, at: str) -> Endpoint:
        return self._all.get(at, Endpoint())

    def set(self, key: str, value: object, named: bool = True) -> None:
        if key.startswith(SERVER):
            self.server[key.removeprefix(SERVER)] = value
            self._named |= {key} if named else set()
            return
        at, field = split_key(key) or ("", "")
        if field not in ENDPOINT_KEYS:
            raise UsageError(
                f"{key} would change the outcome, so it needs a fork; here --set takes only an "
                f"oracle's {', '.join(ENDPOINT_KEYS)}, and the keys of [server]"
            )
        fixed = checked(at, field, value, ENDPOINT_KEYS)
        self._all[at] = msgspec.structs.replace(self[at], **{field: fixed})
        if named:
            self._named.add(key)

    def named(self) -> dict[str, Any]:
        """The settings that the user gave, by config key, to hand on to `resume`."""
        return {
            key: self.server[key.removeprefix(SERVER)]
            if key.startswith(SERVER)
            else getattr(self[key.rpartition(".")[0]], key.rpartition(".")[2])
            for key in sorted(self._named)
        }

    def unnamed(self, at: str) -> list[str]:
        """The settings, as KEY=VALUE, that the user must give before this oracle is called."""
        endpoint, wanted = self[at], {}
        if not endpoint.base_url:
            wanted["base_url"] = "URL"
        elif endpoint.address != os.environ.get("OPENAI_BASE_URL", "").rstrip("/"):
            wanted["base_url"] = endpoint.address
        if endpoint.key_env not in (KEY_ENV, ""):
            wanted["key_env"] = endpoint.key_env
        return [
            f"{at}.{f}={value}" for f, value in wanted.items() if f"{at}.{f}" not in self._named
        ]

    def stored(self, models: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
        """The oracles' part of a config, with no credentials."""
        config: dict[str, Any] = {"server": dict(self.server)} if self.server else {}
        for at, model in models.items():
            public = msgspec.structs.replace(self[at], base_url=self[at].address)
            table = model | msgspec.to_builtins(public)
            if at == MAIN:
                config[MAIN] = table
            else:
                config.setdefault("oracles", {})[at.partition(".")[2]] = table
        return config


def tables(config: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    others = config.get("oracles", {})
    if not isinstance(others, Mapping):
        raise UsageError("oracles must hold a table for each name, as in [oracles.judge]")
    found = {f"oracles.{name}": table for name, table in others.items()}
    for at, table in sorted((found | ({MAIN: config[MAIN]} if MAIN in config else {})).items()):
        if not isinstance(table, Mapping):
            raise UsageError(f"{at} must be a table, with base_url and model")
        if split_key(f"{at}.model") != (at, "model"):
            raise UsageError(f"{at}: an oracle's name has only letters, digits, _ and -")
        yield at, table


def models(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each oracle's model and parameters."""
    found = {}
    for at, table in tables(config):
        fixed = {f: checked(at, f, value, MODEL_KEYS | ENDPOINT_KEYS) for f, value in table.items()}
        for field in ("base_url", "model"):
            if not fixed.get(field):
                raise UsageError(f"{at}.{field} is missing; an oracle needs base_url and model")
        found[at] = {field: fixed[field] for field in sorted(fixed) if field in MODEL_KEYS}
    return found
