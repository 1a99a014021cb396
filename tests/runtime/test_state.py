import collections
import dataclasses
import enum
import math
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import pytest

import tickwork
from tickwork import (
    Agent,
    Cohort,
    Floats,
    Intent,
    Log,
    RunFailed,
    Value,
    World,
    column,
    field,
    handles,
)
from tickwork.runtime import snapshots


class Mood(enum.Enum):
    CALM = "calm"
    WILD = "wild"


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass
class Plan:
    steps: list[Point]
    next: "Plan | None" = None


class Apple(Value):
    mass: float


class Stone(Value):
    mass: float


class Everything(Agent):
    real: float = 0
    whole: int = 0
    mood: Mood = Mood.CALM
    side: Literal["left", "right"] = "left"
    order: dict[str, float] = {}
    seen: dict[tuple[int, int], Mood] = {}
    plan: Plan | None = None
    held: Apple | Stone | None = None
    either: int | str = 0
    weights: Floats = field(default_factory=lambda: np.zeros((2, 2)))
    diary: Log[tuple[int, Floats]] = field(default_factory=Log)

    async def step(self, ctx):
        self.real, self.whole, self.mood = 1, np.int32(ctx.tick), Mood.WILD
        self.order = {"z": 1, "a": np.float32(0.5), "m": -math.inf}
        self.seen[np.int64(ctx.tick), 0] = Mood.CALM
        self.plan = Plan([Point(1, -0.0)], self.plan)
        self.held, self.either = Stone(2), str(ctx.tick)
        self.weights = np.arange(4).reshape(2, 2).T
        self.diary.extend((n, np.full(3, n)) for n in range(25))


def test_values_take_their_declared_types_and_come_back_the_same(play):
    run = play(World, (Everything, 2))
    restored = snapshots.restore(snapshots.take(run.colony), run.loader)
    live, back = (colony.census.state_of(1) for colony in (run.colony, restored))
    assert repr(live) == repr(back)
    assert repr((live.real, live.whole, live.order, live.held, live.plan.steps)) == (
        "(1.0, 3, {'z': 1.0, 'a': 0.5, 'm': -inf}, Stone(mass=2.0), [Point(x=1.0, y=-0.0)])"
    )
    assert back.weights.tolist() == [[0.0, 2.0], [1.0, 3.0]]
    assert repr(list(back.diary)) == repr(list(live.diary))
    assert len(back.diary) == 75


SHARED = []


class Push(Intent):
    force: float = 0.0


class Inner(msgspec.Struct):
    depth: int = 0


class Board(World):
    score: int = 0
    names: list[str] = field(default_factory=lambda: ["a"])
    piles: dict[str, list[int]] = field(default_factory=lambda: {"a": [1]})
    grid: Floats = field(default_factory=lambda: np.zeros(3))
    inner: Inner = field(default_factory=Inner)

    def bump(self):
        self.score += 1

    @handles(Push)
    def push(self, ctx, actor, intent):
        self.grid += 1
        self.names.append("b")


FAULTS = {
    "real = math.nan": "field real is NaN",
    "weights[1, 0] = math.nan": r"field weights\[1, 0\] is NaN",
    "order['k'] = math.nan": r"field order\['k'\] is NaN",
    "whole = 1.5": "field whole must be int, not float 1.5",
    "whole = True": "field whole must be int, not bool",
    "whole = 1 << 70": "field whole does not fit",
    "either = '\\ud800'": "field either holds a lone surrogate",
    "side = 'up'": "field side must be 'left' or 'right'",
    "order = {1, 2}": r"field order must be dict\[str, float\], not set",
    "order = collections.defaultdict(float)": "field order must be .* not defaultdict",
    "plan = Plan(SHARED)": "field plan shares a list with field plan of agent 0",
    "plan = Plan([]); self.plan.next = self.plan": "field plan contains itself",
    "weights = np.array(['a'])": "field weights must be an array of float64",
    "extra = 1": "AttributeError.*extra.*declared",
    "real = ctx.intend(Push(math.nan)) or 0": "in Push, field force is NaN",
    "real = ctx.intend('push') or 0": "is not an instance of a subclass of Intent",
    "real = ctx.send(77, Push())": "never been an agent 77",
    "real = ctx.view.score = 1": "wrote to ctx.view.score",
    "real = ctx.view.bump()": "wrote to ctx.view.score",
    "real = ctx.view.names.append('x')": "wrote to ctx.view.names",
    "real = ctx.view.piles['a'][0] = 2": "wrote to ctx.view.piles",
    "real = ctx.view.inner.depth = 2": "wrote to ctx.view.inner.depth",
    "real = ctx.view.grid[0] = 2": "wrote to ctx.view.grid",
}


class Faulty(Everything):
    fault: str = ""

    async def step(self, ctx):
        if ctx.tick == 2 and (ctx.id == 1 or "SHARED" in self.fault):
            exec(f"self.{self.fault}")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_names_the_tick_the_agent_and_the_field(start, fault):
    run = start(Board, {"kind": Faulty, "count": 3, "fault": fault})
    with pytest.raises(RunFailed, match=f"tick 2, agent 1.*{FAULTS[fault]}"):
        run.step(3)


class Hoarder(Agent):
    fault: str = ""
    coins: list[int] = []
    spare: list[int] = []
    prices: dict[str, float] = {}
    diary: Log[str] = field(default_factory=Log)

    async def step(self, ctx):
        self.coins, self.spare = self.spare, self.coins
        self.diary.append("a day")
        if ctx.id == 0 and ctx.tick == 1:
            SHARED[:] = [self.coins]
            if "asleep" in self.fault:
                ctx.sleep()
        if ctx.id == 3 and ctx.tick == 2:
            exec(self.fault)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("self.coins.append(0.5)", r"field coins\[0\] must be int"),
        ("self.prices[1] = 1.0", "field prices has a key that must be str"),
        ("self.prices['a'] = math.nan", r"field prices\['a'\] is NaN"),
        ("self.diary.append(1)", r"field diary\[2\] must be str"),
        ("self.spare = self.coins", "shares a list with field coins of agent 3"),
        ("self.spare = SHARED[0]", "shares a list with field spare of agent 0"),
        ("self.spare = SHARED[0]  # asleep", "shares a list with field coins of agent 0"),
    ],
)
def test_a_fault_in_one_of_many_lists_dicts_or_logs_is_found(start, fault, words):
    run = start(World, {"kind": Hoarder, "count": 6, "fault": fault})
    with pytest.raises(RunFailed, match=f"tick 2, agent 3.*{words}"):
        run.step(2)
    SHARED.clear()


def test_one_of_many_lists_or_dicts_is_brought_to_its_declared_type(play):
    fault = "self.prices['a'], self.coins = 1, (np.int8(2),)"
    hoarder = play(World, {"kind": Hoarder, "count": 6, "fault": fault}, ticks=2).agent(3)
    assert repr((hoarder.prices, hoarder.coins)) == "({'a': 1.0}, [2])"


class Keeper(Agent):
    names: list[str] = []
    grid: Floats | None = None
    inner: Inner | None = None

    async def step(self, ctx):
        self.names, self.grid, self.inner = ctx.view.names, ctx.view.grid, ctx.view.inner
        ctx.intend(Push())


def test_what_is_kept_from_the_view_is_a_copy_as_of_that_step(play):
    keeper = play(Board, (Keeper, 2), ticks=1).agent(1)
    assert (keeper.names, keeper.grid.tolist(), keeper.inner) == (["a"], [0, 0, 0], Inner())


def test_a_world_may_not_alias_an_array_or_keep_undeclared_state(start):
    class Aliased(Board):
        part: Floats | None = None

        def setup(self, ctx):
            self.part = self.grid[1:]

    class Sloppy(Board):
        def setup(self, ctx):
            self.scroe = 1

    with pytest.raises(
        RunFailed, match=r"tick 0, the world.*field part shares a ndarray with field grid"
    ):
        start(Aliased)
    with pytest.raises(RunFailed, match="field scroe is not declared"):
        start(Sloppy)


def test_a_nan_in_a_cohort_names_its_member(start):
    class Swarm(Cohort):
        heat: Floats = column(1)

        def step(self, ctx):
            self.heat[2] = math.nan

    with pytest.raises(RunFailed, match=r"tick 1, cohort Swarm.*field heat\[2\] is NaN.*agent 7"):
        start(World, (Agent, 5), (Swarm, 4)).step()


@pytest.mark.parametrize(
    ("hint", "why"),
    [
        (set[int], "no fixed order"),
        (list, "say what it holds"),
        (collections.deque[int], "cannot be stored"),
        (list[int] | tuple[int], "stored alike"),
    ],
)
def test_a_type_that_cannot_be_stored_is_refused_before_the_run(start, hint, why):
    kind = msgspec.defstruct("Odd", [("things", hint, None)], bases=(Agent,))
    with pytest.raises(tickwork.UsageError, match=f"field things of Odd: .*{why}"):
        start(World, (kind, 1))


class Dormant(Agent):
    n: int = 0

    async def step(self, ctx):
        self.n += 1
        if ctx.rng.chance(0.3):
            ctx.stop()
        ctx.sleep(1 + ctx.rng.below(4) if ctx.id % 150 == 0 else None)


def test_the_digest_kept_up_page_by_page_is_the_digest_of_the_whole(play):
    run = play(World, (Dormant, 8300), ticks=6)  # `play` restores and rehashes at every tick
    assert 0 < sum(slot.agent.n > 1 for slot in run.colony.census.actors.slots.values()) < 60


class Way(enum.Enum):
    NORTH = (0, 1)
    SOUTH = (0, -1)


class Order(Intent):
    size: int
    kind: Way


class Stall(World):
    side: int = 3
    area: int = 0
    sold: int = 0

    def __post_init__(self):
        self.area = self.side * self.side

    def price(self):
        return self.area


class Market(Stall):
    def price(self):
        return super().price() + 1

    @handles(Order, batch=True)
    def order(self, ctx, batch):
        assert batch.kind == [Way.SOUTH]
        self.sold += batch.size[0]
        self.area += 1


class Buyer(Agent):
    way: Way = Way.SOUTH

    async def step(self, ctx):
        ctx.intend(Order(ctx.view.price(), self.way))


def test_ordinary_python_works_in_a_model(play):
    """`__post_init__`, `super()` through the view, tuples in an enum, a field named `size`."""
    assert play(Market, (Buyer, 1), ticks=2).world.sold == 10 + 11


def test_declarations_that_would_be_silently_ignored_are_refused(start):
    class Untyped(Stall):
        side = 5

    class Waits(Stall):
        async def born(self, ctx, ids, parents):
            pass

    with pytest.raises(tickwork.UsageError, match=r"Untyped\.side hides an inherited field"):
        start(Untyped)
    with pytest.raises(tickwork.UsageError, match=r"Waits\.born cannot be async"):
        start(Waits)
    with pytest.raises(tickwork.UsageError, match="each needs its own"):
        start(World, (Buyer, 1), {"kind": Buyer, "lineage": "Buyer"})
