import concurrent.futures
import itertools
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import hypothesis
import pytest

import tickwork
from tickwork.app.provenance import loader_for
from tickwork.runtime import snapshots
from tickwork.runtime.recorded import RecordedDoor

ROOT = Path(__file__).parent.parent

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, apart from the README's model and those in tests/models."""
    for source in (ROOT / "examples/commons", ROOT / "tests/models"):
        shutil.copytree(
            source, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    monkeypatch.chdir(tmp_path)
    return tmp_path


class Command:
    """The command line, in a process of its own."""

    def start(self, *args, env=None, before=None, **options):
        """`before` is Python that sets the process up. A fork's hook could deadlock on JAX."""
        command = [sys.executable, "-P", "-m", "tickwork", *map(str, args)]
        if before:
            then = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
            command = [sys.executable, "-c", f"{before}; {then}", *command]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=os.environ | (env or {}), **pipes, **options)

    def __call__(self, *args, status=0, **options):
        process = self.start(*args, **options)
        out, err = process.communicate(timeout=240)
        assert process.returncode == status, err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(args, status, out, err)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)


@pytest.fixture
def cli(folder):
    return Command()


@pytest.fixture
def start(tmp_path):
    """Start a run from classes: `start(Pasture, (Goat, 3), {"kind": Wolf, ...}, seed=1)`."""
    numbers, runs = itertools.count(), []

    def start(world=tickwork.World, *agents, **keys):
        tables = [a if isinstance(a, dict) else {"kind": a[0], "count": a[1]} for a in agents]
        config = {
            "world": world if isinstance(world, dict) else {"kind": world},
            "agents": tables,
            **keys,
        }
        runs.append(tickwork.start(config, out=tmp_path / f"{next(numbers)}.trace"))
        return runs[-1]

    yield start
    for run in runs:
        run.close()


@pytest.fixture
def play(start):
    """Run for some ticks, and return the closed run. The run must also survive `prove`."""

    def play(*args, ticks=3, **keys):
        run = start(*args, ticks=ticks, **keys)
        run.step(ticks)
        run.close()
        _prove(run.path)
        return run

    return play


@pytest.fixture
def prove():
    return _prove


def _prove(path):
    """The trace is sound, and gives the same ticks with agents stepped backwards and with the
    colony rebuilt from a snapshot before every tick."""
    tickwork.verify(path)
    with tickwork.Trace(path) as trace:
        loader, snapshot = loader_for(trace, None), trace.snapshot(0)
        for recorded in trace.records(1):
            colony = snapshots.restore(snapshot, loader)
            colony.backwards = True
            inputs = recorded.inputs()
            assert colony.step(inputs.admitted, RecordedDoor(inputs.effects)) == recorded
            snapshot = snapshots.take(colony)
        snapshots.restore(snapshot, loader)


class Served:
    """A client of `tickwork.serve` or `tickwork.view`, which runs in a thread until `stop`."""

    def __init__(self, call, *args, **options):
        import httpx

        links, self._stop = queue.Queue(), threading.Event()
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self.result = self._thread.submit(
            call, *args, port=0, ready=links.put, stop=self._stop, **options
        )
        self.result.add_done_callback(links.put)
        self.link = links.get(timeout=120)
        if self.link is self.result:
            raise self.result.exception()
        self.url, _, token = self.link.partition("/#token=")
        headers = {"authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def get(self, route, status=200, **query):
        return self._checked(self.http.get(f"/api/{route}", params=query), status)

    def post(self, route, status=200, **body):
        return self._checked(self.http.post(f"/api/{route}", json=body), status)

    def stop(self):
        self._stop.set()
        self._thread.shutdown()
        self.http.close()
        return self.result.result()

    def _checked(self, response, status):
        assert response.status_code == status, response.text
        return response.json()


@pytest.fixture
def served(folder):
    """`served(tickwork.serve, "bank.toml", out="a")`, stopped when the test ends."""
    started = []

    def start(call, *args, **options):
        started.append(Served(call, *args, **options))
        return started[-1]

    yield start
    for service in started:
        service.stop()
