"""The library on its own."""

import hashlib
import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

from tickwork import Rng, Streams, UsageError
from tickwork.agents.inference import Beliefs, Model, series
from tickwork.agents.inference.kernels import execute

OUTCOMES = (3, 4, 2)
WIRING = {"A_dependencies": [[0, 1, 2], [1, 0], [2]], "B_dependencies": [[0], [1, 0], [2]]}


def arrays(seed=0, zeros=0.0):
    rng = Rng(seed)

    def counts(*shape):
        flat = [rng.uniform(0.1, 2) * (not rng.chance(zeros)) for _ in range(math.prod(shape))]
        array = np.reshape(flat, shape)
        array[0] += 0.1
        return array

    return {
        "pA": [counts(3, 5, 3, 2), counts(4, 3, 5), counts(2, 2)],
        "pB": [counts(5, 5, 3), counts(3, 3, 5, 2), counts(2, 2, 1)],
        "C": [counts(n) for n in OUTCOMES],
        **WIRING,
    }


def streams(n):
    return Streams(np.arange(n, dtype=np.uint64))


def history(model, agents, ticks, seed=1):
    beliefs, rngs = model.beliefs(agents), streams(agents)
    for seen in np.random.default_rng(seed).integers(-1, OUTCOMES, (ticks, agents, 3)):
        model.step(beliefs, seen, rngs)
    return beliefs


def fingerprint():
    model = Model(**arrays(zeros=0.2), policy_len=3, beam=2, use_param_info_gain=True, num_iter=3)
    beliefs, rngs = model.beliefs(3), streams(3)
    for tick in range(3):
        model.step(beliefs, [[tick, 1, 0], [2, -1, 1], [0, tick, 1]], rngs, forgetting=0.1)
    parts = beliefs.states, beliefs.counts, beliefs.action, model.plan(beliefs).probability
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def test_another_process_gets_the_same_bits_with_the_compiler_off():
    code = f"import runpy; print(runpy.run_path({__file__!r})['fingerprint']())"
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    out = subprocess.run([sys.executable, "-Pc", code], env=env, capture_output=True, text=True)
    assert (out.stdout.strip(), out.stderr) == (fingerprint(), "")


def with_a_die():
    """Factor 0 is thrown afresh at each step, so all agents predict it alike."""
    given = arrays()
    die = given["pB"][0][:, 0]
    return given | {
        "B": [die / die.sum(0), None, None],
        "pB": [None, *given["pB"][1:]],
        "B_dependencies": [[], [1, 0], [2]],
    }


@pytest.mark.parametrize("agents", [3, 37])
@pytest.mark.parametrize(("given", "beam"), [(arrays, None), (arrays, 2), (with_a_die, None)])
def test_an_agent_gets_the_same_bits_alone_as_in_a_batch(agents, given, beam):
    model = Model(**given(), policy_len=3, beam=beam, use_param_info_gain=True, forgetting=0.1)
    together = history(model, agents, 5)
    utilities = model.plan(together).utility
    seen = np.random.default_rng(1).integers(-1, OUTCOMES, (5, agents, 3))
    for row in range(agents):
        alone, rng = model.beliefs(), Rng(row)
        for observation in seen[:, row]:
            model.step(alone, observation, rng)
        for name in Beliefs.__struct_fields__:
            assert getattr(alone, name).tobytes() == getattr(together, name)[row].tobytes()
        assert model.plan(alone).utility.tobytes() == utilities[row].tobytes()
    assert execute.interpreted or len(execute.compiled.signatures) == 1


def test_a_step_is_infer_and_then_act():
    model = Model(**arrays(), policy_len=2)
    one, other, rng, twin = model.beliefs(), model.beliefs(), Rng(1), Rng(1)
    for seen in np.random.default_rng(0).integers(OUTCOMES, size=(10, 3)):
        model.infer(other, seen)
        assert (model.step(one, seen, rng) == model.act(other, twin)).all()
    assert (one.counts == other.counts).all()


@pytest.mark.parametrize("seed", range(10))
def test_free_energy_bounds_the_surprise_by_the_distance_from_the_exact_posterior(seed):
    random = np.random.default_rng(seed)
    model = Model(**arrays(seed), D=[random.dirichlet(np.ones(n)) for n in (5, 3, 2)])
    beliefs, seen = model.beliefs(), random.integers(OUTCOMES)
    likelihoods = [a[o] for a, o in zip(model.A, seen, strict=True)]
    joint = np.einsum("i,j,k,ijk,ji,k->ijk", *model.D, *likelihoods)
    free_energy = model.infer(beliefs, seen)
    q = np.einsum("i,j,k->ijk", *model.posterior(beliefs))
    assert free_energy > -np.log(joint.sum())
    distance = (q * np.log(q * joint.sum() / joint)).sum()
    assert free_energy == pytest.approx(distance - np.log(joint.sum()), abs=1e-10)


def test_impossible_observations_and_unreachable_states_leave_beliefs_normalised():
    model = Model(A=[np.eye(4, 3)] * 2, B=[np.eye(3)[..., None]], D=[[1, 0, 0]])
    beliefs = model.beliefs()
    for seen in [(3, 3), (1, 2), (2, 2), (0, 3), (-1, -1)] * 20:
        assert np.isfinite(model.infer(beliefs, seen))
        model.act(beliefs, Rng(0))
        assert beliefs.states.sum() == pytest.approx(1, abs=1e-12)
        assert np.isfinite(model.plan(beliefs).expected_free_energy).all()


@pytest.mark.parametrize("forgetting", [0, 0.05])
def test_a_long_run_keeps_beliefs_normalised_and_structural_zeros_zero(forgetting):
    model = Model(**arrays(zeros=0.4), use_param_info_gain=True, forgetting=forgetting)
    beliefs = history(model, 4, 5000)
    for q in model.posterior(beliefs):
        np.testing.assert_allclose(q.sum(-1), 1, atol=1e-12)
    learned = itertools.chain(*model.counts(beliefs))
    for counts, prior in zip(learned, model.pA + model.pB, strict=True):
        assert ((counts == 0) == (prior == 0)).all()
        assert (counts > prior + 1).any()
        assert (counts - prior).sum(1).max() <= (1 / forgetting if forgetting else 5000) + 1e-9


def test_a_missing_observation_teaches_nothing_and_leaves_the_prediction():
    model = Model(**arrays(), forgetting=0.5)
    beliefs = model.beliefs()
    beliefs.action[:] = 2, 1, 0
    model.infer(beliefs, [-1, -1, -1])
    np.testing.assert_allclose(model.posterior(beliefs)[0], model.B[0][..., 2] @ model.D[0])
    assert all((a == b).all() for a, b in zip(model.counts(beliefs)[0], model.pA, strict=True))


@pytest.mark.parametrize("beam", [1, 4, 36])
def test_a_beam_keeps_the_best_continuations_of_each_first_action(beam):
    def plan(depth, beam=None):
        model = Model(**arrays(), policy_len=depth, beam=beam, use_param_info_gain=True)
        return model.plan(history(Model(**arrays()), 1, 5))

    two, every, some = plan(2), plan(3), plan(3, beam)
    best = two.expected_free_energy.reshape(6, 6).argsort()[:, :beam] + 6 * np.arange(6)[:, None]
    numbers = np.ravel_multi_index(some.policies.reshape(-1, 9).T, (3, 2, 1) * 3)
    assert sorted(numbers) == sorted((6 * best[..., None] + np.arange(6)).ravel())
    np.testing.assert_allclose(some.expected_free_energy[0], every.expected_free_energy[0, numbers])


def test_a_beam_reaches_depths_that_have_too_many_policies():
    model = Model(**arrays(), policy_len=12, beam=3)
    assert model.plan(model.beliefs()).policies.shape == (6 * 3 * 6, 12, 3)


def test_actions_are_drawn_as_the_plan_says():
    model = Model(**arrays(), policy_len=2, gamma=20, E=np.arange(1, 7) / 21)
    actions = model.act(model.beliefs(20_000), streams(20_000))
    plan = model.plan(model.beliefs())
    shares = np.bincount(actions @ [2, 1, 1]) / len(actions)
    np.testing.assert_allclose(shares, plan.by_action().probability, atol=0.012)
    likeliest = plan.policies[plan.probability.argmax(), 0]
    assert (model.act(model.beliefs(), None) == likeliest).all()
    assert (model.act(model.beliefs(20), streams(20), alpha=1e6) == likeliest).all()


def test_each_agent_may_have_settings_of_its_own():
    own = {"gamma": [1, 7], "zeta": [2, 0.5], "lr_pB": [0, 3], "E": [[1 / 6] * 6, [0.2] * 5 + [0]]}
    wishes = [arrays(seed)["C"] for seed in (1, 2)]
    shared, own["C"] = Model(**arrays()), [np.stack(c) for c in zip(*wishes, strict=True)]
    both, rngs = shared.beliefs(2), streams(2)
    for _ in range(4):
        shared.step(both, [1, 2, 0], rngs, **own)
    for row in range(2):
        model = Model(**arrays() | {n: own[n][row] for n in own if n != "C"} | {"C": wishes[row]})
        alone, rng = model.beliefs(), Rng(row)
        for _ in range(4):
            model.step(alone, [1, 2, 0], rng)
        assert (alone.counts == both.counts[row]).all()
        assert (model.plan(alone).probability == shared.plan(both, **own).probability[row]).all()


def test_the_series_are_as_close_as_they_say():
    for x in np.geomspace(1e-16, 1e30, 500).tolist():
        assert series.ln(x) == pytest.approx(math.log(x), abs=1e-13)
        gap = math.log(x + series.SHIFT) - scipy.special.digamma(x + 1)
        assert series.digamma_gap(x) == pytest.approx(gap, abs=1e-11)
    for x in np.linspace(-299, 0, 500).tolist():
        assert series.decay(x) == pytest.approx(math.exp(x), rel=1e-13, abs=0)


EVEN = np.full((2, 2, 3), 0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": [np.full((2, 3), 0.5)]}, r"axis 1 of A\[0\] .* factor 0.* \(outcomes, 2\), not"),
        ({"A": [EVEN]}, r"A\[0\] has shape \(2, 2, 3\), but needs 2 axes"),
        ({"A": np.eye(2)}, "A must be a list with an entry for each modality"),
        ({"A": [[[1, 0.5], [0, 0.4]]]}, r"along axis 0, but A\[0\]\[:, 1\] sums to 0.9"),
        ({"A": [[[1, np.nan], [0, 1]]]}, r"A\[0\]\[0, 1\] is nan"),
        ({"A": [[[1, 1], [0]]]}, "rectangular"),
        ({"B": [np.eye(2)]}, r"B\[0\] has shape \(2, 2\), but needs 3 axes"),
        ({"C": [[0, 0, 0]]}, r"axis 0 of C\[0\] .* \(2\), not \(3,\)"),
        ({"D": [[1, 0], [1, 0]]}, "D has 2 entries, but needs 1"),
        ({"E": [0.5, 0.5]}, r"axis 0 of E .* \(3\)"),
        ({"pA": [np.ones((2, 2))]}, r"A\[0\]\[:, 0\] is not in proportion"),
        ({"pB": [0 * EVEN]}, r"pB\[0\]\[:, 0, 0\] has no counts"),
        ({"A_dependencies": [[1]]}, r"A_dependencies\[0\] is \[1\]"),
        ({"policy_len": 20}, "3 actions to depth 20 make 3,486,784,401 policies"),
        ({"gamma": -1}, "gamma is -1"),
        ({"use_param_info_gain": True}, "give pA or pB"),
    ],
)
def test_a_malformed_model_is_refused(change, message):
    with pytest.raises(UsageError, match=message):
        Model(**{"A": [np.eye(2)], "B": [EVEN]} | change)


@pytest.mark.parametrize(
    ("seen", "own", "message"),
    [
        ([[0, 0, 0], [0, 4, 0]], {}, "modality 1 in row 1 is 4, .* 0 to 3"),
        ([0, 0.5, 0], {}, "modality 1 in row 0 is 0.5"),
        ([0, 0], {}, r"with shape \(2, 3\)"),
        (0, {}, r"with shape \(2, 3\)"),
        ([0, 0, 0], {"gama": 1}, "gamma"),
        ([0, 0, 0], {"gamma": 2, "forgetting": [0.5, 2]}, r"forgetting\[1\] is 2.0, .* 0 to 1"),
        ([0, 0, 0], {"C": [[-1] * 3, [0] * 4, [0, np.nan]]}, r"C\[2\]\[1\] is nan"),
        ([0, 0, 0], {"gamma": [1, 2, 3]}, r"gamma has shape \(3,\), not \(2,\)"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(seen, own, message):
    model = Model(**arrays())
    beliefs = model.beliefs(2)
    with pytest.raises(UsageError, match=message):
        model.step(beliefs, seen, streams(2), **own)
    assert (beliefs.counts == model.beliefs(2).counts).all()


def test_beliefs_of_another_model_are_refused():
    with pytest.raises(UsageError, match=r"beliefs.states has shape \(2,\)"):
        Model(**arrays()).infer(Model([np.eye(2)], [EVEN]).beliefs(), [0, 0, 0])
