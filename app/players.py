"""Players' actions that are fixed beforehand: read from a file, a list or an earlier trace."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..runtime.catalogue import Catalogue
from ..runtime.errors import nearest
from ..runtime.inputs import checked_action
from ..runtime.scenario import MAX_TICKS, Scenario, whole_number
from ..traces import branch
from ..traces.errors import UsageError
from ..traces.reader import Trace
from ..traces.records import Admitted

#: A JSON Lines file, or (tick, action) pairs. A third item is the agent that a message is for.
Actions = str | os.PathLike[str] | Iterable[tuple[Any, ...]]
Schedule = dict[int, list[Admitted]]

MAX_FILE_BYTES = 256 << 20
_KEYS = ("tick", "action", "to")
_EXAMPLE = '{"tick": 5, "action": {"$": "Give", "amount": 2}}'


def schedule_of(actions: Actions, scenario: Scenario) -> Schedule:
    """All are checked before the run begins. Those of one tick keep their order."""
    catalogue, schedule = Catalogue(scenario.loader), Schedule()
    catalogue.add_all([scenario.world, *scenario.schedule.handlers])
    catalogue.add_all(entry.kind for entry in scenario.entries)
    in_file = isinstance(actions, str | os.PathLike)
    for number, item in _lines(Path(actions)) if in_file else enumerate(actions, 1):  # type: ignore[arg-type]
        try:
            tick, value, to = _parts(_parse(item) if in_file else item)
            tick = whole_number("tick", tick, 1, MAX_TICKS)
            schedule.setdefault(tick, []).append(checked_action(catalogue, value, to))
        except UsageError as error:
            where = f"{actions}, line" if in_file else "action"
            raise UsageError(f"{where} {number}: {error}") from None
    return dict(sorted(schedule.items()))


def recorded_schedule(trace: Trace) -> Schedule:
    """The actions and settings that a trace admitted, or was going to."""
    future = branch.future(trace, 0)
    if trace.head.tick > 0 and not future.whole:
        raise trace.damage(f"its inputs after tick {future.last} cannot be read")
    return future.schedule


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MiB")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 text (at byte {error.start}); save it as UTF-8"
        ) from error
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _parse(line: Any) -> Any:
    try:
        return json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        why = f"{error.msg}, at column {error.colno}" if hasattr(error, "colno") else error  # type: ignore[union-attr]
        raise UsageError(f"not JSON ({why}); write one action a line, as in {_EXAMPLE}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise UsageError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def _parts(item: Any) -> tuple[Any, Any, Any]:
    if isinstance(item, dict):
        for key in item:
            if key not in _KEYS:
                raise UsageError(f"unknown key {key!r}; {nearest(str(key), _KEYS)}")
        if "tick" in item and "action" in item:
            return item["tick"], item["action"], item.get("to")
    elif isinstance(item, tuple | list) and len(item) in (2, 3):
        return item[0], item[1], item[2] if len(item) == 3 else None
    raise UsageError(f"it needs a tick and an action, as in {_EXAMPLE}")
