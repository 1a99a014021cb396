"""The traces that a service makes beside its own. It names them all; no request can."""

import contextlib
import glob
import itertools
import os
import re
from pathlib import Path

from ...traces.errors import UsageError
from ...traces.reader import Trace
from ...traces.writer import Writer


def fresh(path: Path, why: str) -> Path:
    """`colony.trace` gives `colony.rewind-1.trace`, and that gives `colony.rewind-2.trace`."""
    stem = re.sub(r"\.(rewind|fork)-\d+$", "", path.name.removesuffix(".trace"))
    names = (path.with_name(f"{stem}.{why}-{n}.trace") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def refuse_orphans(path: Path) -> None:
    """A new colony must not take the place of one that lives on in a rewind."""
    stem = glob.escape(path.name.removesuffix(".trace"))
    if later := sorted(file.name for file in path.parent.glob(f"{stem}.rewind-*.trace")):
        raise UsageError(
            f"{path} is gone, but not its rewinds ({', '.join(later)}); give the latest as --out"
        )


def hand_over(past: Path, successor: Path) -> None:
    with contextlib.closing(Writer.reopen(past)) as writer:
        writer.flush(successor=successor.name)


def current(path: Path) -> Path:
    """The trace in which the service went on, after all its rewinds."""
    passed = []
    while path not in passed:
        passed.append(path)
        with Trace(path) as trace:
            successor = Path(trace.head.successor).name
        if not successor:
            return path
        if not (path := path.with_name(successor)).is_file():
            raise UsageError(f"{passed[-1]} was rewound into {successor}, which is not beside it")
    raise UsageError(f"the rewinds of {passed[0]} lead in a circle")
