"""The first difference between two ticks, or between two states. No model code runs."""

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from . import events
from .encoding import array_from_map, is_array, pack, unpack
from .plain import TAG, brief, is_log, log_items, plain, printable
from .records import WORLD, Effect, Events, Inputs, Snapshot, TickRecord

#: Gives agents' places in the tick's queue: any numbers that sort into resolution order.
Ranks = Callable[[NDArray[np.int64]], NDArray[Any]]

_ABSENT: Any = object()
_TEXT_SHOWN = 60


class Difference(msgspec.Struct, frozen=True):
    """Two values that should be one. `print` puts them side by side."""

    tick: int
    #: input, effect, ask, intent, message, failure, outcome, birth, death, state or record
    what: str
    agent: int | None
    subject: str  # for people: "intent Graze of agent 3"
    field: str  # the path to the value in the subject, or "" for the whole of it
    left: Any
    right: Any
    absent: Literal["left", "right"] | None = None  # the side that has no such thing

    @property
    def title(self) -> str:
        return printable(self.subject + (f", field {self.field}" if self.field else ""))

    def lines(self, left: str = "left", right: str = "right") -> list[str]:
        """The title, and under it each side's name and value."""
        values = from_where_they_part(self.left, self.right)
        width = max(len(left), len(right))
        return [self.title] + [
            f"  {name:<{width}}  {'(none)' if self.absent == side else brief(value)}"
            for side, name, value in zip(("left", "right"), (left, right), values, strict=True)
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def from_where_they_part(left: Any, right: Any) -> tuple[Any, Any]:
    """Two long texts, such as prompts, tend to differ past the end of a line."""
    if isinstance(left, str) and isinstance(right, str):
        shared = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, left, right)))
        if shared > _TEXT_SHOWN:
            return "..." + left[shared - _TEXT_SHOWN :], "..." + right[shared - _TEXT_SHOWN :]
    return left, right


class _Item(NamedTuple):
    agent: int | None
    subject: str
    value: Any


class _Found(NamedTuple):
    path: str
    left: Any
    right: Any


def record_difference(
    left: TickRecord, right: TickRecord, ranks: Ranks | None = None
) -> Difference | None:
    """The first thing that entered or happened differently, or None if only the state can differ.

    Causes come before their consequences: inputs, effects, what agents asked, intended and sent,
    and only then outcomes, the world's mail, births and deaths. Intents and outcomes are taken in
    resolution order if `ranks` is given, and otherwise in order of actor.
    """
    if left.packed_inputs != right.packed_inputs:
        return _first_item(left.tick, _entered(left.inputs()), _entered(right.inputs()), None)
    if left.packed_events != right.packed_events:
        sides = left.events(), right.events()
        _drop_shared_blocks(*sides)
        return _first_item(left.tick, _happened(sides[0]), _happened(sides[1]), ranks)
    return None


def _drop_shared_blocks(left: Events, right: Events) -> None:
    for name in ("intents", "messages", "asks", "births", "deaths"):
        blocks = [{pack(block): block for block in getattr(side, name)} for side in (left, right)]
        if list(blocks[0]) == list(blocks[1]) or blocks[0].keys() != blocks[1].keys():
            setattr(left, name, [b for packed, b in blocks[0].items() if packed not in blocks[1]])
            setattr(right, name, [b for packed, b in blocks[1].items() if packed not in blocks[0]])


_Stages = Iterator[tuple[str, list[_Item]]]


def _first_item(tick: int, left: _Stages, right: _Stages, ranks: Ranks | None) -> Difference:
    for (what, mine), (_, theirs) in zip(left, right, strict=True):
        a, b = _numbered(mine), _numbered(theirs)
        both = b | a
        differing = [
            key
            for key in a | b
            if key not in a or key not in b or pack(a[key].value) != pack(b[key].value)
        ]
        if not differing:
            continue
        if what in ("intent", "outcome"):
            kind = _kind(both[differing[0]])
            differing = [key for key in differing if _kind(both[key]) == kind]
            actors = np.array([both[key].agent for key in differing], np.int64)
            differing = [differing[int((ranks(actors) if ranks else actors).argmin())]]
        key = differing[0]
        found = _compare(*(side[key].value if key in side else _ABSENT for side in (a, b)))
        assert found is not None
        return _difference(tick, what, both[key].agent, both[key].subject, found)
    return Difference(
        tick, "record", None, "the order or the stored form of events", "", None, None
    )


def _kind(item: _Item) -> str:
    return item.subject.rpartition(" of agent ")[0]


def _numbered(items: list[_Item]) -> dict[tuple[str, int], _Item]:
    """Keyed so that one more item on one side does not shift all the others."""
    counts: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    return {(item.subject, next(counts[item.subject])): item for item in items}


def _entered(inputs: Inputs) -> _Stages:
    admitted = []
    for n, item in enumerate(inputs.admitted):
        agent = item.agent if isinstance(item, Effect) else getattr(item, "to", None)
        admitted.append(_Item(agent, f"input {n}", unpack(pack(item))))
    yield "input", admitted
    yield (
        "effect",
        [
            _Item(
                None if e.agent == WORLD else e.agent,
                f"effect {e.name} of {'a system' if e.agent == WORLD else f'agent {e.agent}'}",
                {"request": e.request, "result": e.result, "error": e.error},
            )
            for e in inputs.effects
        ],
    )


def _happened(happened: Events) -> _Stages:
    def items(rows: list[events.Plain], who: str, label: str, *keys: str) -> list[_Item]:
        """`label` may name a value in the row, to take its class's name."""
        return [
            _Item(
                row[who],
                label.format_map({k: v[TAG] for k, v in row.items() if f"{{{k}}}" in label})
                + f" agent {row[who]}",
                row[keys[0]] if len(keys) == 1 else {key: row[key] for key in keys},
            )
            for row in rows
        ]

    def rows(read: Callable[[Any], list[events.Plain]], blocks: list[Any]) -> list[events.Plain]:
        return [row for block in blocks for row in read(block)]

    yield (
        "input",
        [_Item(None, f"the refusal of input {n}", r) for n, r in happened.refused.items()],
    )
    asks = rows(events.asks, happened.asks)
    yield "ask", items(asks, "asker", "ask {question} of", "callee", "question", "reply", "error")
    yield (
        "failure",
        [_Item(f.agent, f"the failure of agent {f.agent}", f.outcome) for f in happened.failures],
    )
    intents = rows(events.intents, happened.intents)
    yield "intent", items(intents, "actor", "intent {intent} of", "intent")
    mail = rows(events.messages, happened.messages)
    sent = [row for row in mail if row["sender"] != WORLD]
    yield (
        "message",
        items(sent, "sender", "message {message} from", "to", "topic", "message", "ordinal"),
    )
    yield (
        "outcome",
        items(
            intents, "actor", "the outcome of {intent} of", "applied", "reason", "winner", "result"
        ),
    )
    yield (
        "message",
        [
            _Item(row["to"], f"message {row['message'][TAG]} from {row['source']}", row)
            for row in mail
            if row["sender"] == WORLD
        ],
    )
    yield (
        "birth",
        items(
            rows(events.births, happened.births),
            "agent",
            "the birth of",
            "lineage",
            "parent",
            "key",
        ),
    )
    yield (
        "death",
        items(
            rows(events.deaths, happened.deaths),
            "agent",
            "the death of",
            "reason",
            "source",
            "cause",
        ),
    )


def state_difference(left: Snapshot, right: Snapshot) -> Difference | None:
    """The first field that differs: among the agents by id, then the world's, then the colony's."""
    a, b, blobs = unpack(left.state), unpack(right.state), left.blobs | right.blobs
    agents = [*_actors(a, b, blobs), *_members(a, b, blobs)]
    if agents:
        return _difference(
            left.tick, "state", *min(agents, key=lambda x: (x[0] is None, x[0])), blobs
        )
    if found := _compare(a["world"], b["world"], blobs):
        return _difference(left.tick, "state", None, f"the world ({a['world_kind']})", found, blobs)
    for name in ("seed", "next_id", "disabled", "ended", "deferred", "groups", "cohorts"):
        if found := _compare({name: a[name]}, {name: b[name]}, blobs):
            return _difference(left.tick, "state", None, "the colony", found, blobs)
    return None


_Blobs = Mapping[bytes, bytes]
_Owned = Iterator[tuple[int | None, str, _Found]]


def _actors(a: dict[str, Any], b: dict[str, Any], blobs: _Blobs) -> _Owned:
    """The first actor that differs, if any."""
    if pack(a["actors"]) == pack(b["actors"]):
        return
    sides = [{slot[0]: slot for slot in state["actors"]} for state in (a, b)]
    for id in sorted(sides[0] | sides[1]):
        x, y = (side.get(id) for side in sides)
        if pack(x) != pack(y) and (found := _compare(_actor(a, x), _actor(b, y), blobs)):
            group = a["groups"][x[2]] if x else b["groups"][sides[1][id][2]]
            yield id, f"agent {id} ({group['kind']})", found
            return


def _actor(state: dict[str, Any], slot: list[Any] | None) -> Any:
    if slot is None:
        return _ABSENT
    _, key, group, fields, wake, extra = slot + [0, None][len(slot) - 4 :]
    kept = {"wake": wake, "key": key, "lineage": state["groups"][group]["lineage"], "extra": extra}
    return fields | {f"({name})": value for name, value in kept.items()}


def _members(a: dict[str, Any], b: dict[str, Any], blobs: _Blobs) -> _Owned:
    """For each field of each cohort, the first member in which it differs."""
    for number in sorted(a["cohorts"].keys() & b["cohorts"].keys()):
        group, cohorts = a["groups"][number], (a["cohorts"][number], b["cohorts"][number])
        ids, others = (array_from_map(cohort["ids"]) for cohort in cohorts)
        shared, *rows = np.intersect1d(ids, others, assume_unique=True, return_indices=True)
        if len(alone := np.setxor1d(ids, others, assume_unique=True)):
            id = int(alone[0])
            sides = ("alive" if id in side else _ABSENT for side in (ids, others))
            yield id, f"agent {id} ({group['kind']})", _Found("", *sides)
        fields = [
            c["state"] | {f"(topic {t})": on for t, on in c["topics"].items()} for c in cohorts
        ]
        for name in fields[0] | fields[1]:
            values = [side.get(name, _ABSENT) for side in fields]
            if not all(map(is_array, values)):
                if found := _compare(values[0], values[1], blobs):
                    owner = f"cohort {group['lineage']}"
                    yield None, owner, found._replace(path=f".{name}{found.path}")
                continue
            x, y = (array_from_map(value)[at] for value, at in zip(values, rows, strict=True))
            if len(shared) and (found := _compare_arrays(x, y)):
                row = (_first_cell(x, y) or (0,))[0]
                found = _compare_arrays(x[row, ...], y[row, ...]) or found
                id = int(shared[row])
                yield (
                    id,
                    f"agent {id} ({group['kind']})",
                    found._replace(path=f".{name}{found.path}"),
                )


def _compare(left: Any, right: Any, blobs: Mapping[bytes, bytes] = {}) -> _Found | None:
    """The first leaf that differs, as the digest sees it: 0.0 is not -0.0, and order counts."""
    if left is _ABSENT or right is _ABSENT:
        return _Found("", left, right)
    if pack(left) == pack(right):
        return None
    if is_array(left) and is_array(right):
        return _compare_arrays(array_from_map(left), array_from_map(right))
    if is_log(left) and is_log(right):
        left, right = log_items(left, blobs), log_items(right, blobs)
    if isinstance(left, list) and isinstance(right, list):
        for n, pair in enumerate(itertools.zip_longest(left, right, fillvalue=_ABSENT)):
            if found := _compare(*pair, blobs):
                return found._replace(path=f"[{n}]{found.path}")
    tables = all(isinstance(v, dict) and not is_array(v) and not is_log(v) for v in (left, right))
    if tables and all(left.get(tag) == right.get(tag) for tag in (TAG, "type")):
        for key in left | right:
            if found := _compare(left.get(key, _ABSENT), right.get(key, _ABSENT), blobs):
                named = isinstance(key, str) and key.strip("()").isidentifier()
                return found._replace(path=(f".{key}" if named else f"[{key!r}]") + found.path)
        return _Found(".(order of keys)", list(left), list(right))
    return _Found("", left, right)


def _compare_arrays(left: NDArray[Any], right: NDArray[Any]) -> _Found | None:
    if left.shape != right.shape:
        return _Found(".(shape)", list(left.shape), list(right.shape))
    if left.dtype != right.dtype:
        return _Found(".(dtype)", left.dtype.name, right.dtype.name)
    cell = _first_cell(left, right)
    if cell is None:
        return None
    return _Found(str(list(cell)) if cell else "", left[cell].item(), right[cell].item())


def _first_cell(left: NDArray[Any], right: NDArray[Any]) -> tuple[int, ...] | None:
    if (left.shape, left.dtype) != (right.shape, right.dtype):
        return None
    bits = f"u{left.itemsize}"
    unequal = np.asarray(left.view(bits) != right.view(bits))
    return (
        tuple(map(int, np.unravel_index(unequal.argmax(), left.shape))) if unequal.any() else None
    )


def _difference(
    tick: int,
    what: str,
    agent: int | None,
    subject: str,
    found: _Found,
    blobs: Mapping[bytes, bytes] = {},
) -> Difference:
    left, right = (None if value is _ABSENT else plain(value, blobs) for value in found[1:])
    absent: Any = "left" if found.left is _ABSENT else "right" if found.right is _ABSENT else None
    return Difference(tick, what, agent, subject, found.path.removeprefix("."), left, right, absent)
