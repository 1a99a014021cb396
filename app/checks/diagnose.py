"""From children that disagree with the recording, to a report of where and why."""

import re

from ...runtime import snapshots
from ...runtime.advice import UNDECLARED
from ...runtime.colony import Colony
from ...runtime.errors import RAW_AWAIT, Breach, RunFailed
from ...runtime.guard import Rule
from ...traces.diff import Difference, record_difference, state_difference
from ...traces.encoding import pack
from ...traces.plain import plain
from ...traces.records import TickRecord
from .children import Process
from .findings import Cause, Leak
from .variations import MEANING, Variation
from .wire import Answer, Explain
from .writes import WRITE

MAX_CAUSES = 3

_UNKNOWN = Rule(
    "something that differs between processes, such as a generator in a kernel or a library",
    "draw from ctx.rng, and put whatever reads the outside in a function marked @effect",
)
#: Leaks at which the engine stops by itself, by the words of its refusal.
_REFUSALS = {
    "it wrote to ": WRITE,
    " shares a ": MEANING[Variation.BACKWARDS],
    " is not declared": MEANING[Variation.RESTORED],
    UNDECLARED: MEANING[Variation.RESTORED],
    RAW_AWAIT: Rule("raw I/O", "put it in a function marked @effect"),
}


def agrees(recorded: TickRecord, answer: Answer) -> bool:
    record = answer.record
    return (
        record is not None
        and record.digests == recorded.digests
        and not measure_difference(recorded, record)
    )


def refusal(seed: int, tick: int, error: RunFailed, breaches: list[Cause]) -> Leak | None:
    """The leak behind a recording that failed, unless it is an ordinary fault of the model."""
    text, causes = str(error), breaches
    if not causes and (
        isinstance(error.__cause__, Breach | AttributeError | None) or RAW_AWAIT in text
    ):
        causes = [Cause(r.cause, r.remedy) for words, r in _REFUSALS.items() if words in text]
    return Leak(seed, tick, _agent_in(text), causes[:1], failure=text) if causes else None


def leak(seed: int, colony: Colony, answers: dict[Process, Answer], breaches: list[Cause]) -> Leak:
    differing = [child for child, answer in answers.items() if not agrees(colony.record, answer)]
    # Values that were really computed say more than perturbed ones.
    shown = min(differing, key=lambda c: Variation.PERTURBED in c.variations, default=None)
    for child, answer in answers.items():
        child.tell(Explain(with_state=child is shown and answer.record is not None))
    told = {child: child.hear() for child in answers}
    breaches = breaches or [cause for answer in told.values() for cause in answer.breaches]
    causes = breaches[:1] or _causes(colony.tick, differing, told)
    if shown is None:
        return Leak(seed, colony.tick, causes[0].agent, causes)
    record, snapshot, failure = answers[shown].record, told[shown].snapshot, answers[shown].failure
    if record is None or snapshot is None:
        return Leak(seed, colony.tick, _agent_in(failure or ""), causes, None, shown.name, failure)
    difference = (
        record_difference(colony.record, record)
        or state_difference(snapshots.take(colony), snapshot)
        or measure_difference(colony.record, record)
    )
    agent = difference.agent if difference else None
    return Leak(seed, colony.tick, agent, causes, difference, shown.name)


def _causes(tick: int, differing: list[Process], told: dict[Process, Answer]) -> list[Cause]:
    variations = [each for child in differing for each in child.variations if each in MEANING]
    stateful = [each for each in variations if each is not Variation.PLAIN_CPU]
    strays = [stray for answer in told.values() for stray in answer.strays] if stateful else []
    if Variation.BACKWARDS in variations:
        rule = MEANING[Variation.BACKWARDS]
        strays = [Cause(rule.cause, rule.remedy, s.detail, s.file, s.line, s.code) for s in strays]
    uses = [use for child in differing for use in told[child].uses]
    if not uses and not strays:  # the children that watch may have agreed by chance
        uses = [use for answer in told.values() for use in answer.uses if use.tick in (tick, None)]
    # A use in an earlier tick changed nothing then, so it is less likely to be the cause now.
    uses = [use for use in uses if use.tick in (tick, None)] or ([] if strays else uses)
    sites = {(cause.file, cause.line, cause.detail): cause for cause in uses + strays}
    if sites:
        return list(sites.values())[:MAX_CAUSES]
    rules = [MEANING[each] for each in variations] if len(differing) < len(told) else []
    return [Cause(rule.cause, rule.remedy) for rule in rules or [_UNKNOWN]]


def measure_difference(left: TickRecord, right: TickRecord) -> Difference | None:
    """Metrics and tables enter no digest, but they are the results that people publish."""
    if left.packed_measures == right.packed_measures:
        return None
    a, b = (
        {f"metric {name}": value for name, value in measures.metrics.items()}
        | {
            f"row {n} of table {name}": row
            for name, rows in measures.tables.items()
            for n, row in enumerate(rows)
        }
        for measures in (left.measures(), right.measures())
    )
    for subject in a | b:
        x, y = a.get(subject), b.get(subject)
        if pack(x) != pack(y):
            return Difference(left.tick, "measure", None, subject, "", plain(x), plain(y))
    return None


def _agent_in(message: str) -> int | None:
    found = re.match(r"tick \d+, [^:]*?\bagent (\d+)", message)
    return int(found[1]) if found else None
