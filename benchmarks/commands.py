"""Every command and its Python call, on the model in harbour/, as agents and ticks grow tenfold.

Arguments name the rows to run; by default, all.
"""

import contextlib
import http.client
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from timing import print_table

import tickwork
from tickwork.traces.encoding import from_gaps

T = TypeVar("T")

MODEL = Path(__file__).with_name("harbour") / "harbour.py"
CONFIG = """
seed = 7
ticks = {size.ticks}
world.kind = "harbour.py:Coast"
agents = [
    {{ kind = "harbour.py:Skipper", count = {size.count} }},
    {{ kind = "harbour.py:Dockers", count = {size.count} }},
]
"""
# Any run passes the gate, which is there only so that the sweep writes a receipt.
EXPERIMENT = """
config = "harbour.toml"
seeds = 2
ticks = {size.brief}
gate = {{ metric = "crates", at_most = 1e6 }}
"""
TRACE, OUT = "new/whole.trace", "new/out"
CHANGE = "world.duty=0.2"
QUICK_SECONDS = 0.1  # a call that takes less is the best of three


class Size(NamedTuple):
    name: str
    count: int  # of skippers, and of dockers
    ticks: int

    @property
    def late(self) -> int:
        return self.ticks * 9 // 10

    @property
    def brief(self) -> int:
        """For the commands that make several runs."""
        return self.ticks // 5


SIZES = [
    Size("small", 20, 20),
    Size("usual", 100, 100),
    Size("10 x agents", 1000, 100),
    Size("10 x ticks", 100, 1000),
]


class Job(NamedTuple):
    """The same words serve the command and the call."""

    args: tuple[str, ...] = ()
    options: dict[str, object] = {}
    request: str = ""  # a server is stopped once it has answered this


def jobs(size: Size, agent: int) -> dict[str, Job]:
    """They run where `prepare` has, with copies of its traces in `new/`."""
    ticks, late = size.ticks, size.late
    return {
        "--version": Job(),
        "run": Job(("harbour.toml",), {"out": OUT}),
        "resume": Job(("new/most.trace",), {"ticks": ticks}),
        "replay": Job((TRACE,)),
        "verify": Job((TRACE,)),
        "info": Job((TRACE,)),
        "check": Job(("harbour.toml",), {"ticks": size.brief}),
        "diff": Job((TRACE, "new/fork.trace")),
        "show": Job((TRACE,), {"tick": late}),
        "why": Job((TRACE,), {"tick": late, "agent": agent}),
        "fork": Job((TRACE,), {"at": late, "set": CHANGE, "out": OUT}),
        "rewind": Job((TRACE,), {"to": late, "out": OUT}),
        "compact": Job((TRACE,)),
        "export": Job((TRACE,), {"out": OUT}),
        "sweep": Job(("gate.toml",), {"out": OUT, "log": "new/gates.jsonl"}),
        "reproduce": Job(("sweep",)),
        "gates": Job(("gates.jsonl",)),
        "film": Job((TRACE,), {"every": ticks // 20, "out": f"{OUT}.gif"}),
        "view": Job((TRACE,), {}, f"/api/viewer/frame?tick={late}"),
        "serve": Job((), {"out": TRACE, "paused": True, "port": 0}, "/api/status"),
        "follow": Job((), {"ticks": ticks}),
    }


def prepare(size: Size, names: list[str]) -> dict[str, Job]:
    """Fill the current folder with the model and what the jobs read, which warms the caches too."""
    shutil.copy(MODEL, ".")
    Path("harbour.toml").write_text(CONFIG.format(size=size))
    Path("gate.toml").write_text(EXPERIMENT.format(size=size))
    command("run", Job(("harbour.toml",), {"out": "past/whole.trace"}))
    for name, options in {
        "resume": {"ticks": size.late, "out": "past/most.trace"},
        "diff": {"set": CHANGE, "out": "past/fork.trace"},
    }.items():
        if name in names:
            command("fork", Job(("past/whole.trace",), {"at": size.late, **options}))
    if {"reproduce", "gates"} & {*names}:
        command("sweep", Job(("gate.toml",), {"out": "sweep"}))
    with tickwork.Trace("past/whole.trace") as trace:
        moorings = next(b for b in trace.record(size.late).events().intents if b.kind == "Moor")
    return jobs(size, int(from_gaps(moorings.actors)[0]))


@contextlib.contextmanager
def afresh(name: str, job: Job) -> Iterator[Job]:
    """New copies of the traces, and for `follow` a service, whose time is not counted."""
    shutil.rmtree("new", ignore_errors=True)
    shutil.copytree("past", "new")
    if name != "follow":
        yield job
        return
    with launch("serve", Job((), {"out": TRACE, "paused": True, "port": 0})) as service:
        try:
            yield job._replace(args=(link_of(service),))
        finally:
            service.terminate()


def launch(name: str, job: Job) -> subprocess.Popen:
    words = [sys.executable, "-m", "tickwork", name, *job.args]
    for key, value in job.options.items():
        words += [f"--{key}"] if value is True else [f"--{key}", str(value)]
    with Path("stderr").open("w") as errors:
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True)


def link_of(server: subprocess.Popen) -> str:
    return server.stdout.readline().removeprefix("Viewer:").strip()


def ask(link: str, request: str) -> None:
    parts = urllib.parse.urlsplit(link)
    token = parts.fragment.removeprefix("token=")
    with contextlib.closing(http.client.HTTPConnection(parts.hostname, parts.port)) as connection:
        connection.request("GET", request, headers={"authorization": f"Bearer {token}"})
        response = connection.getresponse()
        if response.status != 200:
            raise SystemExit(f"{request} gave {response.status}: {response.read()}")
        response.read()


def command(name: str, job: Job) -> tuple[float, float]:
    """CPU seconds with its children's, and the megabytes of the largest of those processes."""
    with launch(name, job) as process:
        if job.request:
            try:
                ask(link_of(process), job.request)
            finally:
                process.terminate()
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != (name == "diff"):
        raise SystemExit(f"{name} failed:\n{said}{Path('stderr').read_text()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def call(name: str, job: Job) -> float:
    """CPU seconds, with those of its children."""
    options, stop = dict(job.options), threading.Event()
    if "set" in options:
        options["set"] = [options["set"]]
    if job.request:
        options |= {"stop": stop, "ready": lambda link: (ask(link, job.request), stop.set())}
    with contextlib.ExitStack() as stack:
        args = [stack.enter_context(tickwork.reopen(*job.args))] if name == "rewind" else job.args
        began = spent()
        result = getattr(tickwork, "gate_log" if name == "gates" else name)(*args, **options)
        if name == "rewind":
            result.close()
        return spent() - began


def spent() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(how: Callable[[str, Job], T], name: str, size: Size, job: Job) -> T:
    with contextlib.chdir(size.name), afresh(name, job) as ready:
        return how(name, ready)


def main(names: list[str]) -> None:
    planned = {}
    for size in SIZES:
        Path(size.name).mkdir()
        with contextlib.chdir(size.name):
            planned[size] = prepare(size, names)
    # A child's peak memory starts from its parent's, so the commands go before any call.
    cells = {name: [["-", "-", "-"] for _ in SIZES] for name in names}
    for name in (name for name in names if name != "rewind"):
        for cell, size in zip(cells[name], SIZES, strict=True):
            seconds, megabytes = measure(command, name, size, planned[size][name])
            cell[0], cell[2] = f"{seconds:.2f}", f"{megabytes:.0f}"
    for name in (name for name in names if name != "--version"):
        measure(call, name, SIZES[0], planned[SIZES[0]][name])  # imports are the command's to show
        for cell, size in zip(cells[name], SIZES, strict=True):
            times = [measure(call, name, size, planned[size][name])]
            if times[0] < QUICK_SECONDS and name != "follow":
                times += [measure(call, name, size, planned[size][name]) for _ in range(2)]
            cell[1] = f"{min(times):.3f}"
    print_table(
        ["command s / call s / MB", *(size.name for size in SIZES)],
        ([f"`{name}`", *map(" / ".join, row)] for name, row in cells.items()),
    )


if __name__ == "__main__":
    known = list(jobs(SIZES[0], 0))
    if unknown := [name for name in sys.argv[1:] if name not in known]:
        raise SystemExit(f"no row is named {unknown[0]}; there are {', '.join(known)}")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(sys.argv[1:] or known)
