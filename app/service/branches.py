"""The traces that the API can read: branch 0 is the one served, and the rest are its forks."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...runtime.oracle_config import is_endpoint_key
from ...traces.errors import UsageError
from ..config import PathLike
from ..recompute import damage_located
from ..timeline.fork import fork
from ..timeline.travel import Timeline
from . import siblings
from .desk import Conflict

MAX_BRANCHES = 64
MAX_FORK_TICKS = 1_000_000


class _Stopping(BaseException):
    pass


class Branches:
    def __init__(self, served: Callable[[], Path], code: PathLike | None) -> None:
        """`served` gives branch 0's path, with all its ticks so far committed."""
        self._served, self.code = served, code
        self._forks: list[Path] = []
        self._open: dict[int, Timeline] = {}
        self._locks = [threading.Lock() for _ in range(MAX_BRANCHES)]
        self._forking = threading.Lock()
        self._closed = False

    def __len__(self) -> int:
        return 1 + len(self._forks)

    def path(self, branch: int) -> Path:
        if not 0 <= branch < len(self):
            raise UsageError(f"there is no branch {branch}")
        return self._forks[branch - 1] if branch else self._served()

    @contextlib.contextmanager
    def timeline(self, branch: int) -> Iterator[Timeline]:
        """A branch's timeline, up to date, for this thread alone."""
        path = self.path(branch)
        with self._locks[branch]:
            if branch in self._open and self._open[branch].trace.path != path:  # after a rewind
                self._open.pop(branch).close()
            if branch not in self._open:
                self._open[branch] = Timeline(path, code=self.code)
            self._open[branch].trace.refresh()
            with damage_located(self._open[branch].trace):
                yield self._open[branch]

    def fork(self, branch: int, at: int, settings: dict[str, Any], ticks: int | None) -> int:
        """Run a fork up to tick `ticks`, or as far as its parent has come. Returns its number."""
        with self.timeline(branch) as timeline:
            parent, last = timeline.trace.path, timeline.trace.head.tick
        until = min(max(last, at + 1), at + MAX_FORK_TICKS) if ticks is None else ticks
        if until > at + MAX_FORK_TICKS:
            raise UsageError(
                f"a fork made here may run {MAX_FORK_TICKS:,} ticks; resume it for more"
            )
        if not self._forking.acquire(blocking=False):
            raise Conflict("another fork is being made")
        try:
            if len(self) >= MAX_BRANCHES:
                raise Conflict(f"there are {MAX_BRANCHES} branches already")
            out = siblings.fresh(parent, "fork")
            fork(
                parent,
                at=at,
                out=out,
                ticks=until,
                set=harmless(settings),
                code=self.code,
                progress=self._heed,
            )
            self._forks.append(out)
            return len(self._forks)
        except _Stopping:
            raise Conflict("the service is stopping") from None
        finally:
            self._forking.release()

    def close(self) -> None:
        self._closed = True
        for branch in list(self._open):
            with self._locks[branch]:
                self._open.pop(branch).close()

    def _heed(self, tick: int, target: int) -> None:
        if self._closed:
            raise _Stopping


def harmless(settings: dict[str, Any]) -> dict[str, Any]:
    """A request may change the model's settings, but not the run's endpoints or budgets."""
    for key in settings:
        if is_endpoint_key(key):
            raise UsageError(f"{key} can be set only from the command line")
    return settings
