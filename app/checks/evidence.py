"""The claims about determinism, each tried here and now."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...runtime.errors import RunFailed
from ...traces.errors import TickworkError, UsageError
from .. import calls
from ..config import PathLike, load
from . import children, golden, lockstep
from .findings import Leak
from .variations import Variation

BUNDLED = ("episode", "colony")
TICKS = 50

_SPECIMENS = Path(__file__).resolve().with_name("specimens.py")
_GOLDEN = _SPECIMENS.parents[2] / "tests" / "golden"  # in a checkout; a wheel has none
#: Each planted leak, and words that its report must have.
_LEAKS = {
    "global": "a global generator",
    "unseeded": "an unseeded generator",
    "clock": "the clock",
    "uuid4": "the system's entropy",
    "hash": "Python's hash",
    "id": "an address in memory",
    "set": "set order",
    "maths": "platform maths",
    "shared": "state shared between agents",
    "outside": "state kept outside the declared fields",
    "view": "a write through the view",
}


class Finding(msgspec.Struct):
    claim: str
    holds: bool | None  # None if it could not be tried
    detail: str


class _Refuted(TickworkError):
    pass


def gather(traces: PathLike | None = None, ticks: int = TICKS) -> Iterator[Finding]:
    """Try each claim in turn. `traces` is a folder of golden traces."""
    folder = Path(traces or _GOLDEN)
    paths = sorted(folder.glob("*.trace"))
    if traces and not paths:
        raise UsageError(f"there are no traces in {folder}")
    for name in BUNDLED:
        yield _tried(f"{name} passes check", _passes, name, ticks)
    yield from planted()
    for path in paths:
        yield _tried(f"golden {path.stem} matches", _matches, path)
    if paths:
        yield _tried("the goldens match with the JIT off", _match_interpreted, folder)
    else:
        yield Finding("golden traces match", None, "they are in the repository; see --golden")


def planted() -> Iterator[Finding]:
    with children.started(load(_specimen("none")).scenario, len(Variation)) as team:

        def check(how: str) -> str:
            run = lockstep.check_run(load(_specimen(how)), team, lambda *_: None, None)
            return f"{run.tick} ticks agree"

        yield _tried("a clean model passes check", check, "none")
        for how, cause in _LEAKS.items():
            yield _tried(f"check finds {cause}", _finds, functools.partial(check, how), cause)
    for how in ("global", "clock"):
        yield _tried(f"a plain run stops at {_LEAKS[how]}", _stops, how)


def _tried(claim: str, trial: Callable[..., str], *args: object) -> Finding:
    try:
        return Finding(claim, True, trial(*args))
    except TickworkError as error:
        return Finding(claim, False, str(error))


def _specimen(how: str) -> dict[str, Any]:
    world = "Forgetful" if how == "outside" else "Field"
    agents = [{"kind": f"{_SPECIMENS}:Leaker", "count": 3, "how": how}]
    return {"ticks": 5, "world": {"kind": f"{_SPECIMENS}:{world}"}, "agents": agents}


def _passes(name: str, ticks: int) -> str:
    checked = lockstep.check(name, seeds=2, ticks=ticks)
    reached = " and ".join(str(run.tick) for run in checked.runs)
    return f"2 seeds, to ticks {reached}, in {len(checked.processes)} children"


def _finds(check: Callable[[], str], cause: str) -> str:
    try:
        check()
    except Leak as leak:
        if cause not in leak.causes[0].kind:
            raise
        line = leak.causes[0].line
        return f"tick {leak.tick}" + (f", line {line}" if line else "")
    raise _Refuted("the leak was missed")


def _stops(how: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            calls.run(_specimen(how), out=Path(scratch) / "run.trace")
        except RunFailed as failure:
            if _LEAKS[how] not in str(failure):
                raise
            return str(failure).partition(":")[0]
    raise _Refuted("the run went on")


def _matches(path: Path) -> str:
    last = golden.recompute(path)
    return f"to tick {last.tick}, digest {last.digests.chain.hex()[:16]}"


def _match_interpreted(folder: Path) -> str:
    done = subprocess.run(
        [sys.executable, "-P", "-m", golden.__name__, folder],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise _Refuted(done.stdout + done.stderr)
    return done.stdout.partition("\n")[0]
