"""Running one colony with its heavy cohorts on Dask workers."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from ..runtime.loader import Loader
from ..runtime.scenario import Scenario, whole_number
from ..runtime.shards import Host
from ..runtime.spread import spread
from ..traces.errors import UsageError
from .cluster import Cluster, ClusterLost, Shipment, connect, packages_of
from .live import Run
from .local_cluster import LocalCluster
from .summary import Summary

log = logging.getLogger("tickwork")

MAX_WORKERS = 4096
MAX_LOSSES = 3  # in a row, with no tick gained


class WorkerLost(BaseException):
    """Not an Exception, so that it passes through model code that fetched a member's state."""


@contextlib.contextmanager
def workers_for(scenario: Scenario, workers: int | None, address: str | None) -> Iterator[Cluster]:
    """The cluster at `address`, or else that many workers on this machine."""
    if address is not None and workers is not None:
        raise UsageError(
            "give --workers for this machine or --cluster for an existing one, not both"
        )
    if not any(
        entry.cohort and getattr(entry.kind, "spreads", False) for entry in scenario.entries
    ):
        raise UsageError(
            "workers have nothing to do: no cohort of this model declares `spreads = True`"
        )
    with contextlib.ExitStack() as stack:
        if address is None:
            address = stack.enter_context(
                LocalCluster(whole_number("workers", workers, 1, MAX_WORKERS))
            ).address
        yield stack.enter_context(connect(address, packages_of(scenario)))


def drive_spread(cluster: Cluster, live: Run, drive: Callable[[Run], Summary]) -> Summary:
    """If a worker is lost, rebuild the colony from its last snapshot and deal it out again."""
    losses, reached = 0, -1
    while True:
        try:
            with contextlib.closing(_Hosts(cluster, live.loader)) as hosts:
                spread(live.colony, len(hosts.actors), hosts.exchange)
                return drive(live)
        except WorkerLost as lost:
            with contextlib.suppress(WorkerLost):
                live.close()
            losses, reached = (losses + 1 if live.tick <= reached else 1), live.tick
            if losses > MAX_LOSSES:
                raise ClusterLost(
                    f"workers keep being lost after tick {reached}; resume {live.path} to go on"
                ) from None
            log.warning(
                "Worker %s was lost after tick %d; rebuilding from the last snapshot", lost, reached
            )
        except BaseException:
            live.close()
            raise
        live = live.again()


class _Remote(Host):
    def __init__(self, shipment: Shipment) -> None:
        super().__init__(Loader(shipment.unpack()))


class _Hosts:
    """One Dask actor on each worker. Calls go straight to it, and not through the scheduler."""

    def __init__(self, cluster: Cluster, loader: Loader) -> None:
        self._cluster, self._addresses = cluster, list(cluster.workers())
        shipment = Shipment().adding(loader.folder, loader.files)
        self._futures = [
            cluster.client.submit(_Remote, shipment, actor=True, workers=[address], pure=False)
            for address in self._addresses
        ]
        self.actors = [self._wait(number, future) for number, future in enumerate(self._futures)]

    def exchange(self, orders: dict[int, bytes]) -> dict[int, bytes]:
        calls = {}
        for number, order in orders.items():
            try:
                with self._cluster.client.as_current():
                    calls[number] = self.actors[number].obey(order)
            except (RuntimeError, ValueError) as error:  # how Dask says that an actor is gone
                raise WorkerLost(self._addresses[number]) from error
        return {number: self._wait(number, call) for number, call in calls.items()}

    def close(self) -> None:
        for future in self._futures:
            future.release()

    def _wait(self, number: int, call: Any) -> Any:
        address = self._addresses[number]
        while True:
            try:
                return call.result(timeout=1)
            except TimeoutError:
                if address in self._cluster.workers():
                    continue
            except (OSError, CancelledError):
                pass
            raise WorkerLost(address)
