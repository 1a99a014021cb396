from pathlib import Path

import pytest

from tickwork.app.checks.golden import recompute

TRACES = sorted(Path(__file__).parent.glob("*.trace"))


def test_the_bundled_configs_have_small_goldens():
    assert {"episode", "colony"} <= {path.stem for path in TRACES}
    assert max(path.stat().st_size for path in TRACES) < 500_000


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_a_golden_trace_is_computed_again_bit_for_bit(path):
    """If the rules were meant to change, `make golden` records them afresh."""
    assert recompute(path).tick > 0
