import json

import msgspec
import numpy as np
import pytest

import tickwork as tw
from tickwork.runtime import snapshots
from tickwork.runtime.hashing import ranks
from tickwork.traces.diff import record_difference, state_difference


class Take(tw.Intent):
    amount: int


class Note(tw.Message):
    text: str


class Store(tw.World):
    refuse: int = -1
    kill: int = -1
    grid: tw.Floats = tw.field(default_factory=lambda: np.zeros((3, 4)))

    @tw.handles(Take)
    def take(self, ctx, actor, intent):
        if actor == self.kill:
            ctx.remove(actor, "greed")
        return tw.Rejected("no") if actor == self.refuse else None


class Taker(tw.Agent):
    amount: int = 1
    text: str = "hello"
    fertile: bool = False
    table: dict[str, float] = {}
    diary: tw.Log[int] = tw.field(default_factory=tw.Log)

    async def step(self, ctx):
        if self.amount:
            ctx.intend(Take(self.amount))
        ctx.send(0, Note(self.text))
        if self.fertile:
            ctx.spawn(Taker())


class Herd(tw.Cohort):
    weight: tw.Floats = tw.column(0.0)
    pace: float = 1.0


def pair(start, count=3):
    return [start(Store, (Taker, count), (Herd, 4)) for _ in range(2)]


def actor(run, id):
    return run.colony.census.state_of(id)


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda r: setattr(actor(r, 2), "amount", 5), ("intent", 2, "amount", 1, 5, None)),
        (
            lambda r: setattr(actor(r, 1), "amount", 0),
            ("intent", 1, "", {"$": "Take", "amount": 1}, None, "right"),
        ),
        (
            lambda r: setattr(actor(r, 1), "text", "bye"),
            ("message", 1, "message.text", "hello", "bye", None),
        ),
        (
            lambda r: setattr(r.colony.world, "refuse", 2),
            ("outcome", 2, "applied", True, False, None),
        ),
    ],
)
def test_the_first_differing_event_names_its_agent_and_both_values(start, count, change, expected):
    a, b = pair(start, count)
    change(b)
    a.step(), b.step()
    d = record_difference(a.record, b.record)
    assert (d.what, d.agent, d.field, d.left, d.right, d.absent) == expected
    assert record_difference(a.record, a.record) is None


@pytest.mark.parametrize(
    ("change", "what", "agent"),
    [
        (lambda r: r.set("world.refuse", 1), "input", None),
        (lambda r: setattr(actor(r, 1), "fertile", True), "birth", 7),
        (lambda r: setattr(r.colony.world, "kill", 2), "death", 2),
    ],
)
def test_an_input_birth_or_death_on_one_side_only_is_shown(start, change, what, agent):
    a, b = pair(start)
    change(b)
    a.step(), b.step()
    d = record_difference(a.record, b.record)
    assert (d.what, d.agent, d.absent) == (what, agent, "left")
    assert "(none)" in str(d)


def test_intents_are_compared_in_resolution_order_when_it_is_given(start):
    a, b = pair(start, 20)
    for id in range(20):
        actor(b, id).amount = 2
    a.step(), b.step()

    def queue(ids):
        return ranks(a.colony.seed, 1, a.colony.census.find_all(ids)[1])

    first = int(queue(np.arange(20)).argmin())
    assert record_difference(a.record, b.record, queue).agent == first != 0
    assert record_difference(a.record, b.record).agent == 0


def test_the_first_differing_state_field_is_found_wherever_it_lies(start):
    def found(change):
        runs = pair(start)
        for side, run in enumerate(runs):
            change(run, side)
        d = state_difference(*(snapshots.take(run.colony) for run in runs))
        json.loads(msgspec.json.encode(d))
        return d and (d.agent, d.field, d.left, d.right)

    def herd(run):
        return run.colony.census.cohorts[1].state

    assert found(lambda r, s: None) is None
    assert found(lambda r, s: actor(r, 1).table.update(x=0.5 + s)) == (1, "table.x", 0.5, 1.5)
    assert found(
        lambda r, s: actor(r, 2).table.update(dict.fromkeys("ba" if s else "ab", 0.0))
    ) == (
        2,
        "table.(order of keys)",
        ["a", "b"],
        ["b", "a"],
    )
    assert found(lambda r, s: actor(r, 0).diary.extend([7, s] + [0] * 99)) == (0, "diary[1]", 0, 1)
    assert found(lambda r, s: herd(r).weight.put(2, s)) == (5, "weight", 0.0, 1.0)
    assert found(lambda r, s: setattr(herd(r), "pace", s + 1.0)) == (None, "pace", 1.0, 2.0)
    assert found(lambda r, s: r.colony.world.grid.put(6, -0.0 if s else 0.0))[:2] == (
        None,
        "grid[1, 2]",
    )
