"""A worker process, from both ends. It does one job at a time, on this machine or a cluster's."""

import contextlib
import logging
import os
import queue
import signal
import threading
from collections.abc import Iterator

import msgspec

from ...traces.encoding import pack
from ..processes import Helper, serve_parent
from .job import Job, Result, perform, recorded

ATTEMPTS = 2
IDLE_SECONDS = 5  # on a cluster, nothing else ends the worker of a sweep that was killed
GRACE_SECONDS = 10  # at most, for a run that is out of time to end its tick

_STOP = _BEGUN = b""
# There is a worker for each core already.
_ENV = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_decode = msgspec.msgpack.Decoder(Result).decode


class Worker:
    """If its process dies, another goes on from the trace. A second death marks the row."""

    def __init__(self) -> None:
        self._helper: Helper | None = None
        self._lock = threading.Lock()
        self._stopped = False

    @property
    def ended(self) -> bool:
        return self._helper is None or self._helper.process.poll() is not None

    def perform(self, job: Job) -> Result:
        for _ in range(ATTEMPTS):
            with self._lock:
                if self._stopped:
                    return recorded(job)
                helper = self._helper
                if helper is None or self.ended:
                    self.close()
                    helper = self._helper = Helper(__name__, env=_ENV)
                helper.send(pack(job))
            helper.receive()  # the clock starts once the process is up
            with _time_limit(helper, job.timeout) as expired:
                answer = helper.receive()
            if expired.is_set():
                helper.close()
                return _out_of_time(job, answer)
            if answer:
                return _decode(answer)
            status = helper.close()
        result = recorded(job)
        if not (result.finished or self._stopped):
            how = f"of {signal.strsignal(-status)}" if status < 0 else f"with exit status {status}"
            result.status, result.note = "crashed", f"its process died twice, last {how}"
        return result

    def stop(self, at_once: bool = False) -> None:
        """End the job at a tick boundary, or at once, and take no more."""
        with self._lock:
            self._stopped = True
            if self._helper and at_once:
                self._helper.kill()
            elif self._helper:
                self._helper.send(_STOP)

    def close(self) -> None:
        if self._helper:
            self._helper.close()


@contextlib.contextmanager
def _time_limit(helper: Helper, seconds: float | None) -> Iterator[threading.Event]:
    """A run that is only slow stops at a tick boundary, and loses nothing. A hung one is killed."""
    over, expired = threading.Event(), threading.Event()

    def watch() -> None:
        if seconds is not None and not over.wait(seconds):
            expired.set()
            helper.send(_STOP)
            if not over.wait(min(seconds, GRACE_SECONDS)):
                helper.kill()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield expired
    finally:
        over.set()
        thread.join()


def _out_of_time(job: Job, answer: bytes | None) -> Result:
    """It may have finished, failed or paused at the last moment."""
    result = _decode(answer) if answer else recorded(job)
    if result.status == "interrupted" or not (answer or result.finished):
        result.status, result.note = "timeout", f"it took more than {job.timeout:g} s"
    return result


def _serve() -> None:
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stop = threading.Event()
    send = serve_parent(lambda message: stop.set() if message == _STOP else jobs.put(message))
    logging.basicConfig(format="%(message)s")
    while True:
        try:
            job = msgspec.msgpack.decode(jobs.get(timeout=IDLE_SECONDS), type=Job)
        except queue.Empty:
            os._exit(0)
        send(_BEGUN)
        if job.cwd:
            os.chdir(job.cwd)
        send(pack(perform(job, stop)))


if __name__ == "__main__":
    _serve()
