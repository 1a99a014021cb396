import math

import mpmath
import numpy as np
import pytest

from tickwork.runtime import maths
from tickwork.runtime.jit import kernel

mpmath.mp.prec = 120
draw = np.random.default_rng(7)


def spread(low, high, n=400):
    return 10.0 ** draw.uniform(low, high, n)


def signed(values):
    return values * draw.choice([-1, 1], len(values))


ANGLES = np.concatenate(
    [
        signed(spread(-20, 7)),
        signed(spread(6, 308)),
        np.arange(1, 600_000, 2999) * (math.pi / 2),
        [6381956970095103 * 2.0**797, 1.7976931348623157e308],  # the first is the worst case
    ]
)
UNARY = {
    "exp": np.concatenate([draw.uniform(-708, 709.7, 400), signed(spread(-20, 1))]),
    "log": np.concatenate([spread(-323, 308), 1 + signed(spread(-15, -0.5))]),
    "sqrt": spread(-300, 300),
    "sin": ANGLES,
    "cos": ANGLES,
    "tanh": np.concatenate([signed(spread(-300, 3)), draw.uniform(-2, 2, 400)]),
    "digamma": np.concatenate(
        [spread(-300, 300), spread(-1, 2), 1.4616321449683622 + signed(spread(-16, -1))]
    ),
}
BASES = spread(-30, 30)
BINARY = {
    "pow": (
        np.concatenate([BASES, -spread(-2, 2)]),
        np.concatenate([draw.uniform(-700, 700, 400) / np.log(BASES), draw.integers(-90, 90, 400)]),
    ),
    "atan2": (
        signed(np.r_[spread(-100, 100), spread(0, 1)]),
        signed(np.r_[spread(-100, 100), spread(0, 1)]),
    ),
}
CASES = {name: (x,) for name, x in UNARY.items()} | BINARY


@pytest.mark.parametrize("name", CASES)
def test_within_1e_12_of_the_true_value_and_the_same_bits_in_python_and_compiled(name):
    ours, true = getattr(maths, name), getattr(mpmath, {"pow": "power"}.get(name, name))
    rows = list(zip(*[column.tolist() for column in CASES[name]], strict=True))
    plain = [ours(*row) for row in rows]
    for row, value in zip(rows, plain, strict=True):
        expected = true(*map(mpmath.mpf, row))
        assert abs(value - expected) <= 1e-12 * abs(expected), row
    assert ours(*CASES[name]).tobytes() == np.array(plain).tobytes()


EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -0.5, 800.0, -800.0, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("name", sorted(set(CASES) - {"digamma"}))
def test_edge_cases_follow_ieee(name):
    args = [grid.ravel() for grid in np.meshgrid(*[EDGES] * len(CASES[name]))]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*args)
    function = getattr(maths, name)
    for got in function(*args), np.array([function(*row) for row in zip(*args, strict=True)]):
        np.testing.assert_allclose(got, expected, rtol=1e-12)
        zero = expected == 0
        assert (np.signbit(got) == np.signbit(expected))[zero].all()


def test_small_whole_powers_are_exact():
    assert [maths.pow(3, 4), maths.pow(-2, 3), maths.pow(2, -2)] == [81.0, -8.0, 0.25]


def test_sums_keep_what_rounding_drops_whatever_the_memory_layout():
    assert maths.total([1e100, 1.0, -1e100]) == 1.0
    grid = signed(spread(-5, 5)).reshape(20, 20)
    assert maths.total(grid) == maths.total(np.asfortranarray(grid)) == math.fsum(grid.ravel())
    assert maths.dot(grid[0], grid[1]) == maths.dot(list(grid[0]), list(grid[1]))
    assert maths.dot(grid[0], grid[1]) == math.fsum(grid[0] * grid[1])
    with pytest.raises(ValueError, match="vectors"):
        maths.softmax(grid)


def test_softmax_survives_large_and_impossible_logits():
    assert maths.softmax([1000.0, 1000.0, -math.inf]).tolist() == [0.5, 0.5, 0.0]
    logits = draw.normal(0, 20, 9)
    weights = [mpmath.exp(x) for x in logits]
    np.testing.assert_allclose(
        maths.softmax(logits), [float(w / sum(weights)) for w in weights], rtol=1e-12
    )


def blend(x):
    weights = maths.softmax(x)
    return maths.dot(weights, x) + maths.sin(2) + maths.pow(maths.total(weights), 3) + maths.exp(1)


def test_a_kernel_calls_the_same_functions():
    x = draw.normal(0, 2, 7)
    assert kernel(blend)(x) == blend(x)
