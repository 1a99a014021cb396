"""The same arrays give the same numbers as pymdp."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pymdp.agent import Agent
from pymdp.envs import SimplifiedTMaze

from tickwork.agents.inference import Model

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)

SHAPES = {
    "dense": {"states": (4, 3, 2), "outcomes": (3, 4), "controls": (3, 1, 1), "policy_len": 3},
    "sparse, with two controls": {
        "states": (3, 4, 2),
        "outcomes": (3, 2, 4, 2),
        "controls": (2, 3, 1),
        "policy_len": 2,
        "A_dependencies": [[0], [2, 1], [1, 2], [2]],
        "B_dependencies": [[0], [0, 1], [2, 1]],
    },
    "one factor": {"states": (5,), "outcomes": (4, 3), "controls": (4,), "policy_len": 1},
    "a control that moves two factors": {
        "states": (3, 2),
        "outcomes": (3, 3),
        "controls": (2, 3),
        "policy_len": 2,
        "B_action_dependencies": [[1, 0], [1]],
    },
}


def close(ours, theirs):
    np.testing.assert_allclose(ours, np.asarray(theirs), rtol=0, atol=1e-6)


def random_arrays(random, states, outcomes, controls, policy_len, **wiring):
    def counts(*shape):
        array = random.gamma(0.7, 2.0, shape) * (random.random(shape) > 0.2)
        array[0] += 0.05
        return array

    each = [[f] for f in range(len(states))]
    a_on = wiring.get("A_dependencies", [range(len(states))] * len(outcomes))
    b_on, b_by = (wiring.get(name, each) for name in ("B_dependencies", "B_action_dependencies"))
    a = [counts(n, *(states[f] for f in on)) for n, on in zip(outcomes, a_on, strict=True)]
    b = [
        counts(n, *(states[f] for f in on), *(controls[c] for c in by))
        for n, on, by in zip(states, b_on, b_by, strict=True)
    ]
    return {
        "A": [x / x.sum(0) for x in a],
        "B": [x / x.sum(0) for x in b],
        "C": [random.normal(size=(policy_len, outcomes[0]))]
        + [random.normal(size=n) for n in outcomes[1:]],
        "D": [random.dirichlet(np.ones(n)) for n in states],
        "E": random.dirichlet(np.ones(np.prod(controls) ** policy_len)),
        "pA": a,
        "pB": b,
    }


@jax.jit
def pymdp_step(agent, before, action, observation):
    """Infer, learn and plan."""
    prior = agent.update_empirical_prior(action, before)
    qs = agent.infer_states(observation, prior)
    both = [jnp.concatenate(pair, 1) for pair in zip(before, qs, strict=True)]
    agent = agent.infer_parameters(qs, observation, action, beliefs_B=both, lr_pA=0.7, lr_pB=1.3)
    return agent, qs, *agent.infer_policies(qs)


@pytest.mark.parametrize("name", SHAPES)
def test_random_models_match_on_posteriors_expected_free_energy_and_counts(name):
    shape = SHAPES[name]
    settings = {key: shape[key] for key in shape if key not in ("states", "outcomes", "controls")}
    settings |= {"gamma": 2.0, "use_param_info_gain": True}
    extra = {"num_controls": list(shape["controls"])} if "B_action_dependencies" in shape else {}
    for seed in range(4):
        random = np.random.default_rng(seed)
        arrays = random_arrays(random, **shape)
        model = Model(**arrays, **settings, lr_pA=0.7, lr_pB=1.3)
        agent = Agent(
            **jax.tree.map(jnp.asarray, arrays), **settings, **extra, learn_A=True, learn_B=True
        )
        beliefs, qs = model.beliefs(), [d[:, None] for d in agent.D]
        for _ in range(6):
            observation = [random.integers(n) for n in shape["outcomes"]]
            beliefs.action[:] = [random.integers(n) for n in shape["controls"]]
            action = agent.encode_multi_actions(jnp.array(beliefs.action[None]))
            agent, qs, q_pi, neg_efe = pymdp_step(
                agent, qs, action, [jnp.array([[o]]) for o in observation]
            )
            model.infer(beliefs, observation)
            plan = model.plan(beliefs)
            for ours, theirs in zip(model.posterior(beliefs), qs, strict=True):
                close(ours, theirs[0, 0])
            close(plan.expected_free_energy, -neg_efe[0])
            close(plan.probability, q_pi[0])
            a, b = model.counts(beliefs)
            for ours, theirs in zip(a + b, agent.pA + agent.pB, strict=True):
                close(ours.ravel(), theirs.ravel())
        if not extra:
            assert (plan.policies == np.asarray(agent.policies.policy_arr)).all()


@pytest.mark.parametrize("reward_side", [0, 1])
def test_in_pymdps_t_maze_it_matches_and_visits_the_cue_first(reward_side):
    maze = SimplifiedTMaze()
    centre, left, right, cue = range(4)
    settings = {"A_dependencies": maze.A_dependencies, "policy_len": 2, "gamma": 16.0}
    preferences = [jnp.zeros(5), jnp.array([0.0, 2.0, -6.0])]
    model = Model(maze.A, maze.B, preferences, maze.D, **settings)
    agent = Agent(list(maze.A), list(maze.B), preferences, list(maze.D), **settings)

    @jax.jit
    def think(prior, observation):
        qs = agent.infer_states(observation, prior)
        return qs, *agent.infer_policies(qs)

    beliefs, prior, state, visited = model.beliefs(), agent.D, [centre, reward_side], []
    for _ in range(3):
        observation = [
            int(a[(slice(None), *(state[f] for f in on))].argmax())
            for a, on in zip(model.A, maze.A_dependencies, strict=True)
        ]
        qs, q_pi, neg_efe = think(prior, [jnp.array([[o]]) for o in observation])
        action = model.step(beliefs, observation, None)
        for ours, theirs in zip(model.posterior(beliefs), qs, strict=True):
            close(ours, theirs[0, 0])
        close(model.plan(beliefs).expected_free_energy, -neg_efe[0])
        close(model.plan(beliefs).probability, q_pi[0])
        prior = agent.update_empirical_prior(jnp.array(action[None]), qs)
        state[0] = int(model.B[0][:, state[0], action[0]].argmax())
        visited.append(state[0])
    assert visited == [cue] + [(left, right)[reward_side]] * 2
