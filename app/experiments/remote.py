"""A sweep's jobs as Dask tasks. Files go out with the job, and the trace comes back with it.

Each task hands its job to a worker process of our own. So a worker's threads each get a core, a
model that crashes takes no Dask worker with it, and a job can be stopped, which a task cannot.
"""

import contextlib
import dataclasses
import posixpath
import secrets
import tempfile
import threading
import time
import warnings
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any

import distributed
import msgspec

from ...traces.errors import TickworkError
from ...traces.writer import Writer
from ..cluster import Cluster, ClusterLost, Shipment, scratch
from ..provenance import code_root
from .job import Job, Result
from .plan import Plan
from .worker import Worker

SPARE = ".spare"
POLL_SECONDS = 0.25
JOBS_PER_THREAD = 2  # so that the next one is there when a thread comes free


@dataclasses.dataclass
class _Errand:
    job: Job
    sweep: str
    trace: bytes | None  # as far as it has come
    spare: bytes | None  # a try that stopped for want of a file, after it had bought replies
    keep: bool  # whether a finished trace is wanted back
    once: bool  # whether it spends a budget, so that Dask must not start it again unasked


class Remote:
    remote = True

    def __init__(self, cluster: Cluster, plan: Plan, keep_traces: bool) -> None:
        self._cluster, self._client, self._keep = cluster, cluster.client, keep_traces
        self._folder, self._root = plan.loader.folder, code_root(plan.loader)
        self._home = plan.design.code.model_folder
        self._sweep = f"tickwork-{secrets.token_hex(8)}"
        self._shipment, self._absent = Shipment(), list[str]()
        self._offered: set[str] = set()
        self._ship([*plan.design.code.model_files, *plan.ship])
        self._room, self._room_due = 0, 0.0
        self._tasks: set[Any] = set()

    def room(self) -> int:
        if time.monotonic() > self._room_due:
            self._room = JOBS_PER_THREAD * sum(self._cluster.workers().values())
            self._room_due = time.monotonic() + 1
        return self._room

    def submit(self, job: Job) -> Future[Result]:
        path, answer = Path(job.trace), Future[Result]()
        if path.exists():
            with contextlib.suppress(TickworkError):  # the worker will say what is wrong with it
                Writer.reopen(path).close()  # a killed run leaves part of its trace in a log
        spare = path.with_suffix(SPARE)
        errand = _Errand(
            msgspec.structs.replace(job, folder=self._home, absent=list(self._absent)),
            self._sweep,
            path.read_bytes() if path.exists() else None,
            spare.read_bytes() if spare.exists() else None,
            self._keep,
            once=any(".budget_" in key for key in job.endpoints),
        )
        task = self._submit(_perform, errand, self._shipped)
        self._tasks.add(task)
        task.add_done_callback(lambda task: self._receive(task, path, answer))
        return answer

    def provide(self, names: list[str]) -> list[str]:
        """Ship the data files that a job asked for. Returns those that may not be shipped."""
        files = {name: (self._folder / name).resolve() for name in names}
        self._absent += [name for name, file in files.items() if not file.is_file()]
        present = [n for n, file in files.items() if file.is_file() and n not in self._offered]
        outside = [
            name
            for name in present
            if Path(name).is_absolute() or not files[name].is_relative_to(self._root)
        ]
        if fresh := [name for name in present if name not in outside]:
            self._ship(fresh)
        return outside

    def stop(self) -> None:
        if self._client.status == "running":
            distributed.Event(self._sweep, self._client).set()

    def close(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.cancel(list(self._tasks))
                self._client.run(_retire, self._sweep, on_error="ignore")
                distributed.Event(self._sweep, self._client).clear()

    def _ship(self, names: list[str]) -> None:
        """From the current folder down, so that a trace finds its model when it comes home."""
        self._offered.update(names)
        paths = (posixpath.normpath(f"{self._home}/{name}") for name in names)
        self._shipment = self._shipment.adding(self._root, paths)
        # As a task and not by `scatter`, so that the scheduler can make it again after a loss.
        self._shipped = self._submit(_arrive, self._shipment)

    def _submit(self, *call: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, key=f"{self._sweep}-{secrets.token_hex(8)}")

    def _receive(self, task: Any, path: Path, answer: Future[Result]) -> None:
        try:
            answer.set_result(self._result(task, path))
        except CancelledError:
            answer.set_exception(ClusterLost(f"{self._cluster.address} dropped a run"))
        except Exception as error:  # noqa: BLE001 - the sweep's own thread raises it
            answer.set_exception(error)
        finally:
            self._tasks.discard(task)
            task.release()

    def _result(self, task: Any, path: Path) -> Result:
        try:
            result, trace = task.result()
        except distributed.KilledWorker:
            return Result("crashed", "each Dask worker that took it died", lost=True)
        if trace is not None:
            draft = path.with_suffix(".part")
            draft.write_bytes(trace)
            draft.replace(path.with_suffix(SPARE) if result.wanted else path)
            if result.wanted:
                path.unlink(missing_ok=True)
        if result.finished:
            path.with_suffix(SPARE).unlink(missing_ok=True)
        return result  # type: ignore[no-any-return]


# From here on, in a Dask worker.

_idle: dict[str, list[Worker]] = {}


def _arrive(shipment: Shipment) -> Shipment:
    return shipment


def _perform(errand: _Errand, shipment: Shipment) -> tuple[Result, bytes | None]:
    node = distributed.get_worker()
    key = node.get_current_task()
    if errand.once:
        begun = distributed.Event(f"{key}-begun")
        if begun.is_set():
            return Result("interrupted", "its Dask worker died", lost=True), None
        begun.set()
    for sweep, workers in list(_idle.items()):  # those of a sweep that was killed have timed out
        if sweep != errand.sweep and workers and all(worker.ended for worker in list(workers)):
            _retire(sweep)
    try:
        worker = _idle.get(errand.sweep, []).pop()
    except IndexError:
        worker = Worker()
    over, stop = threading.Event(), distributed.Event(errand.sweep, distributed.get_client())

    def watch() -> None:
        while not over.wait(POLL_SECONDS):
            task = node.state.tasks.get(key)
            if task is None or task.state == "cancelled":  # the sweep has gone
                worker.stop(at_once=True)
            elif stop.is_set():
                worker.stop()

    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        path, root = Path(folder, "run.trace"), shipment.unpack()
        (home := root / errand.job.folder).mkdir(parents=True, exist_ok=True)
        if errand.trace:
            path.write_bytes(errand.trace)
        if errand.spare:
            errand.job.reuse = str(path.with_suffix(SPARE))
            Path(errand.job.reuse).write_bytes(errand.spare)
        fence = errand.job.fence and str(scratch() / shipment.name)
        threading.Thread(target=watch, daemon=True).start()
        try:
            result = worker.perform(
                msgspec.structs.replace(
                    errand.job, trace=str(path), folder=str(home), fence=fence, cwd=str(root)
                )
            )
        finally:
            over.set()
            _idle.setdefault(errand.sweep, []).append(worker)
        if result.refusal:
            result.refusal = f"on {node.address}, {result.refusal}"
        useless = not result.usage if result.wanted else result.finished and not errand.keep
        if useless or not path.exists():
            return result, None
        if result.status in ("crashed", "timeout"):  # part of its trace is in a log
            Writer.reopen(path).close()
        return result, path.read_bytes()


def _retire(sweep: str) -> None:
    for worker in _idle.pop(sweep, []):
        worker.close()
