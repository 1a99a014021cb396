"""The same calls for async code: `await tickwork.aio.run(...)`.

The colony ticks in a worker thread, and its effects run on the caller's loop, so they can use the
caller's clients. Cancelling a call stops it at a tick boundary.
"""

import functools
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

import anyio
from anyio.from_thread import BlockingPortal

from .app import calls, compaction
from .app import export as exports
from .app.checks import lockstep
from .app.experiments import reproduction, sweeps
from .app.timeline import compare, travel
from .app.timeline import fork as forks
from .app.viewer import film as films

P = ParamSpec("P")
R = TypeVar("R")


class _Cancelled(BaseException):
    pass


def _awaitable(call: Callable[P, R]) -> Callable[P, Awaitable[R]]:
    takes = inspect.signature(call).parameters

    @functools.wraps(call)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        cancelled, finished = threading.Event(), anyio.Event()
        outcome: list[Any] = []
        report: Any = kwargs.get("progress")

        def progress(tick: int, target: int) -> None:
            if cancelled.is_set():
                raise _Cancelled
            if report:
                report(tick, target)

        def work(portal: BlockingPortal) -> None:
            try:
                outcome[:] = call(*args, **kwargs), None
            except BaseException as error:  # noqa: BLE001
                outcome[:] = None, error
            portal.call(finished.set)

        async def serve() -> None:  # in a task of its own, which the caller's cancellation misses
            with anyio.CancelScope(shield=True):
                async with BlockingPortal() as portal:
                    extra = {"progress": progress, "portal": portal}
                    kwargs.update({name: value for name, value in extra.items() if name in takes})
                    await anyio.to_thread.run_sync(work, portal)

        async with anyio.create_task_group() as group:
            group.start_soon(serve)
            try:
                await finished.wait()
            finally:
                cancelled.set()
        result, error = outcome
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    return wrapper


run = _awaitable(calls.run)
resume = _awaitable(calls.resume)
replay = _awaitable(calls.replay)
verify = _awaitable(calls.verify)
info = _awaitable(calls.info)
compact = _awaitable(compaction.compact)
check = _awaitable(lockstep.check)
fork = _awaitable(forks.fork)
show = _awaitable(travel.show)
why = _awaitable(travel.why)
diff = _awaitable(compare.diff)
sweep = _awaitable(sweeps.sweep)
reproduce = _awaitable(reproduction.reproduce)
export = _awaitable(exports.export)
tables = _awaitable(exports.tables)
film = _awaitable(films.film)
