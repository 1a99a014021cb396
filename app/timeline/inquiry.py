"""Growing the tree of causes.

The record says what an agent had, not what it heeded. So a step's causes are all that reached it
then, its last outcomes, and from further back the last thing that it heard and the first that is
most like what it now passes on. The likeliest branches grow first, until the tree is full.
"""

import contextlib
import heapq
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from ...runtime.hashing import stable_hash
from ...runtime.scenario import MAX_TICKS, whole_number
from ...traces.encoding import pack
from ...traces.errors import NeedsCode
from ...traces.events import Plain
from ...traces.plain import TAG, brief
from ...traces.records import WORLD
from . import phrases
from .causes import Cause
from .seeker import Seeker, explanation

DEPTH, MAX_DEPTH = 8, 200
LIMIT, MAX_LIMIT = 60, 10_000  # events in the tree
LOOKBACK = 1000  # ticks
LOOKBACK_RECEIPTS = 64
LOOKBACK_BYTES = 32 << 20
SIBLINGS = 8  # of one kind under one event, and more if the limit is raised
WITNESSES = 4  # other steps whose observations are recomputed

# What following a link costs. The cheapest paths are followed first.
LIKE, SIMILAR, DIRECT, REMOTE = 0, 1, 2, 3

# Marks a shared text. Its length makes the same words, even in another class, outweigh numbers.
_WORDS = bytes(64)


class Lead(NamedTuple):
    """An event, and how to find its causes."""

    cause: Cause
    follow: Callable[[], list["Lead"]] | None = None
    cost: int = DIRECT
    content: Any = None  # what the agent learnt by it


def why(seeker: Seeker, tick: int, agent: int, depth: int, limit: int, lookback: int) -> Cause:
    whole_number("depth", depth, 1, MAX_DEPTH)
    whole_number("limit", limit, 1, MAX_LIMIT)
    inquiry = _Inquiry(seeker, whole_number("lookback", lookback, 1, MAX_TICKS))
    kind, lineage, state = seeker.identify(agent, tick)
    about = {"kind": kind, "lineage": lineage, "depth": depth, "limit": limit, "lookback": lookback}
    root = Cause("agent", tick, agent, f"Agent {agent} ({kind}) at tick {tick}", about)
    inner = inquiry.inner_life(agent, tick, state)
    _grow(Lead(root, lambda: inquiry.story(agent, tick, inner)), depth, limit)
    with contextlib.suppress(NeedsCode):
        inquiry.add_witnesses(root)
    if inquiry.horizon is not None:
        text = (
            f"looking back stopped at tick {inquiry.horizon}, which needs an earlier epoch's code"
        )
        root.causes.append(Cause("more", inquiry.horizon, None, text))
    return root


def _grow(root: Lead, depth: int, limit: int) -> None:
    order, room, siblings = itertools.count(), limit, max(SIBLINGS, limit * SIBLINGS // LIMIT)
    queue, followed = [(0, next(order), 0, root)], set[bytes]()
    while queue:
        cost, _, level, (cause, follow, *_) = heapq.heappop(queue)
        assert follow is not None
        name = pack((cause.tick, cause.agent, cause.data))
        if name in followed:
            cause.cut = "repeat"
        elif level == depth or room <= 0:
            cause.cut = "depth" if level == depth else "limit"
        else:
            followed.add(name)
            try:
                leads = follow()
            except NeedsCode:
                if not level:
                    raise
                cause.cut = "epoch"
                continue
            # Along a chain of like messages, side branches must not use up the room.
            kept = _choose(leads, siblings if level < 2 else siblings // 2, room)
            cause.causes = [lead.cause for lead in kept]
            room -= len(kept)
            if left_out := len(leads) - len(kept):
                text = f"and {left_out:,} more"
                cause.causes.append(Cause("more", cause.tick, None, text, left_out, cut="limit"))
            for lead in kept:
                if lead.follow:
                    heapq.heappush(queue, (cost + lead.cost, next(order), level + 1, lead))


def _choose(leads: list[Lead], siblings: int, room: int) -> list[Lead]:
    """The cheapest few of each kind, in their own order."""
    counts: dict[str, int] = {}
    chosen = []
    for place in sorted(range(len(leads)), key=lambda place: leads[place].cost):
        kind = leads[place].cause.kind
        counts[kind] = counts.get(kind, 0) + 1
        if counts[kind] <= siblings:
            chosen.append(place)
    return [leads[place] for place in sorted(chosen[:room])]


class _Inquiry:
    def __init__(self, seeker: Seeker, lookback: int) -> None:
        self.seeker, self.history, self.lookback = seeker, seeker.history, lookback
        self._inputs_shown: set[int] = set()  # by tick: many steps share them
        self._origins: list[tuple[Plain, int, int]] = []
        self.horizon: int | None = None  # the latest tick that looking back could not read

    def story(self, agent: int, tick: int, inner: list[Lead]) -> list[Lead]:
        """What the agent did and suffered, and then what it had to go on."""
        happened = self.history[tick]
        intents, sent = happened.intents(agent), happened.sent(agent)
        leads = [self._intent("intent", tick, row, False) for row in intents]
        leads += [Lead(Cause("sent", tick, agent, phrases.sent(row), row)) for row in sent]
        for row in happened.children(agent):
            leads.append(Lead(Cause("child", tick, agent, f"bore agent {row['agent']}", row)))
        for row in happened.mail(agent, lambda topic: ()):
            if row["sender"] == WORLD:
                text = f"was sent {brief(row['message'])} by the world ({row['source']})"
                leads.append(
                    Lead(Cause("mail", tick, agent, text, row), partial(self._source, tick, row))
                )
        if failure := happened.failure(agent):
            leads.append(Lead(Cause("failure", tick, agent, phrases.failure(failure), failure)))
        if death := happened.death(agent):
            follow = partial(self._source, tick, death) if death["source"] else None
            leads.append(
                Lead(Cause("death", tick, agent, phrases.death(death), death), follow, LIKE)
            )
        told = [row["intent"] for row in intents] + [row["message"] for row in sent]
        told += [row["question"] for row in happened.asked(agent)]
        told += [row["reply"] for row in happened.answered(agent)]
        leads = [lead._replace(cost=LIKE) if not lead.follow else lead for lead in leads]
        return leads + inner + self.step(agent, tick, told)

    def inner_life(self, agent: int, tick: int, state: Any) -> list[Lead]:
        """What only recomputing the tick can tell."""
        found = {
            ("observation", "observed"): self.seeker.observation(agent, tick),
            ("explanation", "explains:"): explanation(state),
        }
        return [
            Lead(Cause(kind, tick, agent, _headline(kind, verb, value), value), cost=LIKE)
            for (kind, verb), value in found.items()
            if value is not None
        ]

    def step(self, agent: int, tick: int, told: Any, via: Plain | None = None) -> list[Lead]:
        """What an agent had when it stepped. `told` came of the step, and `via` is its record."""
        happened = self.history[tick]
        now = [lead for lead in self._receipts(agent, tick) if lead.cause.data != via]
        inputs = self._inputs(tick)
        if born := happened.birth(agent):
            return [self._birth(tick, born), *now, *inputs]
        earlier, outcomes = self._look_back(agent, tick)
        marks = _marks(told)
        # Oldest first, so that of equals the first hearing wins and gossip cannot go in circles.
        heard = [*reversed(earlier), *now]
        scores = [sum(map(len, marks & _marks(lead.content))) for lead in heard]
        like = heard[scores.index(max(scores))] if any(scores) else None
        if via is not None and like is None:
            self._origins.append((via, agent, tick))
        leads = now or earlier[:1]
        if like is not None:
            if not any(lead is like for lead in now):
                like.cause.text += ", the first like what it told"
            worded = any(mark.startswith(_WORDS) for mark in marks & _marks(like.content))
            others = [lead for lead in leads if lead is not like]
            leads = [*others, like._replace(cost=LIKE if worded else SIMILAR)]
        return [*leads, *inputs, *outcomes]

    def add_witnesses(self, root: Cause) -> None:
        """Where a message was like nothing that its sender had heard, show what the sender saw."""
        nodes = list(root.walk())
        for via, agent, tick in sorted(self._origins[:WITNESSES], key=lambda origin: origin[2]):
            node = next(node for node in nodes if node.data is via)
            inner = self.inner_life(agent, tick, self.seeker.identify(agent, tick)[2])
            node.causes[:0] = [lead.cause for lead in inner]

    def _receipts(self, agent: int, tick: int) -> list[Lead]:
        happened, leads = self.history[tick], []

        def add(kind: str, text: str, row: Plain, follow: Any, content: Any) -> None:
            leads.append(Lead(Cause(kind, tick, agent, text, row), follow, DIRECT, content))

        for row in [] if happened.birth(agent) else self.seeker.mail(agent, tick):
            follow = (
                partial(self._source, tick - 1, row)
                if row["sender"] == WORLD
                else partial(self.step, row["sender"], tick - 1, row["message"], row)
            )
            add("mail", phrases.got(row), row, follow, row["message"])
        for row in happened.answered(agent):
            follow = partial(self.step, row["asker"], tick, row["question"], row)
            add("answer", phrases.answered(row), row, follow, row["question"])
        for row in happened.asked(agent):
            follow = partial(self.step, row["callee"], tick, row["reply"], row)
            add("ask", phrases.asked(row), row, None if row["error"] else follow, row["reply"])
        for row in happened.effects(agent):
            add("effect", phrases.effect(row), row, None, row["result"])
        return leads

    def _look_back(self, agent: int, tick: int) -> tuple[list[Lead], list[Lead]]:
        """Earlier receipts, the latest first, and the agent's last intents or else its birth."""
        receipts: list[Lead] = []
        outcomes: list[Lead] = []
        read, reach = 0, max(1, self.lookback / LOOKBACK)
        for earlier in range(tick - 1, max(tick - 1 - self.lookback, -1), -1):
            try:
                happened = self.history[earlier]
                receipts += reversed(self._receipts(agent, earlier))
            except NeedsCode:
                self.horizon = max(earlier, self.horizon or 0)
                break
            if not outcomes:
                outcomes = [
                    self._intent("outcome", earlier, row, True) for row in happened.intents(agent)
                ]
            if born := happened.birth(agent):
                return receipts, outcomes or [self._birth(earlier, born)]
            read += happened.bytes
            if len(receipts) >= LOOKBACK_RECEIPTS * reach or read > LOOKBACK_BYTES * reach:
                break
        return receipts, outcomes

    def _intent(self, kind: str, tick: int, row: Plain, with_step: bool) -> Lead:
        def follow() -> list[Lead]:
            leads = [] if row["winner"] is None else self._rival(tick, row)
            return leads + (self.step(row["actor"], tick, row["intent"]) if with_step else [])

        cause = Cause(kind, tick, row["actor"], phrases.intent(row), row)
        cost = REMOTE if kind == "outcome" else DIRECT if with_step else LIKE
        return Lead(cause, follow if with_step or row["winner"] is not None else None, cost)

    def _rival(self, tick: int, lost: Plain) -> list[Lead]:
        """The winner's intents of this kind or, since kinds may share a claim, of any."""
        won = [row for row in self.history[tick].intents(lost["winner"]) if row["applied"]]
        alike = [row for row in won if row["intent"][TAG] == lost["intent"][TAG]]
        same = [row for row in alike if row["intent"] == lost["intent"]]
        return [self._intent("rival", tick, row, True) for row in same or alike or won]

    def _source(self, tick: int, row: Plain) -> list[Lead]:
        """What lay behind the world's mail, or behind a death."""
        happened, cause = self.history[tick], row["cause"]
        what, _, name = row["source"].partition(" ")
        if what in ("input", "effect") and cause is not None:
            item = happened.admitted()[cause]
            began = (
                partial(self.step, item["agent"], item["tick"], item["request"])
                if what == "effect"
                else None
            )
            return [Lead(Cause(what, tick, None, phrases.admitted(item), item), began, LIKE)]
        if cause is not None:
            rows = happened.intents(cause, name if what == "intent" else None)
            leads = [self._intent("intent", tick, r, True)._replace(cost=LIKE) for r in rows]
            return leads or self.step(cause, tick, row.get("message"))
        effects = happened.effects(WORLD, stable_hash(row["source"]))
        made = [
            Cause("effect", tick, None, f"{row['source']} {phrases.effect(e)}", e) for e in effects
        ]
        return [*map(Lead, made), *self._inputs(tick)]

    def _inputs(self, tick: int) -> list[Lead]:
        """Settings and inputs for the world, which may bear on anyone."""
        if tick in self._inputs_shown:
            return []
        self._inputs_shown.add(tick)
        rows = [
            r
            for r in self.history[tick].admitted()
            if r["type"] != "effect" and r.get("to") is None
        ]
        return [Lead(Cause("input", tick, None, phrases.admitted(row), row)) for row in rows]

    def _birth(self, tick: int, row: Plain) -> Lead:
        def follow() -> list[Lead]:
            intents = self.history[tick].intents(row["parent"])
            return [self._intent("intent", tick, r, False) for r in intents] + self.step(
                row["parent"], tick, None
            )

        cause = Cause("birth", tick, row["agent"], phrases.birth(row), row)
        return Lead(cause, None if row["parent"] is None else follow, REMOTE)


def _marks(value: Any) -> set[bytes]:
    """What two values may have in common. A longer mark counts for more."""
    return set(_marks_in(value))


def _marks_in(value: Any) -> Iterator[bytes]:
    if isinstance(value, str):
        if value:
            yield _WORDS + pack(value)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name == TAG:
                yield pack(item)
            else:
                yield pack((value.get(TAG), name, item))
                yield from _marks_in(item)
    elif isinstance(value, list):
        for item in value[:LOOKBACK_RECEIPTS]:
            yield from _marks_in(item)


def _headline(kind: str, verb: str, value: Any) -> str:
    """A long explanation is drawn in full beneath its line."""
    long = kind == "explanation" and len(phrases.explained(value)) > 1
    return verb if long else f"{verb} {brief(value)}"
