"""The public names, which the package hands out as its own."""

from msgspec import field

from .app.calls import info, reopen, replay, resume, run, start, verify
from .app.live import Publisher, Run
from .app.summary import Info, Interrupted, Summary
from .runtime import maths
from .runtime.arrays import Bools, Floats, Ints
from .runtime.cohort_context import CohortContext, CohortSetup
from .runtime.context import Context, Setup
from .runtime.effects import effect
from .runtime.errors import AskFailed, Diverged, EffectFailed, Pause, RunFailed
from .runtime.hashing import stable_hash
from .runtime.jit import kernel, portable
from .runtime.log import Log
from .runtime.model import Agent, Cohort, Phase, World, column, handles, system
from .runtime.resolver import Batch
from .runtime.rng import Rng
from .runtime.streams import Streams
from .runtime.system_context import SystemContext
from .runtime.tasks import gather
from .runtime.values import Input, Intent, Mail, Message, Outcome, Rejected, Reply, Value
from .traces.errors import Damaged, TickworkError, UsageError
from .traces.reader import Trace

__all__ = [
    "Agent",
    "AskFailed",
    "Batch",
    "Bools",
    "Cohort",
    "CohortContext",
    "CohortSetup",
    "Context",
    "Damaged",
    "Diverged",
    "EffectFailed",
    "Floats",
    "Info",
    "Input",
    "Intent",
    "Interrupted",
    "Ints",
    "Log",
    "Mail",
    "Message",
    "Outcome",
    "Pause",
    "Phase",
    "Publisher",
    "Rejected",
    "Reply",
    "Rng",
    "Run",
    "RunFailed",
    "Setup",
    "Streams",
    "Summary",
    "SystemContext",
    "TickworkError",
    "Trace",
    "UsageError",
    "Value",
    "World",
    "column",
    "effect",
    "field",
    "gather",
    "handles",
    "info",
    "kernel",
    "maths",
    "portable",
    "reopen",
    "replay",
    "resume",
    "run",
    "stable_hash",
    "start",
    "system",
    "verify",
]
