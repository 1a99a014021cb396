"""The public names, which the package hands out as its own."""

from msgspec import field

from .app.calls import info, reopen, replay, resume, run, start, verify
from .app.checks.findings import Checked, Leak
from .app.checks.lockstep import check
from .app.compaction import compact
from .app.environment import parallel_env
from .app.experiments.receipts import Altered, gate_log
from .app.experiments.reproduction import reproduce
from .app.experiments.sweeps import SweepInterrupted, sweep
from .app.export import export, tables
from .app.live import Publisher, Run
from .app.service.follow import follow
from .app.service.serve import serve, view
from .app.summary import Interrupted, Summary
from .app.timeline.causes import Cause
from .app.timeline.compare import diff
from .app.timeline.comparison import Comparison
from .app.timeline.fork import fork, rewind
from .app.timeline.scenes import AgentScene, WorldScene
from .app.timeline.travel import Timeline, show, why
from .app.viewer.film import film
from .runtime import maths
from .runtime.arrays import Bools, Floats, Ints
from .runtime.channels import Act, Endowment, Ports
from .runtime.cohort_context import CohortContext, CohortSetup
from .runtime.context import Context, Setup
from .runtime.effects import effect
from .runtime.errors import AskFailed, Diverged, EffectFailed, Pause, RunFailed
from .runtime.hashing import stable_hash
from .runtime.jit import kernel, portable
from .runtime.log import Log
from .runtime.migrations import Old
from .runtime.model import Agent, Cohort, Phase, World, column, handles, system
from .runtime.options import Fact, FellBack, News, Option, Situation
from .runtime.outside import site
from .runtime.recall import similarity, top_k
from .runtime.resolver import Batch
from .runtime.rng import Rng
from .runtime.sketch import Area, Layer, Line, Markers, Sketch, Tiles
from .runtime.spaces.grid import Grid
from .runtime.spaces.ledger import Ledger
from .runtime.spaces.network import Network
from .runtime.spaces.plane import Plane
from .runtime.streams import Streams
from .runtime.system_context import SystemContext
from .runtime.tasks import gather
from .runtime.values import Input, Intent, Mail, Message, Outcome, Rejected, Reply, Value
from .traces.errors import Damaged, TickworkError, UsageError
from .traces.reader import Trace

__all__ = [
    "Act",
    "Agent",
    "AgentScene",
    "Altered",
    "Area",
    "AskFailed",
    "Batch",
    "Bools",
    "Cause",
    "Checked",
    "Cohort",
    "CohortContext",
    "CohortSetup",
    "Comparison",
    "Context",
    "Damaged",
    "Diverged",
    "EffectFailed",
    "Endowment",
    "Fact",
    "FellBack",
    "Floats",
    "Grid",
    "Input",
    "Intent",
    "Interrupted",
    "Ints",
    "Layer",
    "Leak",
    "Ledger",
    "Line",
    "Log",
    "Mail",
    "Markers",
    "Message",
    "Network",
    "News",
    "Old",
    "Option",
    "Outcome",
    "Pause",
    "Phase",
    "Plane",
    "Ports",
    "Publisher",
    "Rejected",
    "Reply",
    "Rng",
    "Run",
    "RunFailed",
    "Setup",
    "Situation",
    "Sketch",
    "Streams",
    "Summary",
    "SweepInterrupted",
    "SystemContext",
    "TickworkError",
    "Tiles",
    "Timeline",
    "Trace",
    "UsageError",
    "Value",
    "World",
    "WorldScene",
    "check",
    "column",
    "compact",
    "diff",
    "effect",
    "export",
    "field",
    "film",
    "follow",
    "fork",
    "gate_log",
    "gather",
    "handles",
    "info",
    "kernel",
    "maths",
    "parallel_env",
    "portable",
    "reopen",
    "replay",
    "reproduce",
    "resume",
    "rewind",
    "run",
    "serve",
    "show",
    "similarity",
    "site",
    "stable_hash",
    "start",
    "sweep",
    "system",
    "tables",
    "top_k",
    "verify",
    "view",
    "why",
]
