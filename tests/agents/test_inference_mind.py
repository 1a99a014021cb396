"""The mind in a colony, and a model as the state of a user's own agent."""

import shutil

import numpy as np
import pytest

import tickwork
from tickwork.runtime.channels import Act, Endowment, Ports
from tickwork.world.strata import Strata

SMALL = {"kind": "strata", "regions": 1, "w": 16, "h": 16}


def minds(count, **settings):
    return {"kind": "active-inference", "count": count, **settings}


def cohort(run):
    return next(iter(run.colony.census.cohorts.values()))


def test_a_run_replays_from_any_snapshot_and_single_actors_live_the_same_lives(play):
    together, apart = (play(SMALL, minds(10, cohort=c), ticks=25) for c in (True, False))
    assert (together.world.bodies.vitals == apart.world.bodies.vitals).all()
    actors = [slot.agent.member for slot in apart.colony.census.actors.slots.values()]
    assert (cohort(together).state.counts == np.concatenate([a.counts for a in actors])).all()


def test_nothing_reaches_it_but_its_endowment_and_its_channels(start):
    """A world that has only those two, and refuses every act, gets the very same acts."""
    gifts, shown, acts = [], [], {"strata": [], "echo": []}

    class Spy:
        def __init__(self, ctx, notes):
            self.ctx, self.notes = ctx, notes

        def __getattr__(self, name):
            return getattr(self.ctx, name)

        def observe(self, ids, values):
            self.notes.append(values)
            self.ctx.observe(ids, values)

    class Watched(Strata):
        def born(self, ctx, ids, parents):
            super().born(Spy(ctx, gifts), ids, parents)

        @tickwork.system(tickwork.Phase.SENSE)
        def sense(self, ctx):
            super().sense(Spy(ctx, shown))

    class Echo(tickwork.World):
        def view(self):
            return Ports(24, 10)

        def born(self, ctx, ids, parents):
            ctx.observe(ids, gifts[0])

        @tickwork.system(tickwork.Phase.SENSE)
        def sense(self, ctx):
            ctx.observe(np.arange(6), shown[ctx.tick - 1])

        @tickwork.handles(Act)
        def act(self, ctx, actor, intent):
            return tickwork.Rejected("nothing happens here")

    for name, world in (("strata", SMALL | {"kind": Watched}), ("echo", Echo)):
        run = start(world, minds(6), seed=1000)
        for _ in range(40):
            run.step(1)
            acts[name].append(cohort(run).state.action.tolist())
    assert all(gift.legend is None for gift in gifts[0])
    assert acts["strata"] == acts["echo"]
    assert len(np.unique(acts["echo"])) == 10


@pytest.mark.parametrize("scramble", [False, True])
def test_it_outlives_random_twice_over_and_only_if_it_learns(start, scramble):
    def lifetime(agents):
        run = start(SMALL | {"scramble": scramble}, agents, seed=1001, systems={"breed": False})
        run.step(500)
        return run.world.tally.ticks_lived + 500 * len(run.world.bodies.ids)

    learner = lifetime(minds(32))
    assert learner > 2 * lifetime({"kind": "random", "count": 32})
    assert learner > 2 * lifetime(minds(32, learning=False))


@pytest.mark.parametrize("inherit", [True, False])
def test_memory_passes_to_a_child_by_a_setting(start, inherit):
    run = start(SMALL, minds(24, inherit=inherit), seed=1001)
    blank = cohort(run).state.counts[0].copy()
    while not run.world.tally.births and len(run.world.bodies.ids):
        run.step(1)
    counts = cohort(run).state.counts
    elders, child = counts[: -run.world.tally.births], counts[-1]
    assert (elders == child).all(axis=1).any() == inherit
    assert (child == blank).all() != inherit


class Well(tickwork.World):
    """Three channels and three actions. Action 2 fills channel 1, if channel 2 is low."""

    level: float = 0.5

    def view(self):
        return Ports(3, 3)

    def born(self, ctx, ids, parents):
        ctx.observe(ids, [Endowment((1,), (0.9,), (1.0,))])

    @tickwork.system(tickwork.Phase.SENSE)
    def sense(self, ctx):
        self.level = max(self.level - 0.01, 0.0)
        ctx.observe([0], np.array([[ctx.rng.random(), self.level, ctx.tick % 7 > 1]]))

    @tickwork.handles(Act)
    def act(self, ctx, actor, intent):
        if intent.action == 2 and ctx.tick % 7 <= 1:
            self.level = min(self.level + 0.2, 1.0)


@pytest.mark.parametrize("policy_len", [1, 3])
def test_it_learns_a_world_of_another_size_and_explains_itself(start, policy_len):
    run = start(Well, minds(1, policy_len=policy_len))
    run.step(300)
    told = cohort(run).state.explain()
    assert run.world.level > 0.6
    assert told["beliefs"][0]["cue"] == 2
    assert sum(action["probability"] for action in told["actions"]) == pytest.approx(1)
    for action in told["actions"]:
        terms = action["utility"] + action["state_info_gain"] + action["param_info_gain"]
        assert action["expected_free_energy"] == pytest.approx(-terms)


@pytest.mark.parametrize("setting", [{"gamma": -1.0}, {"forgetting": 2.0}, {"policy_len": 0}])
def test_a_setting_out_of_range_is_refused(start, setting):
    with pytest.raises(tickwork.UsageError, match=next(iter(setting))):
        start(SMALL, minds(1, **setting))


def test_an_agent_holds_a_model_and_beliefs_as_state_and_goes_to_the_cue_first(root, folder, prove):
    shutil.copytree(root / "examples/tmaze", folder, dirs_exist_ok=True)
    whole = tickwork.run("tmaze.toml", out="whole.trace")
    assert whole.metrics == {"fed": 50, "shocked": 0}  # in two moves, only the cue makes it sure
    prove("whole.trace")
    with tickwork.start("tmaze.toml", out="cut.trace") as run:
        rat = run.colony.census.actors.slots[0].agent
        model = rat.model
        run.step(7)
        assert rat.model is model  # and so not checked and packed afresh each tick
    assert tickwork.resume("cut.trace", ticks=20).digest == whole.digest
