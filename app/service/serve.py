"""`serve` and `view`."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...runtime.oracle_config import is_endpoint_key
from ...runtime.scenario import MAX_TICKS, whole_number
from ...traces.encoding import pack
from ...traces.errors import TickworkError, UsageError
from ...traces.reader import Trace
from ..calls import deferred_interrupt
from ..config import Config, Loaded, Overrides, PathLike, load, parse_overrides
from ..extras import need
from ..live import Run
from ..provenance import code_root
from ..summary import Summary
from ..viewer.frames import frame_of
from . import siblings
from .branches import Branches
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
    code: PathLike | None = None,
    ready: Ready = print,
    stop: threading.Event | None = None,
) -> Summary:
    """Run a colony until Ctrl-C, `stop` or tick `ticks`. If `out` exists, go on with it.

    `rate` is in ticks a second, and None is flat out.
    """
    _need_extra()
    from . import health, steering, web

    if rate is not None and not 0 < rate <= MAX_RATE:
        raise UsageError(f"the rate must be above 0 and at most {MAX_RATE:,} ticks a second")
    if ticks is not None:
        whole_number("ticks", ticks, 0, MAX_TICKS)
    with (
        deferred_interrupt(stop) as interrupt,
        contextlib.closing(web.Address(host, port)) as address,
    ):
        run = _open(config, Path(out), seed, set, code)
        with run:
            run.aim_at(None)
            driver, stream = Driver(run, rate, paused), Stream(frame_of)
            driver.watchers.append(stream.publish)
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
        timeline.show(0)  # a trace whose code is not here is refused now, and not in the page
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


def _open(
    config: Config | None, out: Path, seed: int | None, overrides: Overrides, code: PathLike | None
) -> Run:
    if not out.exists():
        return Run.begin(
            load("colony" if config is None else config, seed, None, overrides, code), out
        )
    path = siblings.current(out)
    loaded = load(path if config is None else config, seed, None, overrides, code)
    with Trace(path) as trace:
        if differing := differences(trace.provenance.config, loaded):
            raise UsageError(f"the config disagrees with {path} in {', '.join(differing[:8])}")
    endpoints = {
        key: value for key, value in parse_overrides(overrides).items() if is_endpoint_key(key)
    }
    run = Run.reopen(path, loader=loaded.scenario.loader, settings=endpoints)
    if config is not None:  # the user has named it, so its endpoints can be trusted
        run.site.endpoints = loaded.scenario.endpoints
    return run


def differences(recorded: dict[str, Any], loaded: Loaded) -> list[str]:
    """The keys that differ and could reach an outcome."""
    was, now = dict(_flat(recorded)), dict(_flat(loaded.scenario.resolved()))
    keys = [key for key in was | now if key != "ticks" and not is_endpoint_key(key)]
    return [key for key in keys if was.get(key) != now.get(key)]


def _flat(table: Any, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for key, value in table.items():
        if not prefix and key == "agents":
            value = dict(enumerate(value))
        if isinstance(value, dict) and (not prefix or prefix in ("agents.", "oracles.")):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", pack(value)


@contextlib.contextmanager
def _watching(health: "Health") -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.25):
            try:
                health.look()
            except (OSError, TickworkError) as error:
                log.warning("The trace could not be measured", extra={"error": str(error)})
                over.wait(60)

    thread = threading.Thread(target=watch, name="health", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
