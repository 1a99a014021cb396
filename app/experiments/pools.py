"""Where a sweep's jobs run, if not on a cluster."""

import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from .job import Job, Result, perform
from .worker import Worker


class Pool(Protocol):
    #: Whether a job's trace is out of reach until the job comes back.
    remote: bool

    def room(self) -> int:
        """How many jobs should be under way."""

    def submit(self, job: Job) -> Future[Result]: ...

    def stop(self) -> None:
        """Have the jobs under way come back at a tick boundary."""

    def close(self) -> None:
        """End whatever is left, at once."""


class Processes:
    remote = False

    def __init__(self, count: int) -> None:
        self._workers = [Worker() for _ in range(count)]
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count)

    def room(self) -> int:
        return len(self._workers)

    def submit(self, job: Job) -> Future[Result]:
        return self._threads.submit(self._perform, job)

    def stop(self) -> None:
        for worker in self._workers:
            worker.stop()

    def close(self) -> None:
        for worker in self._workers:
            worker.stop(at_once=True)
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def _perform(self, job: Job) -> Result:
        worker = self._idle.get()
        try:
            return worker.perform(job)
        finally:
            self._idle.put(worker)


class ThisProcess:
    """For classes that exist nowhere else, such as a notebook's."""

    remote = False

    def __init__(self) -> None:
        self._thread, self._stop = ThreadPoolExecutor(1), threading.Event()

    def room(self) -> int:
        return 1

    def submit(self, job: Job) -> Future[Result]:
        return self._thread.submit(perform, job, self._stop)

    def stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.stop()
        self._thread.shutdown(wait=False)
