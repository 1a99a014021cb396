import sys

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

import tickwork
from tickwork import parallel_env
from tickwork.traces import events
from tickwork.world.strata.actions import ACTIONS
from tickwork.world.strata.senses import CHANNELS


def alive(step):
    return float(not step.died)


@pytest.fixture
def make(folder):
    made = []

    def make(reward=alive, count=6, ticks=40, set=None, **options):
        given = {"agents.0.count": count, **(set or {})}
        made.append(parallel_env(reward, ticks=ticks, set=given, **options))
        return made[-1]

    yield make
    for env in made:
        env.close()


def guess(env, rng):
    return {agent: rng.below(len(ACTIONS)) for agent in env.agents}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ticks", [20, 1000])  # cut short, and to the last death
def test_it_passes_pettingzoo_s_api_test(make, ticks):
    env = make(ticks=ticks)
    for seed, space in enumerate(env.action_spaces.values()):
        space.seed(seed)
    parallel_api_test(env, num_cycles=1000)


def test_it_passes_pettingzoo_s_seed_test_and_converts_to_turns(make):
    parallel_seed_test(make, num_cycles=30)
    turns = parallel_to_aec(make(count=2, ticks=3))
    turns.reset(seed=1)
    order = []
    for agent in turns.agent_iter():
        observation, _, terminated, truncated, _ = turns.last()
        assert turns.observation_space(agent).contains(observation)
        order.append(agent)
        turns.step(None if terminated or truncated else 0)
    assert order == ["agent_0", "agent_1"] * 4


def test_an_episode_replays_from_one_input_a_tick(make, cli, prove):
    env, rng, sent = make(ticks=15, shuffled=True), tickwork.Rng(1), []
    env.reset(seed=5)
    while env.agents:
        sent.append(guess(env, rng))
        env.step(sent[-1])
    (path,) = env.traces
    with tickwork.Trace(path) as trace:
        assert (trace.head.status, trace.provenance.seed) == ("complete", 5)
        for record, actions in zip(trace.records(1), sent, strict=True):
            assert len(record.inputs().admitted) == 1
            done = events.intents(record.events().intents[0])
            assert [row["intent"]["action"] for row in done] == list(actions.values())
        assert cli.json("replay", path)["digest"] == trace.head.digest.hex()
    prove(path)


def test_an_action_answers_the_very_observation_that_a_mind_would_have_had(make):
    """Copy a bundled mind's actions, and the colony is the same, births and deaths included."""
    given = {"agents.0.count": 30, "world.micro_per_decision": 2, "world.scramble": True}
    given["agents.0.kind"] = "homeostatic"
    env = make(count=30, ticks=330, set=given, children=500, shuffled=True)
    observations, infos = env.reset(seed=3)
    with tickwork.start("colony", seed=3, set=given) as run:
        while env.agents:
            run.step()
            done = events.intents(run.record.events().intents[0])
            names = {infos[agent]["id"]: agent for agent in env.agents}
            for id, agent in names.items():
                assert (observations[agent] == np.float32(run.colony.observations.of(id))).all()
            actions = {names[row["actor"]]: row["intent"]["action"] for row in done}
            observations, _, _, _, infos = env.step(actions)
            assert [infos[agent]["reason"] for agent in actions] == [row["reason"] for row in done]
        assert run.metrics == tickwork.info(env.traces[0]).metrics
    assert run.metrics["births"] > 0


@pytest.mark.parametrize(("seed", "shuffled"), [(0, False), (1, False), (1, True)])
def test_the_observation_that_a_step_returns_shows_that_step_s_action(make, seed, shuffled):
    def after(action):
        env = make(count=1, shuffled=shuffled)
        env.reset(seed=seed)
        assert (env.channel_names == list(CHANNELS)) != shuffled
        seen = env.step({"agent_0": env.action_names.index(action)})[0]["agent_0"]
        return seen[env.channel_names.index("energy")]

    assert after("left") < after("rest")


def test_rewards_are_the_user_s_and_the_dead_are_terminated_once(make):
    steps = []
    env = make(lambda step: steps.append(step) or step.id + 0.5, count=2, ticks=2000)
    (observations, _), deaths = env.reset(), []
    while env.agents:
        before, steps[:] = observations, []
        observations, rewards, died, truncated, _ = env.step({"agent_0": 1})
        assert rewards == {step.agent: step.id + 0.5 for step in steps}
        for step in steps:
            assert (step.before == before[step.agent]).all()
            assert (step.after == observations[step.agent]).all()
            assert step.action == {"agent_0": 1}.get(step.agent)
        assert not any(truncated.values())
        deaths += [agent for agent in died if died[agent]]
    assert sorted(deaths) == env.possible_agents
    assert tickwork.info(env.traces[0]).status == "complete"


def test_other_entries_keep_their_own_minds(folder):
    agents = [{"kind": "homeostatic", "count": 3}, {"kind": "random", "count": 2}]
    env = parallel_env(alive, {"world": {"kind": "strata"}, "agents": agents}, entry=1, ticks=1)
    assert env.reset()[1] == {"agent_0": {"id": 3}, "agent_1": {"id": 4}}
    env.step({"agent_1": 2})
    with tickwork.Trace(env.traces[0]) as trace:
        done = events.intents(trace.record(1).events().intents[0])
    assert [row["actor"] for row in done] == [0, 1, 2, 4]


def test_unseeded_episodes_go_on_from_the_last_seed_and_old_traces_can_be_dropped(make):
    env = make(keep=2)
    for seed in (None, 7, None):
        env.reset(seed=seed)
    env.close()
    assert sorted(env.out.iterdir()) == list(env.traces)
    assert [tickwork.info(path).provenance.seed for path in env.traces] == [7, 8]


@pytest.mark.parametrize("actions", [{"agent_0": 99}, {"agent_0": -1}, {"agent_0": 1.5}, {"x": 0}])
def test_a_bad_action_is_refused_and_the_episode_goes_on(make, actions):
    env = make(ticks=1)
    env.reset()
    with pytest.raises(tickwork.UsageError, match=r"agent_0's action|no agent is named"):
        env.step(actions)
    assert all(env.step({"agent_0": np.int64(1)})[3].values())
    with pytest.raises(tickwork.UsageError, match="call reset"):
        env.step({})


def test_another_world_or_a_missing_extra_is_one_message(folder, monkeypatch):
    with pytest.raises(tickwork.UsageError, match="the world strata"):
        parallel_env(alive, "commons.toml")
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    with pytest.raises(tickwork.UsageError, match="the extra `pettingzoo`"):
        parallel_env(alive)
