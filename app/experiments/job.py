"""One run of a sweep: what a worker is told, what it does, and what it answers."""

import contextlib
import re
import threading
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from blake3 import blake3

from ...runtime.loader import Loader
from ...runtime.outside import READ
from ...runtime.scenario import Scenario
from ...traces.errors import TickworkError, UsageError
from ...traces.reader import Trace
from ...traces.records import Admitted, Effect, Measures, TickRecord
from ...traces.store import Stream
from .. import cluster
from ..config import Loaded
from ..live import Run
from ..paths import without_paths

SERIES_POINTS = 60
CHECKPOINTS = 10
CHECKPOINT_DIGITS = 12
FINISHED = ("complete", "ended")

_UNREAD = re.compile(r"cannot read (.+?): No such file")
_measures = msgspec.msgpack.Decoder(Measures).decode


class Job(msgspec.Struct):
    config: dict[str, Any]
    schedule: dict[int, list[Admitted]]
    endpoints: dict[str, Any]
    trace: str
    folder: str
    fence: str | None
    model_files: dict[str, str]
    code: cluster.Fingerprint
    #: On another machine: the data files that are known to be missing at home too.
    absent: list[str] | None = None
    cwd: str | None = None
    reuse: str | None = None  # an earlier try, whose replies are paid for
    timeout: float | None = None  # in seconds


class Result(msgspec.Struct, omit_defaults=True):
    status: str  # a trace's, or "crashed", "timeout" or "pending"
    note: str = ""
    tick: int | None = None
    digest: str | None = None
    metrics: dict[str, int | float] = {}
    usage: dict[str, int] = {}
    series: dict[str, bytes] = {}  # each metric at `spaced` ticks, as little-endian doubles
    checkpoints: list[str] = []  # the start of the digest at `spaced` ticks
    data_files: dict[str, str] = {}
    wanted: list[str] = []  # data files that must be shipped before it can run
    refusal: str = ""  # why this worker can run no job of this sweep
    lost: bool = False  # with its worker, so that what it spent is unknown

    @property
    def finished(self) -> bool:
        return self.status in FINISHED


def spaced(last: int, steps: int) -> list[int]:
    return sorted({last * step // steps for step in range(steps + 1)})


def perform(job: Job, stop: threading.Event) -> Result:
    """Start the run, or go on with it, until it is over or `stop` is set."""
    loader = Loader(Path(job.folder), Path(job.fence) if job.fence else None)
    try:
        scenario = _load(job, loader)
    except UsageError as error:
        return Result("pending", refusal=str(error))
    path, wanted, failure = Path(job.trace), [], ""
    try:
        if not (path.exists() and recorded(job).finished):
            with _open(job, scenario) as run:
                while not (wanted := _wanted(job, run.record)) and not (
                    run.tick >= scenario.ticks or run.stopped or stop.is_set()
                ):
                    run.step()
    except (Exception, SystemExit) as error:  # noqa: BLE001 - it is this row's, and not the sweep's
        failure = str(error) if isinstance(error, TickworkError) else repr(error)
        wanted = _unshipped(job, [failure])
    result = recorded(job)
    if failure and result.status != "paused":
        result.status, result.note = "failed", without_paths(failure, loader.folder)
    result.wanted = wanted
    return result


def recorded(job: Job) -> Result:
    """What the job's trace holds so far."""
    if not Path(job.trace).exists():
        return Result("pending")
    try:
        with Trace(job.trace) as trace:
            head = trace.head
            result = Result(head.status, head.note, usage=head.usage)
            if head.tick >= 0:
                result.tick, result.digest = head.tick, head.digest.hex()
                result.metrics = head.metrics
            if result.finished:
                _survey(trace, job.config["ticks"], result)
            return result
    except TickworkError as error:
        return Result("failed", f"{error}; delete it to run it afresh", lost=True)


def usage_of(path: Path) -> dict[str, int]:
    """What a run has bought so far. A trace that cannot be read will not run, so it buys none."""
    with contextlib.suppress(TickworkError), Trace(path) as trace:
        return trace.head.usage
    return {}


def checkpoint(trace: Trace, tick: int) -> str:
    return trace.digests(tick).chain.hex()[:CHECKPOINT_DIGITS]


def data_hash(data: bytes) -> str:
    return blake3(data).hexdigest()


def _load(job: Job, loader: Loader) -> Scenario:
    if differing := cluster.differences(job.code, cluster.fingerprint(job.code)):
        raise UsageError(f"it has other code for {', '.join(differing)}")
    scenario = Scenario(job.config, loader)
    scenario.planned = job.schedule
    for file, hashed in loader.files.items():
        if job.model_files.get(file, hashed) != hashed:
            raise UsageError(f"{file} was edited after the sweep began")
    for key, value in job.endpoints.items():
        scenario.endpoints.set(key, value)
    return scenario


def _open(job: Job, scenario: Scenario) -> Run:
    if Path(job.trace).exists():
        return Run.reopen(job.trace, loader=scenario.loader, settings=job.endpoints)
    return Run.begin(Loaded("", scenario), job.trace, reuse=job.reuse)


def _reads(record: TickRecord) -> list[Effect]:
    return [effect for effect in record.inputs().effects if effect.name == READ]


def _wanted(job: Job, record: TickRecord) -> list[str]:
    """A model may catch a failed read, and must not go on without a file that it has at home."""
    if job.absent is None or len(record.packed_inputs) <= 1:
        return []
    return _unshipped(job, [effect.error for effect in _reads(record) if effect.error])


def _unshipped(job: Job, errors: list[str]) -> list[str]:
    if job.absent is None:
        return []
    return [name for error in errors for name in _UNREAD.findall(error) if name not in job.absent]


def _survey(trace: Trace, target: int, result: Result) -> None:
    """A run that the world ended keeps its last values, so that no mean is of survivors alone."""
    last, ticks = trace.head.tick, spaced(target, SERIES_POINTS)
    series = {name: np.full(len(ticks), np.nan, "<f8") for name in result.metrics}
    latest: dict[str, int | float] = {}
    files, tick = {}, 0
    for place, until in enumerate(ticks):
        while tick <= min(until, last):
            latest.update(_measures(trace.section(Stream.MEASURES, tick)).metrics)
            if len(trace.section(Stream.INPUTS, tick)) > 1:
                for effect in _reads(trace.record(tick)):
                    if effect.error is None:
                        files[effect.request["path"]] = data_hash(effect.result)
            tick += 1
        for name, value in latest.items():
            series[name][place] = value
    result.series = {name: values.tobytes() for name, values in series.items()}
    result.checkpoints = [checkpoint(trace, at) for at in spaced(last, CHECKPOINTS)]
    result.data_files = files
