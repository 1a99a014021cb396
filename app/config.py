"""Reading a config, from a file, a bundled name, a trace or a dict, and applying overrides."""

import datetime
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.codecs import show
from ..runtime.defaults import Changes
from ..runtime.errors import nearest
from ..runtime.loader import Loader
from ..runtime.oracle_config import is_endpoint_key
from ..runtime.scenario import Scenario
from ..traces.errors import UsageError
from ..traces.reader import Trace
from .players import Actions, Schedule, recorded_schedule, schedule_of
from .provenance import loader_for

PathLike = str | os.PathLike[str]
Config = PathLike | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]

BUNDLED = Path(__file__).parent.parent / "configs"
MAX_CONFIG_BYTES = 16 << 20


class Loaded(NamedTuple):
    name: str
    scenario: Scenario


def load(
    config: Config,
    seed: int | None = None,
    ticks: int | None = None,
    overrides: Overrides = (),
    code: PathLike | None = None,
    actions: Actions | None = None,
) -> Loaded:
    schedule: Schedule = {}
    if isinstance(config, Mapping):
        name, table, loader = "run", _copy(config), Loader(_home_of(config))
    elif is_trace(path := find(config)):
        with Trace(path) as trace:
            name, table, loader = path.stem, trace.provenance.config, loader_for(trace, code)
            schedule = recorded_schedule(trace)
    else:
        name, table = path.stem, read(path)
        loader = Loader(Path.cwd() if path.parent == BUNDLED else path.parent)
    settings = parse_overrides(overrides)
    for key, value in settings.items():
        assign(table, key, value)
    table |= {key: value for key, value in (("seed", seed), ("ticks", ticks)) if value is not None}
    try:
        scenario = Scenario(table, loader)
    except UsageError as error:
        raise type(error)(
            f"{'the config' if isinstance(config, Mapping) else config}: {error}"
        ) from error
    for key in filter(is_endpoint_key, settings):  # named by the user, wherever the rest came from
        scenario.endpoints.set(key, settings[key])
    scenario.planned = schedule if actions is None else schedule_of(actions, scenario)
    return Loaded(name, scenario)


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """`KEY=VALUE` texts as a dict. A value is TOML, and a bare word is a string."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not key:
            shown = re.sub(r"//.*", "//...", override)  # a URL may hold a password
            raise UsageError(f"--set takes KEY=VALUE, as in agents.0.count=50, not {shown!r}")
        try:
            (value,) = tomllib.loads(f"value = {text}").values()
        except (ValueError, RecursionError):
            value = text
        parsed[key] = text if isinstance(value, datetime.date | datetime.time) else value
    return parsed


def find(config: PathLike) -> Path:
    if not isinstance(config, str | os.PathLike):
        raise UsageError(
            'a config is a path or a dict, as in {"world": {"kind": Pasture}, "agents": [...]}, '
            f"not {show(config)}"
        )
    path = Path(config)
    bundled = sorted(file.stem for file in BUNDLED.glob("*.toml"))
    if config in bundled:
        return BUNDLED / f"{config}.toml"
    if path.is_dir():
        raise UsageError(f"{config} is a folder; name the TOML file in it")
    if not path.is_file():
        beside = [str(file) for file in sorted(path.parent.glob("*.toml"))]
        raise UsageError(
            f"{config}: no such file or bundled config; {nearest(str(config), bundled + beside)}"
        )
    if path.suffix == ".py":
        raise UsageError(
            f"{config} is a model file; give a TOML config that names its classes, "
            f'as in kind = "{path.name}:Class"'
        )
    return path


def is_trace(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(15) == b"SQLite format 3"
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UsageError(
            f"{path} is past the limit of {MAX_CONFIG_BYTES >> 20} MiB; read data with ctx.read"
        )
    try:
        return tomllib.loads(text := path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 text (at byte {error.start}); save it as UTF-8"
        ) from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}{_word_at(text, error)}") from error
    except RecursionError:
        raise UsageError(f"{path} nests too deep") from None


def _word_at(text: str, error: ValueError) -> str:
    """What the parser stopped at, which may be invisible. The whole line may hold a password."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    word = re.match(r"(?:True|False|None)\b|[^\w ]", rest)
    return f", where it has {word[0]!r}" if word else ""


def _copy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _home_of(config: Mapping[str, Any]) -> Path:
    """The current folder, unless the classes are those of a script that lies elsewhere."""
    agents = config.get("agents")
    for table in [config.get("world"), *(agents if isinstance(agents, list) else ())]:
        kind = table.get("kind") if isinstance(table, Mapping) else None
        module = sys.modules.get(kind.__module__) if isinstance(kind, type) else None
        if module and not module.__package__ and (file := getattr(module, "__file__", None)):
            folder = Path(file).resolve().parent
            return Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
    return Path.cwd()


def assign(table: dict[str, Any], key: str, value: object) -> None:
    steps = key.split(".")
    inner: Any = table
    for depth, step in enumerate(steps, 1):
        place: Any = step
        above = ".".join(steps[: depth - 1])
        if isinstance(inner, list):
            if not step.isdecimal() or int(step) >= len(inner):
                raise UsageError(
                    f"cannot set {key}: {above} has {len(inner)} entries, numbered from 0"
                )
            place = int(step)
        elif not isinstance(inner, dict):
            raise UsageError(f"cannot set {key}: {above} is not a table")
        if depth == len(steps):
            inner[place] = value
        else:
            inner = inner[place] if isinstance(inner, list) else inner.setdefault(place, Changes())
