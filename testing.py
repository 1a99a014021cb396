"""For a model's own tests, under pytest or any other runner."""

from .app.checks.findings import Checked, Leak
from .app.checks.lockstep import check
from .app.config import Config, Overrides


def assert_deterministic(
    config: Config,
    *,
    seeds: int | None = None,
    ticks: int | None = None,
    processes: int = 4,
    set: Overrides = (),
) -> Checked:
    """Run `tickwork check`, and fail the test with its report if it finds a leak.

    Effects run once, in this process, so the test's mocks apply to them.
    """
    __tracebackhide__ = True
    try:
        return check(config, seeds=seeds, ticks=ticks, processes=processes, set=set)
    except Leak as leak:
        raise AssertionError(str(leak)) from None
