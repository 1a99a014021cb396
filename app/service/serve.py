"""`serve` and `view`."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...runtime.scenario import MAX_TICKS, whole_number
from ...traces.errors import TickworkError, UsageError
from .. import inheriting, upgrading
from ..calls import deferred_interrupt
from ..config import Config, Overrides, PathLike, load
from ..extras import need
from ..live import Run
from ..provenance import code_root
from ..recompute import colony_in_reach
from ..summary import Summary
from ..viewer.frames import frame_of
from . import siblings
from .branches import Branches
from .budget import Budget, parse_size
from .driver import MAX_RATE, Driver
from .stream import Stream

if TYPE_CHECKING:
    from .health import Health

log = logging.getLogger("tickwork")

HOST, PORT = "127.0.0.1", 8750
RATE = 10.0
STALL_SECONDS = 60.0

#: Called once requests can be made, with the viewer's link, which holds the token.
Ready = Callable[[str], object]


def serve(
    config: Config | None = None,
    *,
    out: PathLike,
    seed: int | None = None,
    set: Overrides = (),
    ticks: int | None = None,
    rate: float | None = RATE,
    paused: bool = False,
    host: str = HOST,
    port: int = PORT,
    stall_seconds: float = STALL_SECONDS,
    upgrade: bool = False,
    inherit: PathLike | None = None,
    max_size: int | str | None = None,
    code: PathLike | None = None,
    ready: Ready = print,
    stop: threading.Event | None = None,
) -> Summary:
    """Run a colony until Ctrl-C, `stop` or tick `ticks`. If `out` exists, go on with it.

    `rate` is in ticks a second, and None is flat out. Changed code or settings need `upgrade`.
    `inherit` serves only a new colony. `max_size` is in bytes, or a text such as "20GB".
    """
    _need_extra()
    from . import health, steering, web

    if rate is not None and not 0 < rate <= MAX_RATE:
        raise UsageError(f"the rate must be above 0 and at most {MAX_RATE:,} ticks a second")
    if not stall_seconds > 0:
        raise UsageError(f"--stall must be above 0 seconds, not {stall_seconds}")
    if ticks is not None:
        whole_number("ticks", ticks, 0, MAX_TICKS)
    limit = None if max_size is None else parse_size(max_size)
    with (
        deferred_interrupt(stop) as interrupt,
        contextlib.closing(web.Address(host, port)) as address,
    ):
        if Path(out).exists():
            run = _go_on(config, siblings.current(Path(out)), seed, set, code, upgrade)
        else:
            siblings.refuse_orphans(Path(out))
            config = "colony" if config is None else config
            loaded = load(config, seed, None, set, code)
            run = Run.begin(loaded, out, legacy=inheriting.legacy(config, inherit))
        with run, contextlib.ExitStack() as stack:
            run.aim_at(None)
            driver, stream = Driver(run, rate, paused), Stream(frame_of)
            driver.watchers.append(stream.publish)
            if limit is not None:
                driver.watchers.append(stack.enter_context(contextlib.closing(Budget(limit))).look)
            watch = health.Health(driver, stall_seconds)
            branches = Branches(driver.committed_path, code or code_root(run.loader))
            with (
                web.serving(address, branches, [steering.routes(driver, watch, stream)]),
                _watching(watch),
            ):
                log.info(
                    "Serving", extra={"url": address.url, "trace": str(run.path), "tick": run.tick}
                )
                ready(address.link)
                try:
                    driver.loop(interrupt, ticks)
                finally:
                    stream.closing = True
                    stack.close()  # a reader would keep the trace from becoming one file
                    driver.stop()
    summary = driver.run.close()
    log.info("Stopped", extra={"tick": summary.tick, "digest": summary.digest})
    return summary


def view(
    trace: PathLike,
    *,
    host: str = HOST,
    port: int = 0,
    code: PathLike | None = None,
    ready: Ready = print,
    stop: threading.Event | None = None,
) -> None:
    """Serve the viewer for a trace until Ctrl-C or `stop`."""
    _need_extra()
    from . import web

    branches = Branches(lambda: Path(trace), code)
    with branches.timeline(0) as timeline:
        # A trace whose code is not here is refused now, and not in the page.
        colony_in_reach(timeline.trace, timeline.seeker.loader)
    with (
        deferred_interrupt(stop) as interrupt,
        contextlib.closing(web.Address(host, port)) as address,
        web.serving(address, branches),
    ):
        ready(address.link)
        while not interrupt.wait(0.2):
            pass


def _need_extra() -> None:
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        need(module, "service", "serving")


def _go_on(
    config: Config | None,
    path: Path,
    seed: int | None,
    overrides: Overrides,
    code: PathLike | None,
    upgrade: bool,
) -> Run:
    settle = upgrading.upgrade if upgrade else upgrading.unchanged
    scenario = settle(path, config, seed, overrides, code)
    run = Run.reopen(path, loader=scenario.loader, settings=scenario.endpoints.named())
    if config is not None:  # the user has named it, so its endpoints can be trusted
        run.site.endpoints = scenario.endpoints
    return run


@contextlib.contextmanager
def _watching(health: "Health") -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.25):
            try:
                health.look()
            except (OSError, sqlite3.Error, TickworkError) as error:
                log.warning("The trace could not be measured", extra={"error": str(error)})
                over.wait(60)

    thread = threading.Thread(target=watch, name="health", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
