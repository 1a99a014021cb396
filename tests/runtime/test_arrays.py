"""Sorting and searching give NumPy's plain answers, whether or not Numba has been loaded."""

import numpy as np
import pytest

from tickwork.runtime.arrays import locate
from tickwork.runtime.jit import Kernel
from tickwork.runtime.sorting import stable_order


@pytest.fixture(autouse=True, params=["numpy", "compiled"])
def path(request, monkeypatch):
    monkeypatch.setattr(Kernel, "in_use", request.param == "compiled")


@pytest.mark.parametrize("size", [0, 1, 50, 3000])
@pytest.mark.parametrize("spread", [4, 2000, 1 << 58, 1 << 64])
@pytest.mark.parametrize("repeats", [1, 3])
def test_the_quick_sort_of_ranks_is_the_stable_one_even_when_high_bits_tie(size, spread, repeats):
    words = np.tile(np.random.default_rng(size).integers(0, spread, size, np.uint64), repeats)
    assert stable_order(words).tolist() == words.argsort(kind="stable").tolist()


@pytest.mark.parametrize("span", [200, 300, 5000, 1 << 40])
@pytest.mark.parametrize("count", [0, 3, 500])
def test_ids_are_found_however_they_are_spread(span, count):
    rng = np.random.default_rng(span)
    ids = 7 + np.sort(rng.choice(span, 200, replace=False))
    wanted = rng.choice(ids, count) + rng.choice([0, 0, 1, -span, span], count)
    rows = {id: row for row, id in enumerate(ids.tolist())}
    expected = [(at, rows[id]) for at, id in enumerate(wanted.tolist()) if id in rows]
    assert list(zip(*locate(ids, wanted), strict=True)) == expected
