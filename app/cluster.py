"""A Dask cluster: reaching it, holding its workers to our code, and shipping a model to them."""

import atexit
import contextlib
import functools
import importlib.util
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
from blake3 import blake3

from ..runtime.loader import file_hash
from ..runtime.scenario import Scenario
from ..traces.encoding import pack
from ..traces.errors import TickworkError, UsageError
from .extras import need
from .provenance import source_hash

log = logging.getLogger("tickwork")

CONNECT_SECONDS = 10
WAIT_SECONDS = 60.0
MAX_SHIPMENT_BYTES = 1 << 30
OURS = "Tickwork"

#: The hash of each installed package that a run depends on, by name.
Fingerprint = dict[str, str]


class ClusterLost(TickworkError):
    """The scheduler has gone, or has had no workers for too long."""


def fingerprint(packages: Iterable[str]) -> Fingerprint:
    """Of the code in this process's environment."""
    return {name: _hash_of(name) for name in sorted({OURS, *packages})}


def packages_of(scenario: Scenario) -> list[str]:
    """The installed packages that define a scenario's kinds. They are checked, and not shipped."""
    own = {module.__name__ for module in scenario.loader.modules} | {"__main__"}
    tops = {
        kind.__module__.partition(".")[0]
        for kind in scenario.kinds
        if kind.__module__ not in own and ".py:" not in scenario.loader.reference(kind)
    }
    return sorted(tops - {__name__.partition(".")[0]})


def differences(ours: Fingerprint, theirs: Fingerprint) -> list[str]:
    return [name for name in ours if theirs.get(name) != ours[name]]


@functools.cache
def _hash_of(package: str) -> str:
    if package == OURS:  # app/ reaches no outcome, but both ends must speak alike
        return _hash_files([Path(__file__).resolve().parent], source_hash())
    spec = importlib.util.find_spec(package)
    if spec is None:
        return "missing"
    return _hash_files(map(Path, spec.submodule_search_locations or [spec.origin or ""]))


def _hash_files(places: Iterable[Path], start: str = "") -> str:
    hashes = [
        f"{file.relative_to(place).as_posix()} {file_hash(file)}"
        for place in places
        for file in ([place] if place.is_file() else place.rglob("*.py"))
    ]
    return blake3("\n".join([start, *sorted(hashes)]).encode()).hexdigest()


class Shipment(msgspec.Struct, frozen=True, dict=True):
    """Files by their paths from the model's folder, for a worker that shares no disk."""

    files: dict[str, bytes] = {}

    def adding(self, folder: Path, names: Iterable[str]) -> Self:
        names = sorted(set(names) - set(self.files))
        size = sum(map(len, self.files.values())) + sum((folder / n).stat().st_size for n in names)
        if size > MAX_SHIPMENT_BYTES:
            raise UsageError(
                f"with {', '.join(names)}, the files to ship pass the limit of "
                f"{MAX_SHIPMENT_BYTES >> 20} MiB"
            )
        return type(self)(self.files | {name: (folder / name).read_bytes() for name in names})

    @functools.cached_property
    def name(self) -> str:
        return blake3(pack(sorted(self.files.items()))).hexdigest(16)

    def unpack(self) -> Path:
        """The model's folder on this machine. It is written once, and lasts as the process does."""
        climbs = (Path(os.path.normpath(name)).parts.count("..") for name in self.files)
        top = scratch() / self.name
        folder = top.joinpath(*["model"] * max(climbs, default=0))
        with _unpacking:
            if self.name not in _unpacked:
                folder.mkdir(parents=True, exist_ok=True)
                for name, data in self.files.items():
                    file = Path(os.path.normpath(folder / name))
                    if not file.is_relative_to(top):
                        raise UsageError(f"cannot ship {name}, which is not a relative path")
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(data)
                _unpacked.add(self.name)
        return folder


_unpacking = threading.Lock()
_unpacked: set[str] = set()


@functools.cache
def scratch() -> Path:
    """A private folder that is removed when this process ends."""
    folder = tempfile.mkdtemp(prefix="tickwork-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


class Cluster:
    """Get one from `connect`. `client` is Dask's own."""

    def __init__(self, client: Any, address: str, code: Fingerprint, wait_seconds: float) -> None:
        self.client, self.address, self.code = client, address, code
        self._wait_seconds = wait_seconds
        self._checked: set[str] = set()

    def workers(self) -> dict[str, int]:
        """Each worker's threads, by address, once there is a worker. Newcomers are checked."""
        deadline, said = time.monotonic() + self._wait_seconds, False
        while not (threads := self._threads()):
            if time.monotonic() > deadline:
                raise ClusterLost(
                    f"{self.address} has had no workers for {self._wait_seconds:g} s; "
                    "start some (a sweep can allow longer with --wait)"
                )
            if not said:
                said = True
                log.info("Waiting for workers at %s", self.address)
            time.sleep(0.2)
        if new := sorted(threads.keys() - self._checked):
            self._check(new)
        return threads

    def _threads(self) -> dict[str, int]:
        try:
            if self.client.status == "running":
                return dict(sorted(self.client.nthreads().items()))
        except OSError:
            pass
        raise ClusterLost(f"the scheduler at {self.address} has gone")

    def _check(self, workers: list[str]) -> None:
        answers = self.client.run(fingerprint, list(self.code), workers=workers, on_error="return")
        faults = {}
        for worker, theirs in sorted(answers.items()):
            if isinstance(theirs, OSError):  # it has just left, and is asked again if it has not
                continue
            if not isinstance(theirs, dict):
                faults[worker] = f"cannot load this {OURS} ({theirs!r})"
            elif differing := differences(self.code, theirs):
                faults[worker] = f"has other code for {', '.join(differing)}"
            else:
                self._checked.add(worker)
        if faults:
            raise refusal(faults)


def refusal(faults: Mapping[str, str]) -> UsageError:
    listed = "; ".join(f"worker {worker} {fault}" for worker, fault in list(faults.items())[:5])
    more = f"; and {len(faults) - 5} more" * (len(faults) > 5)
    return UsageError(f"refused: {listed}{more}. Install the same code there, and restart them")


@contextlib.contextmanager
def connect(
    address: str, packages: Iterable[str] = (), wait_seconds: float = WAIT_SECONDS
) -> Iterator[Cluster]:
    """Join an existing cluster. Dask's own configuration applies, for TLS among other things."""
    distributed = need("distributed", "cluster", "--cluster")
    if not address.strip():  # Dask would start a cluster of its own, with a dashboard
        raise UsageError("--cluster needs the scheduler's address, such as tcp://127.0.0.1:8786")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from error
    with contextlib.closing(client):
        cluster = Cluster(client, address, fingerprint(packages), wait_seconds)
        cluster.workers()
        yield cluster
