"""A worker process, from both ends. It does one job at a time, on this machine or a cluster's."""

import logging
import os
import queue
import signal
import threading

import msgspec

from ...traces.encoding import pack
from ..processes import Helper, serve_parent
from .job import Job, Result, perform, recorded

ATTEMPTS = 2
IDLE_SECONDS = 5  # on a cluster, nothing else ends the worker of a sweep that was killed
MARK = "TICKWORK_WORKER"

_STOP = b""
# There is a worker for each core already.
_ENV = {MARK: "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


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
            if (answer := helper.receive()) is not None:
                return msgspec.msgpack.decode(answer, type=Result)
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
        if job.cwd:
            os.chdir(job.cwd)
        send(pack(perform(job, stop)))


if __name__ == "__main__":
    _serve()
