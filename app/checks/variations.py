"""How the children of a check differ from the process that records, and from each other."""

import enum
import os
import platform

import numpy as np

from ...runtime.guard import Rule


class Variation(enum.Enum):
    PERTURBED = "unsafe calls perturbed"
    PLAIN_CPU = "vector paths off"
    BACKWARDS = "agents stepped backwards"
    RESTORED = "restored from snapshots"


#: Sets are walked one way with the first variation and the other way with the second, so that
#: one of them must differ from the recording. Those two cannot share a process.
MIN_PROCESSES = 2
MAX_PROCESSES = 64

#: What it means if only the child with this variation differs.
MEANING = {
    Variation.PLAIN_CPU: Rule(
        "code that depends on the processor, or on memory that it did not fill",
        "use tickwork.maths and stable sorts, and keep a kernel's indices in bounds",
    ),
    Variation.BACKWARDS: Rule(
        "state shared between agents, or between runs",
        "keep it in the fields of one agent or of the world, and send mail or intents",
    ),
    Variation.RESTORED: Rule(
        "state kept outside the declared fields", "declare it as a field of an agent or the world"
    ),
}


def share_out(processes: int) -> list[list[Variation]]:
    """Any number of children covers every variation. Those past four add hash seeds."""
    count = max(processes, MIN_PROCESSES)
    return [list(Variation)[number::count] for number in range(count)]


def environment(number: int, variations: list[Variation]) -> dict[str, str]:
    changed = {"PYTHONHASHSEED": str(number + 1)}
    if Variation.PERTURBED in variations:
        changed["TZ"] = "FAR-13:45"
    if Variation.PLAIN_CPU in variations:
        found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
        x86 = platform.machine().lower() in ("x86_64", "amd64")
        changed |= {
            "NUMBA_CPU_NAME": "generic",
            "NUMBA_BOUNDSCHECK": "1",  # free here, since this CPU needs its own kernels anyway
            "NPY_DISABLE_CPU_FEATURES": " ".join(found),
            "OPENBLAS_CORETYPE": "Nehalem" if x86 else "ARMV8",
            "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA",
            "MALLOC_PERTURB_": "165",
        }
    return os.environ | changed
