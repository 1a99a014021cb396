"""A newcomer's slips, each made in the README's model, are refused with the way out."""

import contextlib
from pathlib import Path

import pytest

import tickwork
from tickwork import RunFailed, UsageError

STEP = "if ctx.view.grass > 0:"
FIELD = "eaten: int = 0"
REGROW = "self.grass += self.regrowth"
EAT = "self.grass -= intent.amount"
HEAD = "import dataclasses, sys\nimport numpy as np\nimport tickwork\nfrom tickwork import Floats\n"


def run_with(old, new):
    model = Path("commons.py")
    assert old in model.read_text()
    model.write_text(HEAD + model.read_text().replace(old, new))
    return tickwork.run("commons.toml", ticks=2)


@pytest.mark.parametrize(
    ("old", "new", "ending"),
    [
        (STEP, "if self.model.grass:", "change it with ctx.intend"),
        (STEP, "if self.random.random():", "draw from ctx.rng"),
        (STEP, "if self.unique_id:", "use ctx.id"),
        (STEP, "if self.eatn:", "did you mean 'eaten'?"),
        (STEP, "if ctx.view.gras:", "did you mean 'grass'?"),
        (STEP, "if ctx.world:", "use ctx.view"),
        (STEP, "if ctx.mails:", "did you mean 'mail'?"),
        (STEP, "if ctx.metric('a', 1):", "only the world's systems and handlers have that"),
        (STEP, "if ctx.rng.randint(1, 2):", "use between(low, high)"),
        (STEP, "if [each.amount for each in ctx.outcomes] or 1:", "reason, result, winner"),
        (STEP, "if await ctx.sleep(1):", "await only ctx.ask, effects and gather"),
        (STEP, "if np.ones(2):", "where=self.energy > 0"),
        (STEP, "if 'a'.grass:", "has no attribute 'grass'"),
        (STEP, "if None.grass:", "has no attribute 'grass'"),
        (STEP, "self.thirst = 1\n        if 1:", "such as `energy: int = 0`"),
        (REGROW, "self.agents.shuffle_do('step')", "from ctx.agents()"),
        (REGROW, "[goat.eaten for goat in ctx.agents()]", "with ctx.agent(id)"),
        (EAT, "actor.eaten = 1", "with ctx.agent(id)"),
        (EAT, "raise Rejected('no')", "does not raise it"),
        (FIELD, f"{FIELD}\n    def setup(self, ctx): ctx.subscribe('a')", "in the first step"),
    ],
)
def test_a_slip_in_a_tick_ends_with_the_advice_that_fits_it(folder, old, new, ending):
    with pytest.raises(RunFailed) as failure:
        run_with(old, new)
    assert f"{ending} (commons.py, line " in str(failure.value)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (FIELD, "def __init__(self, model): pass", "fill them in `setup`"),
        (FIELD, "eaten: list[int] = [1]", "tickwork.field(default_factory"),
        (FIELD, "eaten: int = dataclasses.field(default=1)", "tickwork.field(default_factory"),
        ("class Goat", "@dataclasses.dataclass\nclass Goat", "drop @dataclass"),
        ("class Goat", "from tickwork import Model\nclass Goat", "is a World"),
        ("class Goat", "sys.exit()\nclass Goat", "commons.py failed to load: SystemExit"),
        ("appetite: int = 3", "appetite = 3", "Goat.appetite is a field only if it is declared"),
        ("step(self, ctx: Context)", "step(self)", "Goat.step must take (self, ctx)"),
        (FIELD, "def setup(self): pass", "Goat.setup must take (self, ctx)"),
        (FIELD, "async def answer(self, ctx): pass", "must take (self, ctx, asker, question)"),
        ("grass: int = 100", "def setup(self): pass", "Pasture.setup must take (self, ctx)"),
        ("grass: int = 100", "def born(self, ctx): pass", "must take (self, ctx, ids, parents)"),
        # These would otherwise run to the end and do nothing.
        ("grass: int = 100", "def step(self): pass", "mark it with @system"),
        ("async def step", "async def update", "its update would never run"),
        (FIELD, "@system(Phase.WORLD)\n    def age(self, ctx): pass", "only a World's methods"),
    ],
)
def test_a_class_that_cannot_work_is_refused_before_the_run(folder, old, new, words):
    with pytest.raises(UsageError) as refusal:
        run_with(old, new)
    assert words in str(refusal.value)
    assert not list(folder.glob("runs/*"))


def test_a_world_may_have_a_step_that_a_system_calls(folder):
    ran = run_with(REGROW, f"self.step(ctx)\n    def step(self, ctx):\n        {REGROW}")
    assert ran.metrics["grass"] > 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("grass: int = 100", "grass: int = 100\n    soil: Floats = np.zeros(2)"),
        (FIELD, f"{FIELD}\n    paths: tuple[list[int], ...] = ([],)"),
        (FIELD, f"{FIELD}\n    notes: tickwork.Log[int] = tickwork.Log()"),
        (
            "class Goat(Agent):",
            "class Gut(tickwork.Agent):\n    flora: Floats = np.zeros(2)\n"
            "class Goat(Agent):\n    gut: Gut = tickwork.field(default_factory=Gut)",
        ),
    ],
)
def test_a_default_that_one_run_could_change_for_the_next_is_refused(folder, old, new):
    with pytest.raises(UsageError, match="needs a default that is made afresh"):
        run_with(old, new)


def test_a_kernel_that_calls_a_plain_function_is_told_to_mark_it(start):
    def plain(x):
        return x

    double = tickwork.kernel(lambda x: 2 * plain(x))

    class Caller(tickwork.Agent):
        async def step(self, ctx):
            double(1)

    with pytest.raises(RunFailed, match="with @portable or @kernel"):
        start(tickwork.World, (Caller, 1)).step()


def test_a_replay_does_not_repeat_the_runs_of_a_script_that_it_loads(folder):
    trace = tickwork.run("commons.toml", ticks=1, out="a").trace
    model = folder / "commons.py"
    model.write_text(f"{model.read_text()}import tickwork\ntickwork.run('episode', out='b')\n")
    with pytest.raises(UsageError, match=r"commons\.py starts a run on import"):
        tickwork.replay(trace)
    assert not (folder / "b").exists()


POST = """
@tickwork.effect
async def post() -> None: ...
class Hi(tickwork.Message): ...
class Graze"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (STEP, "if ctx.ask(3, Hi()):", "tick 1: agent 0's ask of agent 3 was never awaited"),
        (STEP, "if post():", "tick 1: a call of effect post was never awaited"),
        (REGROW, "post()", "tick 1: a call of effect post was never awaited"),
        ("regrowth: int = 20", "regrowth: int = 20\n    def setup(self, ctx): post()", "tick 0"),
        (STEP, "return Graze(1)\n        if 1:", "returned Graze, which nothing reads; use ctx.in"),
        (STEP, "return [Hi()]\n        if 1:", "returned Hi, which nothing reads; use ctx.send"),
        (STEP, "if ctx.intend(Graze):", "Graze is a class; make one, as in Graze(...)"),
    ],
)
def test_what_would_silently_do_nothing_stops_the_run(folder, old, new, words):
    model = Path("commons.py")
    model.write_text(model.read_text().replace("class Graze", POST))
    with pytest.raises(RunFailed) as failure:
        run_with(old, new)
    assert words in str(failure.value)


class Chat(tickwork.Message):
    pass


class Stammerer(tickwork.Agent):
    on_failure = "retire"

    async def step(self, ctx):
        await tickwork.gather(ctx.ask(0, Chat()), ctx.ask(1 // ctx.id, Chat()))

    async def answer(self, ctx, asker, question):
        return 1


def test_an_ask_that_a_failure_left_unawaited_is_left_to_the_agents_policy(start):
    run = start(tickwork.World, (Stammerer, 2))
    run.step()
    assert 0 not in run.agents()


class Hopeful(tickwork.Agent):
    async def step(self, ctx):
        price, stock = ctx.ask(0, Chat()), ctx.ask(0, Chat())
        with contextlib.suppress(tickwork.AskFailed):
            await price, await stock


class Clockwork(tickwork.World):
    turns: int = 0

    def step(self):
        self.turns += 1

    def wind(self):
        return [self.step() for _ in range(2)]

    @tickwork.system(tickwork.Phase.WORLD)
    def go(self, ctx):
        self.wind()


class Plant(tickwork.Agent):
    height: int = 0

    def setup(self, ctx):
        self.sprout(ctx)

    def sprout(self, ctx):
        self.height = 1


class Tree(Plant):
    def setup(self, ctx):
        super().setup(ctx)


def test_models_that_only_look_like_slips_run(play):
    run = play(Clockwork, (Tree, 1), (Hopeful, 1))
    assert (run.world.turns, run.agent(0).height) == (6, 1)
