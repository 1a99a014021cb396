"""What the tests of sweeps share. They load it with runpy."""

import time
from pathlib import Path

import psutil


def until(condition):
    """Wait for something that another process does."""
    for _ in range(12_000):
        if found := condition():
            return found
        time.sleep(0.01)
    raise AssertionError("it never happened")


def lingering(mark):
    """The process of the run that waits at `mark`."""
    until(Path(mark).exists)
    return psutil.Process(int(Path(mark).read_text()))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
