"""A Dask scheduler and workers on this machine, listening on 127.0.0.1 and serving no HTTP.

Dask's `LocalCluster` opens an HTTP server on every node even with the dashboard off, and its
workers outlive a parent that is killed.
"""

import asyncio
import logging
import sys
from collections.abc import Mapping
from typing import Any, Self

from ..traces.errors import TickworkError
from .extras import need
from .processes import Helper, serve_parent

HOST = "127.0.0.1"


class LocalCluster:
    """Use it in a `with` block, and hand `address` to `cluster.connect`."""

    def __init__(self, workers: int) -> None:
        need("distributed", "cluster", "a local cluster")
        self.scheduler = Helper(__name__)
        self.workers: list[Helper] = []
        try:
            self.address = _address_of(self.scheduler)
            self.add_workers(workers)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def add_workers(self, count: int, env: Mapping[str, str] = {}) -> list[Helper]:
        """Start workers of one thread each, and wait until they have joined."""
        added = [Helper(__name__, self.address, env=env) for _ in range(count)]
        self.workers += added
        for worker in added:
            _address_of(worker)
        return added

    def close(self) -> None:
        for helper in (*self.workers, self.scheduler):
            helper.close()


def _address_of(node: Helper) -> str:
    if (address := node.receive()) is None:
        raise TickworkError("a process of the local cluster failed to start")
    return address.decode()


async def _serve(scheduler: str | None) -> None:
    send = serve_parent(lambda message: None)
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    base: Any = distributed.Worker if scheduler else distributed.Scheduler
    quiet = type(base.__name__, (base,), {"start_http_server": lambda *args, **kwargs: None})
    options = {"host": HOST, "port": 0, "protocol": "tcp", "dashboard": False}
    node = (
        quiet(scheduler, nthreads=1, memory_limit=0, **options) if scheduler else quiet(**options)
    )
    async with node:
        send(node.address.encode())
        await node.finished()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1] if sys.argv[1:] else None))
