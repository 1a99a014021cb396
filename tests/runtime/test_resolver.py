from collections import Counter

import numpy as np
import pytest

import tickwork
from tickwork import (
    Agent,
    Cohort,
    Intent,
    Ints,
    Message,
    Phase,
    Rejected,
    RunFailed,
    World,
    column,
    handles,
    system,
)
from tickwork.runtime.hashing import derive_all, ranks, stable_hash


class Grab(Intent):
    cell: int
    greed: float = 1.0


class Robbed(Message):
    by: int


class Field(World):
    applied: list[tuple[int, int, int]] = []

    @handles(Grab)
    def grab(self, ctx, actor, intent):
        if lost := ctx.claim("cell", intent.cell):
            return lost
        if intent.cell == 0:
            return Rejected("barren")
        self.applied.append((actor, intent.cell, ctx.rng.below(100)))
        ctx.send(intent.cell, Robbed(actor))
        return None


class BatchField(Field):
    @handles(Grab, batch=True)
    def grab(self, ctx, batch):
        batch.reject(batch.cell == 0, "barren")
        won = batch.claim("cell", batch.cell)
        self.applied += zip(
            batch.actors[won], batch.cell[won], batch.rng[won].below(100), strict=True
        )
        ctx.send_many(
            Robbed, to=batch.cell[won], because_of=batch.actors[won], by=batch.actors[won]
        )


class Crow(Agent):
    wins: int = 0
    beaten_by: int = -1
    robbed_by: int = -1
    heard: int = 0

    def setup(self, ctx):
        self.wins += ctx.rng.below(3)

    async def step(self, ctx):
        for outcome in ctx.outcomes:
            self.wins += outcome.applied
            if outcome.winner is not None:
                self.beaten_by = outcome.winner
        for mail in ctx.mail:
            if isinstance(mail.message, Robbed):
                self.robbed_by = mail.message.by
            else:
                self.heard = (self.heard * 31 + mail.sender) % 1009
        ctx.intend(Grab(ctx.rng.below(8)))
        if ctx.rng.chance(0.5):
            ctx.intend(Grab(self.wins % 8, 2))
        if self.wins % 3 == 0:
            ctx.subscribe("sky")
        if ctx.rng.chance(0.1):
            ctx.broadcast("sky", Caw())
            ctx.send(self.wins % 8, Caw())
        if ctx.rng.chance(0.1):
            ctx.spawn(Crow(wins=self.wins))
        if ctx.rng.chance(0.1):
            ctx.stop()


class Caw(Message):
    pass


class Crows(Cohort):
    wins: Ints = column(0)
    beaten_by: Ints = column(-1)
    robbed_by: Ints = column(-1)
    heard: Ints = column(0)

    def setup(self, ctx):
        self.wins += ctx.rng.below(3)

    def step(self, ctx):
        done = ctx.outcomes(Grab)
        np.add.at(self.wins, done.rows, done.applied)
        lost = done.rejected_for("claimed by another")
        assert lost.tolist() == (done.winners >= 0).tolist()
        assert not done.rejected_for("a reason that was never given").any()
        self.beaten_by[done.rows[lost]] = done.winners[lost]
        robbed, caws = ctx.mail(Robbed), ctx.mail(Caw)
        self.robbed_by[robbed.rows] = robbed.messages.by
        for row, sender in zip(caws.rows, caws.senders, strict=True):
            self.heard[row] = (self.heard[row] * 31 + sender) % 1009
        ctx.intend(Grab, cell=ctx.rng.below(8))
        ctx.intend(Grab, where=ctx.rng.chance(0.5), cell=self.wins % 8, greed=2)
        ctx.subscribe("sky", where=self.wins % 3 == 0)
        loud = ctx.rng.chance(0.1)
        ctx.broadcast(Caw, "sky", where=loud)
        ctx.send(Caw, to=self.wins % 8, where=loud)
        ctx.spawn(where=ctx.rng.chance(0.1), wins=self.wins)
        ctx.stop(where=ctx.rng.chance(0.1))


def story(run):
    with tickwork.Trace(run.path) as trace:
        events = [record.digests.events for record in trace.records()]
    census = run.colony.census
    ids = census.ids_of(census.groups_of(None)).tolist()
    states = [
        [int(np.sum(getattr(run.agent(id), name))) for name in Crow.__struct_fields__] for id in ids
    ]
    return events, list(run.world.applied), ids, states


@pytest.mark.parametrize("count", [9, 90])
def test_a_model_is_the_same_as_actors_or_a_cohort_and_with_either_kind_of_handler(play, count):
    crows = {"kind": Crows, "count": count, "lineage": "Crow"}
    expected = story(play(Field, (Crow, count), ticks=8))
    assert len(expected[1]) > 20
    assert story(play(Field, crows, ticks=8)) == expected
    assert story(play(BatchField, crows, ticks=8)) == expected
    assert story(play(BatchField, (Crow, count), ticks=8)) == expected
    assert story(play(BatchField, crows | {"cohort": False}, ticks=8)) == expected


def test_actors_and_cohorts_mix_in_one_colony(play):
    mixed = play(
        Field,
        {"kind": Crows, "count": 40, "lineage": "a"},
        {"kind": Crow, "count": 40, "lineage": "b"},
        ticks=6,
    )
    swapped = play(
        Field,
        {"kind": Crow, "count": 40, "lineage": "a"},
        {"kind": Crows, "count": 40, "lineage": "b"},
        ticks=6,
    )
    assert story(mixed) == story(swapped)


def test_three_rivals_each_win_a_third_of_the_ties():
    keys = derive_all(stable_hash("founder", "Crow"), np.arange(3, dtype=np.uint64))
    wins = Counter(int(ranks(314, tick, keys).argmin()) for tick in range(30_000))
    assert all(abs(count - 10_000) < 300 for count in wins.values())


class Early(Intent):
    pass


class Also(Intent):
    pass


class Ordered(World):
    order: list[str] = []

    @system(Phase.DEVELOP)
    def last(self, ctx):
        self.order.append("last")

    @system(Phase.WORLD, priority=1)
    def a_late(self, ctx):
        self.order.append(f"a_late {ctx.microstep}")

    @system(Phase.WORLD)
    def rain(self, ctx):
        self.order.append("rain")

    @system(Phase.WORLD, name="dew")
    def zephyr(self, ctx):
        self.order.append("dew")

    @system(Phase.RESOLVE, priority=-1)
    def before(self, ctx):
        self.order.append("before")

    @handles(Grab)
    @handles(Also)
    @handles(Early, priority=-1)
    def any(self, ctx, actor, intent):
        self.order.append(type(intent).__name__)


class Eager(Agent):
    async def step(self, ctx):
        for intent in Grab(1), Also(), Early():
            ctx.intend(intent)


def test_systems_and_intent_kinds_run_in_order_of_phase_priority_and_name(play):
    run = play(
        {"kind": Ordered, "micro_per_decision": 2}, (Eager, 1), ticks=1, systems={"rain": False}
    )
    assert run.world.order == [
        "dew",
        "a_late 0",
        "dew",
        "a_late 1",
        "before",
        "Early",
        "Also",
        "Grab",
        "last",
    ]
    assert "WORLD 0 rain" not in run.provenance.systems


def test_two_systems_with_one_key_are_refused_by_name(start):
    class Torn(Ordered):
        @system(Phase.WORLD)
        def dew(self, ctx):
            pass

    with pytest.raises(tickwork.UsageError, match="dew and zephyr"):
        start(Torn)


def test_an_intent_that_nothing_handles_stops_the_run(start):
    with pytest.raises(RunFailed, match=r"tick 1, agent 0: nothing handles Also.*@handles"):
        start(Field, (Eager, 1)).step()


class Dice(Agent):
    rolls: list[int] = []

    def setup(self, ctx):
        self.rolls.append(ctx.rng.below(10**9))

    async def step(self, ctx):
        self.rolls.append(ctx.rng.below(10**9))
        ctx.intend(Grab(1))
        if ctx.tick == 1:
            ctx.spawn(type(self)())


class Bystander(Dice):
    pass


class Casino(World):
    rolls: list[int] = []

    @system(Phase.WORLD)
    def roll(self, ctx):
        self.rolls += [ctx.rng.below(10**9), *ctx.streams(ctx.agents("Dice"), "luck").below(10**9)]

    @handles(Grab)
    def grab(self, ctx, actor, intent):
        if ctx.kinds([actor]) == [Dice]:
            self.rolls += [ctx.agent(actor).rolls[0], ctx.rng.below(10**9)]


class BusierCasino(Casino):
    @system(Phase.WORLD, priority=-1)
    def also_roll(self, ctx):
        ctx.rng.normal()
        ctx.spawn(Bystander())


def test_bystanders_and_added_systems_move_no_other_stream_or_tie(play):
    def rolls(run):
        census = run.colony.census
        return run.world.rolls, [
            run.agent(id).rolls for id in census.ids_of(census.groups_of("Dice")).tolist()
        ]

    alone = rolls(play(Casino, (Dice, 4)))
    assert rolls(play(BusierCasino, (Bystander, 3), (Dice, 4), (Bystander, 2))) == alone
    assert rolls(play(Casino, (Dice, 4), seed=1)) != alone


class Herd(Cohort):
    genes: Ints = column(0)
    gift: Ints = column(0)
    saw: Ints = column(0)

    def setup(self, ctx):
        self.gift = ctx.observations
        if len(ctx.heirs):
            self.genes[ctx.heirs] = ctx.parent_state.genes + 1

    def step(self, ctx):
        self.saw[:] = ctx.observations[:, 1]


class Farm(World):
    log: list[tuple[str, int, int]] = []

    def setup(self, ctx):
        ctx.spawn_many("Herd", 2, genes=np.array([10, 20]))

    def born(self, ctx, ids, parents):
        self.log += [("born", id, parent) for id, parent in zip(ids, parents, strict=True)]
        ctx.observe(ids, ids * 100)

    def died(self, ctx, ids):
        self.log += [("died", id, ctx.agent(id).genes[0]) for id in ids]

    @system(Phase.SENSE)
    def sense(self, ctx):
        ids = ctx.agents()[::-1]
        ctx.observe(ids, np.stack([ids, -ids], axis=1))

    @system(Phase.DEVELOP)
    def breed(self, ctx):
        ctx.metric("genes", ctx.column(Herd, "genes").sum())
        ctx.row("census", size=len(ctx.agents()))
        if ctx.tick == 1:
            ctx.breed([2])
            ctx.remove(2, "old age")
        if ctx.tick == 3:
            ctx.end("winter")


@pytest.mark.parametrize("cohort", [True, False])
def test_a_world_spawns_breeds_shows_removes_and_ends(play, cohort):
    run = play(Farm, {"kind": Herd, "cohort": cohort}, ticks=9)
    assert run.world.log == [
        ("born", 0, -1),
        ("born", 1, -1),
        ("born", 2, -1),
        ("born", 3, 2),
        ("died", 2, 20),
    ]
    child = run.agent(3)
    assert (child.genes[0], child.gift[0], child.saw[0]) == (21, 300, -3)
    summary = run.close()
    assert (summary.tick, summary.status, summary.note, summary.metrics) == (
        3,
        "ended",
        "winter",
        {"genes": 31},
    )
    assert run.record.measures().tables == {"census": [{"size": 3}]}
