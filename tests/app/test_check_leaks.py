"""Each kind of leak in many spellings, and its clean look-alikes, against one team of children."""

import contextlib
import textwrap

import pytest

from tickwork.app.checks import children, lockstep
from tickwork.app.checks.findings import Leak
from tickwork.app.config import load

HEAD = """\
import datetime, functools, itertools, logging, math, os, random, secrets, time, uuid
import numpy as np
from math import log as ln
from tickwork import *

NAMES, TALLY, SEEN, LAST, MEMO = {"ash", "oak"}, itertools.count(), [], {}, {}
OWN = random.Random(5)

class Tools:
    draw, calls = random.random, 0

def remember(item, kept=[]):
    kept.append(item)
    return len(kept)

@functools.cache
def triangle(n):
    return n * (n + 1) // 2

@kernel
def platform(which, x):
    if which == 0:
        return math.sin(x) + math.cos(x)
    if which == 1:
        return np.exp(x)
    return x**x if which == 2 else math.tanh(x) if which == 3 else math.atan2(x, 1 + x)

@kernel
def past_the_end(cells):
    return cells[len(cells)] * 0

@kernel
def tidy(x):
    return maths.exp(x) + half(x) ** 2

@portable
def half(x):
    return abs(x) / 2

class Put(Intent):
    value: str

class Board(World):
    cells: Floats = field(default_factory=lambda: np.zeros(2))
    value: str = ""
    @handles(Put)
    def put(self, ctx, actor, intent):
        pass

class Base(Agent):
    value: str = ""
"""
#: Where an expression can stand.
PLACES = {
    "step": """
        class Case{n}(Base):
            async def step(self, ctx):
                if ctx.tick == 3 and ctx.id > 0:
                    self.value = repr({0})""",
    "intent": """
        class Case{n}(Base):
            async def step(self, ctx):
                if ctx.tick == 3 and ctx.id > 0:
                    ctx.intend(Put(repr({0})))""",
    "birth": """
        class Case{n}(Base):
            def setup(self, ctx):
                self.value = repr({0})""",
    "setup": """
        class Case{n}(Board):
            def setup(self, ctx):
                self.value = repr({0})""",
    "system": """
        class Case{n}(Board):
            @system(Phase.WORLD)
            def turn(self, ctx):
                if ctx.tick >= 5:
                    self.value = repr({0})""",
    "metric": """
        class Case{n}(Board):
            @system(Phase.WORLD)
            def turn(self, ctx):
                ctx.metric("m", {0})""",
}

#: The place, the expression, a word of the cause, and the first tick.
LEAKS = [
    ("step", "random.random()", "global generator", 3),
    ("step", "Tools.draw() < 2", "global generator", 3),
    ("setup", "np.random.rand() < 2", "global generator", 0),
    ("intent", "random.Random().random()", "unseeded", 3),
    ("system", "np.random.default_rng().random() < 2", "unseeded", 5),
    ("step", "secrets.choice('aa')", "entropy", 3),
    ("birth", "uuid.uuid4()", "entropy", 0),
    ("system", "time.time() // 1e9", "clock", 5),
    ("step", "datetime.date.today().year", "clock", 3),
    ("step", "np.datetime64('today')", "clock", 3),
    ("step", "os.getpid() > 0", "process", 3),
    ("intent", "hash('a') % 2", "hash", 3),
    ("step", "hash((1, 2)) % 2", "hash", 3),
    ("birth", "id(self) % 8", "address", 0),
    ("system", "sorted([1, 2, 3], key=id)", "address", 5),
    ("step", "[name for name in NAMES]", "set order", 3),
    ("setup", "list({1, 2})", "set order", 0),
    ("intent", "{1, 2, 3}.pop()", "set order", 3),
    ("step", "max({1, 2}, key=bool)", "set order", 3),
    ("step", "'-'.join(NAMES)", "set order", 3),
    ("step", "[*{1: 0, 2: 0}.keys() & {1, 2}]", "set order", 3),
    ("step", "ln(ctx.tick)", "maths", 3),
    ("step", "[ctx.rng.chance(math.exp(-0.7)) for _ in range(200)]", "maths", 3),
    ("setup", "list(map(math.sin, [1, 2]))", "maths", 0),
    ("intent", "1.1 ** ctx.tick", "maths", 3),
    ("system", "np.tanh(self.cells + 0.3).tolist()", "maths", 5),
    ("system", "(self.cells + 0.3) @ (self.cells + 0.7)", "maths", 5),
    ("step", "sum([0.1] * 10)", "maths", 3),
    *(("step", f"platform({which}, 0.3)", "maths", 3) for which in range(5)),
    ("metric", "math.exp(ctx.tick)", "maths", 1),
    ("step", "np.array([1, 0, 1]).argsort()", "ties", 3),
    ("step", "next(TALLY)", "shared between agents", 3),
    ("step", "remember(ctx.id)", "shared between agents", 3),
    ("birth", "SEEN.append(0) or len(SEEN)", "shared between agents", 0),
    ("system", "OWN.random()", "outside the declared fields", 6),
    ("system", "LAST.setdefault('tick', ctx.tick)", "outside the declared fields", 6),
    ("system", "setattr(Tools, 'calls', Tools.calls + 1) or Tools.calls", "outside the", 6),
    ("system", "setattr(self, 'extra', 1)", "outside the declared fields", 5),
    ("step", "setattr(self, 'extra', 1)", "outside the declared fields", 3),
    ("step", "ctx.view.cells.fill(1)", "write through the view", 3),
    ("step", "ctx.view.__wrapped__.cells.fill(1)", "write through the view", 3),
    ("step", "past_the_end(np.ones(8)[:4])", "in bounds", 3),
]
CLEAN = [
    "random.Random(5).random(), np.random.default_rng(5).integers(9)",
    "sorted(NAMES), min({2, 1}), len(NAMES), sum(len(name) for name in NAMES), 'oak' in NAMES",
    "{id(self): 1}[id(self)], hash('a') == hash('a')",
    "2.0 ** 10, 3 ** 40, math.log2(8), math.sqrt(2), (np.full(2, 0.3) ** 2).tolist()",
    "sum([0.5, 0.25, 1.0]), sum([0.1, 0.2]), math.fsum([0.1] * 10), np.arange(3) @ np.arange(3)",
    "maths.exp(0.3), maths.total([0.1] * 10), ctx.rng.normal(), tidy(0.3), half(0.3)",
    "triangle(ctx.tick), MEMO.setdefault(ctx.tick, ctx.tick * 2)",
    "np.array([1, 0, 1]).argsort(kind='stable'), np.argsort([3, 1, 2])",
    "print(math.exp(0.3)), logging.getLogger('model').info('%s', id(self))",
    "time.gmtime(0).tm_year, datetime.datetime(2020, 1, 1), isinstance([], list)",
]
CASES = [case[:2] for case in LEAKS] + [("step", f"({expression})") for expression in CLEAN]
SOURCE = HEAD + "\n".join(
    textwrap.dedent(PLACES[place]).format(expression, n=n)
    for n, (place, expression) in enumerate(CASES)
)


def loaded(n):
    of_agents = CASES[n][0] in ("step", "intent", "birth")
    world, agent = ("Board", f"Case{n}") if of_agents else (f"Case{n}", "Base")
    agents = [{"kind": f"cases.py:{agent}", "count": 3}]
    return load({"ticks": 7, "world": {"kind": f"cases.py:{world}"}, "agents": agents})


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    (folder / "cases.py").write_text(SOURCE)
    with contextlib.chdir(folder), children.started(loaded(0).scenario, 4) as team:
        yield team


def check(n, team):
    return lockstep.check_run(loaded(n), team, lambda *_: None, None)


@pytest.mark.parametrize("n", range(len(LEAKS)), ids=[case[1] for case in LEAKS])
def test_a_leak_is_found_at_its_first_tick_and_its_cause_is_named(team, n):
    place, expression, cause, tick = LEAKS[n]
    with pytest.raises(Leak) as found:
        check(n, team)
    leak, first = found.value, found.value.causes[0]
    assert leak.tick == tick, str(leak)
    assert cause in first.kind + first.remedy, str(leak)
    if place in ("step", "intent"):
        assert leak.agent in (1, 2)
    if first.tick is not None and first.line:
        assert expression in first.code
    elif "view" not in cause:
        assert first.line or "cases.py, line" in leak.failure or "field extra" in leak.failure


@pytest.mark.parametrize("n", range(len(LEAKS), len(CASES)), ids=CLEAN)
def test_what_only_looks_like_a_leak_passes(team, n):
    assert check(n, team).tick == 7
