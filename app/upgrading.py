"""Taking a trace into a new epoch. All is tried in memory first, so a refusal changes nothing."""

import contextlib
import copy
import logging
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..runtime import inputs, oracle_config, snapshots, succession
from ..runtime.catalogue import Catalogue
from ..runtime.census import Group
from ..runtime.codecs import SCALARS, Source, Unfit
from ..runtime.colony import Colony
from ..runtime.defaults import default_of, over
from ..runtime.errors import Diverged, RunFailed
from ..runtime.loader import Loader
from ..runtime.migrations import Migration, Old, successor
from ..runtime.scenario import ENTRY_KEYS, Scenario, resolve_fields, validate_world
from ..runtime.schedule import Schedule
from ..runtime.schema import encoder, fields_of
from ..traces.encoding import pack, unpack
from ..traces.errors import UsageError
from ..traces.lock import Lock
from ..traces.reader import Trace
from ..traces.records import Action, Admitted, Epoch, Provenance, Setting, Snapshot, Unfinished
from ..traces.writer import Writer
from . import provenance as provenances
from .config import Config, Overrides, PathLike, assign, load, parse_overrides
from .recompute import check_tick, colony_at, opened, restore

log = logging.getLogger("tickwork")


def unchanged(
    path: Path, config: Config | None, seed: int | None, overrides: Overrides, code: PathLike | None
) -> Scenario:
    """The scenario to go on with, if code and config are those of the trace's last epoch."""
    hint = "add --upgrade to go on in a new epoch"
    with opened(path) as trace:
        made = trace.provenance
        scenario = None if config is None else load(config, seed, None, overrides, code).scenario
        loader = scenario.loader if scenario else provenances.find_code(trace, code)
    if changed := provenances.changed_code(made, loader):
        raise UsageError(f"the code of {path} has changed ({', '.join(changed)}); {hint}")
    scenario = scenario or amended(made.config, loader, seed, parse_overrides(overrides))
    if keys := differences(made.config, scenario):
        raise UsageError(f"the config disagrees with {path} in {', '.join(keys[:8])}; {hint}")
    return scenario


def upgrade(
    path: Path,
    config: Config | None,
    seed: int | None,
    overrides: Overrides,
    code: PathLike | None,
    insist: bool = False,
) -> Scenario:
    """Begin a new epoch if code or config have changed, and return the scenario to go on with.

    With `insist`, `overrides` apply even where they repeat the recorded config. A service is
    given the same ones at each start, and must not undo what has happened since.
    """
    named = parse_overrides(overrides)
    with opened(path) as trace:
        Lock(path).release()  # a live trace is refused as such, and not for lack of a snapshot
        head = trace.head
        check_tick(trace, head.tick)
        if config is None:
            loader = provenances.find_code(trace, code)
            scenario = amended(trace.provenance.config, loader, seed, named)
        else:
            scenario = load(config, seed, None, named, code).scenario
        plan = prepare(trace, head.tick, scenario, named, insist)
    if plan is not None:
        with contextlib.closing(Writer.reopen(path)) as writer:
            if writer.head != head:
                raise UsageError(f"{path} was written to meanwhile; try again")
            if plan.last:
                writer.add_snapshot(plan.last)
            writer.begin_epoch(plan.epoch, plan.start, plan.journal)
        log.info("Epoch %d begins after tick %d", plan.epoch.number, head.tick)
        if head.compacted:
            log.warning("The earlier ticks are compacted: keep their code to read them in full")
    return scenario


class Plan(NamedTuple):
    epoch: Epoch
    start: Snapshot
    last: Snapshot | None  # of the epoch that ends, if the trace lacks it
    journal: list[Unfinished]


def prepare(
    trace: Trace, tick: int, scenario: Scenario, named: dict[str, Any], insist: bool
) -> Plan | None:
    """The epoch that would begin after the trace's last tick, or None if nothing has changed."""
    made, loader = trace.provenance, scenario.loader
    keys = differences(made.config, scenario)
    given = [_top(key) for key in named if not oracle_config.is_endpoint_key(key)]
    keys = list(dict.fromkeys(keys + given * insist))
    changed = provenances.changed_code(made, loader) + keys
    if not changed:
        try:
            restore(trace, loader, tick, onward=True)
            return None
        except UsageError:  # an installed kind has no file hash, only its behaviour and fields
            changed = ["installed kinds"]
    last = None if trace.snapshot_tick(tick) == tick else _recomputed(trace, loader, tick)
    snapshot = last or trace.snapshot(tick, onward=True)
    catalogue = Catalogue(loader)
    catalogue.add_all(scenario.schedule.handlers)
    migration = Migration(snapshot, made, catalogue)
    try:
        partial = _partial(made.config, scenario, named, insist)
        founders = _founders(snapshot, made.config, scenario, partial)
        colony = succession.carry_over(snapshot, migration, scenario.world, founders)
        _change_settings(colony, made.config, scenario, keys, given, partial)
        schedule = {
            at: _admitted(colony, migration, items)
            for at, items in made.schedule.items()
            if at > tick
        }
        journal = [
            msgspec.structs.replace(entry, admitted=_admitted(colony, migration, entry.admitted))
            for entry in trace.journal()
            if entry.admitted
        ]
        start = succession.starting_point(colony)
    except (UsageError, RunFailed, Diverged, Unfit) as error:
        raise UsageError(f"{trace.path} was not upgraded: {error}") from error
    now = msgspec.structs.replace(
        provenances.describe(scenario),
        schedule=schedule,
        parent=made.parent,
        inherited=made.inherited,
    )
    return Plan(next_epoch(trace, tick, now, changed, list(migration.ran)), start, last, journal)


def next_epoch(
    trace: Trace,
    tick: int,
    made: Provenance,
    changed: list[str],
    migrated: list[str],
    withdrawn: Collection[int] = (),
) -> Epoch:
    """The one that begins after `tick`. It takes the place of one that never ran a tick."""
    ending = trace.epochs[-1]
    if ending.after < tick:
        return Epoch(ending.number + 1, tick, made, changed, migrated, list(withdrawn))
    changed = list(dict.fromkeys(ending.changed + changed))
    migrated = list(dict.fromkeys(ending.migrated + migrated))
    return Epoch(ending.number, tick, made, changed, migrated, [*ending.withdrawn, *withdrawn])


def _recomputed(trace: Trace, loader: Loader, tick: int) -> Snapshot:
    """After a kill the last ticks have no snapshot. Any code that gives their digests will do."""
    try:
        return snapshots.take(colony_at(trace, loader, tick))
    except (UsageError, Diverged) as error:
        stored = trace.snapshot_tick(tick)
        store = f"tickwork resume {trace.path} --ticks {tick} --code OLD"
        raise UsageError(
            f"{trace.path} has no snapshot of tick {tick}, and this code does not give the ticks "
            f"since that of tick {stored}. Run them anew, with their inputs, by `tickwork fork "
            f"{trace.path} --at {stored} --upgrade --out NEW`"
            + f", or have the old code store one, by `{store}`"
            * (trace.head.status == "open")
        ) from error


def differences(recorded: dict[str, Any], scenario: Scenario) -> list[str]:
    """The keys that differ and could reach an outcome."""
    was, now = dict(_flat(recorded)), dict(_flat(scenario.resolved()))
    keys = [key for key in was | now if key != "ticks" and not oracle_config.is_endpoint_key(key)]
    return [key for key in keys if pack(was.get(key)) != pack(now.get(key))]


def _flat(table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if not prefix and key == "agents":
            value = dict(enumerate(value))
        if isinstance(value, dict) and (not prefix or prefix in ("agents.", "oracles.")):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _top(key: str) -> str:
    """The key that `_flat` gives for one that may reach inside a field."""
    steps = key.split(".")
    return ".".join(steps[: 3 if steps[0] in ("agents", "oracles") else 2])


def amended(
    recorded: dict[str, Any], loader: Loader, seed: int | None, named: dict[str, Any]
) -> Scenario:
    """The recorded config with `named` in it, and without the keys that the code has lost."""
    config = copy.deepcopy(recorded)
    config["seed"] = config["seed"] if seed is None else seed
    for key, value in named.items():
        assign(config, key, value)
    tables = [("world", config["world"], recorded["world"])] + [
        (f"agents.{n}", *pair)
        for n, pair in enumerate(zip(config["agents"], recorded["agents"], strict=False))
    ]
    for at, table, was in tables:
        kind = table["kind"] = _kind(at, table["kind"], loader)
        if not hasattr(kind, "__struct_fields__"):
            continue  # the scenario will say what is wrong with it
        _drop_lost_fields(at, kind, table, {k: v for k, v in was.items() if k not in ENTRY_KEYS})
        if at == "world":
            lost = recorded["systems"].keys() - {system.name for system in Schedule(kind).systems}
            config["systems"] = {n: on for n, on in config["systems"].items() if n not in lost}
    scenario = Scenario(config, loader)
    for key in filter(oracle_config.is_endpoint_key, named):
        scenario.endpoints.set(key, named[key])
    return scenario


def _kind(at: str, reference: Any, loader: Loader) -> Any:
    try:
        return loader.resolve(reference) if isinstance(reference, str) else reference
    except UsageError as error:
        if renamed := successor(reference.rpartition(":")[2], loader):
            return renamed
        raise UsageError(f"{at}.kind: {error}") from error


def _drop_lost_fields(at: str, kind: Any, table: dict[str, Any], was: dict[str, Any]) -> None:
    """A starting value follows its field, if `migrate` shows that this was only renamed."""
    fields = fields_of(kind).fields
    lost = {name: table.pop(name) for name in was if name not in fields}
    markers = {name: object() for name in lost}
    moved: dict[int, str] = {}
    if lost:
        # It is written for whole states, and may well fail on the settings alone.
        probe = Old(copy.deepcopy(was) | markers)
        with contextlib.suppress(Exception):
            probe |= kind.migrate(probe)
        moved = {id(value): name for name, value in probe.items() if name in fields}
    for name, value in lost.items():
        if heir := moved.get(id(markers[name])):
            table.setdefault(heir, value)
        else:
            log.warning("%s.%s = %r is dropped from the config with its field", at, name, value)


def _founders(
    snapshot: Snapshot, recorded: dict[str, Any], scenario: Scenario, partial: Collection[str]
) -> list[Group]:
    """The config's groups. A starting value that was set in mid-run stays, unless it is changed."""
    before, lineages = recorded["agents"], [table["lineage"] for table in recorded["agents"]]
    if len(before) != len(scenario.entries):
        raise UsageError(
            f"the config has {len(scenario.entries)} [[agents]] and had {len(before)}; they only "
            "affect set-up, so have a system spawn or remove agents"
        )
    groups, stored = [], unpack(snapshot.state)["groups"]
    for number, entry in enumerate(scenario.entries):
        was, at = before[number], f"agents.{number}"
        if entry.lineage != was["lineage"] and entry.lineage in lineages:
            raise UsageError(f"lineage {entry.lineage} has moved; keep the order of [[agents]]")
        kept = {
            name: value
            for name, value in stored[number]["fields"].items()
            if name in fields_of(entry.kind).fields
            and (pack(was.get(name)) == pack(entry.fields.get(name)) or f"{at}.{name}" in partial)
        }
        fields = resolve_fields(at, entry.kind, entry.fields | kept, list(ENTRY_KEYS))
        groups.append(Group(entry.lineage, entry.kind, stored[number]["cohort"], fields))
        for key in ("count", "cohort"):
            if getattr(entry, key) != was[key]:
                raise UsageError(f"{at}.{key} only affects set-up; start a new run to change it")
    return groups


def _change_settings(
    colony: Colony,
    recorded: dict[str, Any],
    scenario: Scenario,
    keys: list[str],
    given: list[str],
    partial: dict[str, list[Setting]],
) -> None:
    was, now = dict(_flat(recorded)), dict(_flat(scenario.resolved()))
    if any(map(oracle_config.split_key, keys)):
        colony.oracles = scenario.oracles
    for key in keys:
        at, _, name = key.rpartition(".")
        own = ENTRY_KEYS if at.startswith("agents") else ("kind",) if at == "world" else ()
        if key not in now or key == "ticks" or name in own or oracle_config.split_key(key):
            continue
        if own and key not in given:
            lost = [pack(v) for k, v in was.items() if k.startswith(f"{at}.") and k not in now]
            if key not in was and pack(now[key]) in lost:
                continue  # only renamed, and the migration has moved its values
            if _is_only_a_default(colony, key, was.get(key), now[key]):
                continue
        for setting in partial.get(key, [Setting(key, now[key])]):
            inputs.change_setting(colony, setting, apply=True)
    validate_world(colony.world)


def _partial(
    recorded: dict[str, Any], scenario: Scenario, named: dict[str, Any], insist: bool
) -> dict[str, list[Setting]]:
    """The fields of which `--set` changes a part and the config nothing else, with the settings.

    Without `insist`, a setting that only repeats the recorded config is left out.
    """
    was, now = dict(_flat(recorded)), dict(_flat(scenario.resolved()))
    owners = ["world", *(f"agents.{number}" for number in range(len(scenario.entries)))]
    kinds, found = dict(zip(owners, scenario.kinds, strict=True)), {}
    for key in dict.fromkeys(map(_top, named)):
        at, _, name = key.rpartition(".")
        if at not in kinds or not isinstance(now.get(key), dict | list):
            continue
        table = {name: copy.deepcopy(was[key])} if key in was else {}
        settings, before = [], pack(was.get(key))
        with contextlib.suppress(UsageError, Unfit):  # its type has changed since
            for path in (path for path in named if _top(path) == key):
                assign(table, path.removeprefix(f"{at}."), named[path])
                raw = over(default_of(kinds[at], name), table[name])
                after = encoder.encode(fields_of(kinds[at]).fields[name].load(raw, Source()))
                if insist or after != before:
                    settings.append(Setting(path, named[path]))
                before = after
            if before == pack(now[key]):
                found[key] = settings
    return found


def _is_only_a_default(colony: Colony, key: str, was: Any, now: Any) -> bool:
    """A class's new default must not wipe out state. It reaches a field that has never moved."""
    at, _, name = key.rpartition(".")
    census = colony.census
    states: list[Any]
    if at == "world":
        kind, states = type(colony.world), [colony.world]
    else:
        number = int(at.partition(".")[2])
        kind, members = census.groups[number].kind, census.cohorts.get(number)
        ids = [] if members else census.ids_of([number]).tolist()
        states = [members.state] if members else list(map(census.state_of, ids))
    if not any(
        field.name == name and type(field.default) in SCALARS and field.default == now
        for field in msgspec.structs.fields(kind)
    ):
        return False
    held = (getattr(state, name) for state in states)
    return was is None or name in kind.setup_only or not all(np.all(v == was) for v in held)


def _admitted(colony: Colony, migration: Migration, items: list[Admitted]) -> list[Admitted]:
    """Inputs that have yet to enter, in the form that today's code takes."""
    migrated: list[Admitted] = []
    for item in items:
        if isinstance(item, Action):
            value = unpack(encoder.encode(migration.value(item.value)))
            migrated.append(msgspec.structs.replace(item, value=value))
        else:
            if isinstance(item, Setting):
                inputs.change_setting(colony, item, apply=False)
            migrated.append(item)
    return migrated
