"""A config, checked and resolved: which world, which agents, and with what settings."""

import collections
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ..traces.encoding import unpack
from ..traces.errors import UsageError
from ..traces.records import Admitted
from . import oracle_config
from .advice import did_you_mean
from .codecs import SCALARS, ArrayOf, Source, Unfit, show
from .defaults import default_of, over
from .errors import nearest
from .kinds import check_defaults, check_kind
from .loader import Loader
from .model import Agent, Cohort, Kind, World
from .schedule import Schedule
from .schema import encoder, fields_of

MAX_AGENTS = 20_000_000
MAX_TICKS = 10**15
MAX_MICROSTEPS = 100_000
DEFAULT_TICKS = 1000

_KEYS = ("seed", "ticks", "world", "agents", "systems", "oracle", "oracles", "server")
#: Keys that are not ours, and whose nearest spelling would mislead.
_MEANT = {
    "steps": "a run's length is 'ticks'",
    "model": "a model's shared state is the [world]",
    "config": "this looks like an experiment, which `tickwork sweep` takes",
}
ENTRY_KEYS = ("kind", "count", "lineage", "cohort")


class Entry(NamedTuple):
    """One `[[agents]]` table."""

    kind: type[Agent] | type[Cohort]
    count: int  # type: ignore[assignment]
    lineage: str
    cohort: bool
    fields: dict[str, Any]


class Scenario:
    def __init__(self, config: Mapping[str, Any], loader: Loader) -> None:
        self.loader = loader
        self.planned: dict[int, list[Admitted]] = {}  # players' actions, by tick
        for key in config:
            if key not in _KEYS:
                others = f"{nearest(key, _KEYS)} (a field of the world is world.{key})"
                meant = _MEANT.get(key) or did_you_mean(key, _KEYS) or others
                raise UsageError(f"unknown key {key!r}; {meant}")
        if "world" not in config and "agents" not in config:
            raise UsageError("it has no world and no agents")
        self.seed = whole_number("seed", config.get("seed", 0), 0, (1 << 64) - 1)
        self.ticks = whole_number("ticks", config.get("ticks", DEFAULT_TICKS), 0, MAX_TICKS)

        self.oracles = oracle_config.models(config)
        self.endpoints = oracle_config.Endpoints(config, loader.trusted)

        table = _table("world", config.get("world", {"kind": World}))
        self.world: type[World] = self._kind("world", table.pop("kind", None), World)
        check_defaults(self.world)
        self.world_fields = resolve_fields("world", self.world, table, ["kind"])
        validate_world(self.make_world())
        self.world.check_server(self.endpoints.server)

        self.schedule = Schedule(self.world)
        self.systems = dict.fromkeys((system.name for system in self.schedule.systems), True)
        for name, on in _table("systems", config.get("systems", {})).items():
            self.systems[name] = system_switch(name, on, self.schedule)

        tables = config.get("agents", [])
        if not isinstance(tables, list | tuple):
            raise UsageError("agents must be a list of tables: write [[agents]], with two brackets")
        self.entries: list[Entry] = []
        taken: collections.Counter[str] = collections.Counter()
        for i, raw in enumerate(tables):
            self.entries.append(self._entry(f"agents.{i}", raw, taken))
        limit = self.world.max_founders or MAX_AGENTS
        if (total := sum(entry.count for entry in self.entries)) > limit:
            raise UsageError(f"{total:,} agents is past the limit of {limit:,}")

    @property
    def kinds(self) -> list[type[Kind]]:
        """The world's, and then each entry's."""
        return [self.world, *(entry.kind for entry in self.entries)]

    def make_world(self) -> World:
        world: World = fields_of(self.world).load(self.world_fields, Source(fresh=True))
        return world

    def resolved(self) -> dict[str, Any]:
        """A config that gives this scenario again, with its defaults written out."""
        reference = self.loader.reference
        return {
            "seed": self.seed,
            "ticks": self.ticks,
            "world": {"kind": reference(self.world), **self.world_fields},
            "systems": self.systems,
            "agents": [
                {
                    "kind": reference(e.kind),
                    "count": e.count,
                    "lineage": e.lineage,
                    "cohort": e.cohort,
                    **e.fields,
                }
                for e in self.entries
            ],
            **self.endpoints.stored(self.oracles),
        }

    def _entry(self, at: str, raw: object, taken: collections.Counter[str]) -> Entry:
        table = _table(at, raw)
        kind = self._kind(at, table.pop("kind", None), Agent, Cohort)
        check_kind(kind)
        count = whole_number(f"{at}.count", table.pop("count", 1), 0, MAX_AGENTS)
        cohort = _scalar(f"{at}.cohort", table.pop("cohort", issubclass(kind, Cohort)), bool)
        if cohort and not issubclass(kind, Cohort):
            raise UsageError(
                f"{at}.cohort is true, but {kind.__name__} is an Agent and not a Cohort"
            )
        # By name and not by position, so that adding another kind moves no one's stream.
        name = kind.__name__
        lineage = _scalar(
            f"{at}.lineage",
            table.pop("lineage", f"{name}-{taken[name] + 1}" if taken[name] else name),
            str,
        )
        if any(entry.lineage == lineage for entry in self.entries):
            raise UsageError(
                f"{at}.lineage is {lineage!r}, as in an earlier entry; each needs its own"
            )
        taken.update({name, lineage})
        return Entry(kind, count, lineage, cohort, agent_fields(at, kind, table, list(ENTRY_KEYS)))

    def _kind(self, at: str, given: object, *bases: type) -> Any:
        if given is None:
            raise UsageError(f"{at}.kind is missing: give a registered name, or file.py:Class")
        try:
            kind = (
                given
                if isinstance(given, type)
                else self.loader.resolve(_scalar(f"{at}.kind", given, str))
            )
        except UsageError as error:
            raise type(error)(
                str(error) if str(error).startswith(at) else f"{at}.kind: {error}"
            ) from error
        if not (isinstance(kind, type) and issubclass(kind, bases)):
            raise UsageError(
                f"{at}.kind: {given} is no subclass of {' or '.join(b.__name__ for b in bases)}"
            )
        return kind


def resolve_fields(at: str, kind: type, given: dict[str, Any], others: list[str]) -> dict[str, Any]:
    """The given fields and the simple defaults, in their stored form and in the class's order."""
    record = fields_of(kind)
    for key in given:
        if key not in record.fields:
            way_out = nearest(key, [*record.fields, *others])
            if key in vars(kind) and not any(hasattr(base, key) for base in kind.__bases__):
                way_out = f"{kind.__name__}.{key} is a field only if it is declared with a type"
            elif key in ("seed", "ticks"):
                way_out = f"the run's {key} must stand above the config's first [table]"
            raise UsageError(f"unknown key '{at}.{key}'; {way_out}")
    for name in record.required:
        if name not in given:
            raise UsageError(f"{at}.{name} is missing, and {kind.__name__} has no default for it")
    defaults = {
        field.name: field.default
        for field in msgspec.structs.fields(kind)
        if type(field.default) in SCALARS and field.default is not None and field.name not in others
    }
    resolved = {}
    for name, codec in record.fields.items():
        if name in given or name in defaults:
            try:
                raw = given.get(name, defaults.get(name))
                if isinstance(raw, dict):
                    raw = over(default_of(kind, name), raw)
                value = codec.load(raw, Source())
            except Unfit as error:
                raise UsageError(str(error.under(f"{at}.{name}"))) from None
            plain = value.tolist() if isinstance(codec, ArrayOf) else value
            resolved[name] = unpack(
                encoder.encode(list(plain) if hasattr(plain, "to_map") else plain)
            )
    return resolved


def validate_world(world: World) -> None:
    whole_number("world.micro_per_decision", world.micro_per_decision, 1, MAX_MICROSTEPS)
    _validate("world", world)


def agent_fields(at: str, kind: Any, given: dict[str, Any], others: list[str]) -> dict[str, Any]:
    """As `resolve_fields`, if the kind's own `validate` passes them."""
    fields = resolve_fields(at, kind, given, others)
    _validate(at, fields_of(kind).load(fields, Source(fresh=True)))
    return fields


def _validate(at: str, state: Any) -> None:
    try:
        state.validate()
    except (ValueError, UsageError) as error:
        raise UsageError(f"{at}.{error}") from error


def system_switch(name: str, on: object, schedule: Schedule) -> bool:
    names = [system.name for system in schedule.systems]
    if name not in names:
        raise UsageError(f"unknown key 'systems.{name}'; {nearest(name, names)}")
    return bool(_scalar(f"systems.{name}", on, bool))


def whole_number(key: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise UsageError(f"{key} must be int, not {show(value)}")
    number: int = value.__index__()
    if not low <= number <= high:
        raise UsageError(f"{key} must be from {low:,} to {high:,}, not {number:,}")
    return number


def _scalar(key: str, value: object, kind: type) -> Any:
    try:
        return SCALARS[kind].fix(value, [])
    except Unfit as error:
        raise UsageError(str(error.under(key))) from None


def _table(key: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        if isinstance(value, type):
            raise UsageError(f'{key} must be a table, as in {{"kind": {value.__name__}}}')
        raise UsageError(f"{key} must be a table, not {show(value)}")
    return dict(value)
