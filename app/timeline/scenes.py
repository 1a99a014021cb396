"""What `show` gives: the world, or one agent, at a tick."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ...runtime.cohorts import columns_of
from ...runtime.model import Cohort
from ...traces.encoding import from_gaps
from ...traces.events import Plain
from ...traces.history import Happenings
from ...traces.plain import TAG, brief, printable
from . import phrases
from .seeker import Seeker, explanation, to_plain

LINES_SHOWN = 20  # of one section, for people


class WorldScene(msgspec.Struct, kw_only=True):
    """The world after a tick, in plain data. `print` gives it for people."""

    tick: int
    digest: str
    kind: str
    world: Plain
    population: dict[str, int]  # by lineage
    metrics: dict[str, int | float]
    inputs: list[Plain]
    intents: dict[str, dict[str, int]]  # by kind, how many were applied, and rejected for what
    messages: dict[str, int]  # by kind

    def __str__(self) -> str:
        return "\n".join(
            [
                f"The world ({self.kind}) at tick {self.tick}",
                *_fields("State", self.world),
                *_fields("Agents", self.population),
                *_fields("Metrics", self.metrics),
                *_section("Inputs", map(phrases.admitted, self.inputs)),
                *_section(
                    "Intents",
                    [
                        f"{kind}: " + ", ".join(f"{n:,} {how}" for how, n in counts.items())
                        for kind, counts in self.intents.items()
                    ],
                ),
                *_fields("Messages", self.messages),
            ]
        )


class AgentScene(msgspec.Struct, kw_only=True):
    """One agent in a tick, in plain data. `print` gives it for people."""

    tick: int
    digest: str
    agent: int
    kind: str
    lineage: str
    state: Plain | None  # after the tick or, if it died in it, before
    observation: Any
    mail: list[Plain]  # that it got, in order of delivery
    intents: list[Plain]  # that it made, and what became of each
    sent: list[Plain]
    asked: list[Plain]
    answered: list[Plain]
    effects: list[Plain]
    birth: Plain | None
    death: Plain | None
    failure: str | None
    explanation: Any  # from its own `explain()`
    description: Any  # from the world's `describe(id)`

    def __str__(self) -> str:
        fate = [phrases.birth(self.birth)] if self.birth else []
        fate += [phrases.failure(self.failure)] if self.failure else []
        fate += [phrases.death(self.death)] if self.death else []
        return "\n".join(
            [
                printable(
                    ", ".join([f"Agent {self.agent} ({self.kind}) at tick {self.tick}", *fate])
                ),
                *_fields("State before this tick" if self.death else "State", self.state),
                *_fields("In the world", self.description),
                *_fields("Observation", self.observation),
                *_section("Mail", map(phrases.got, self.mail)),
                *_section(
                    "Asks", [*map(phrases.asked, self.asked), *map(phrases.answered, self.answered)]
                ),
                *_section("Effects", map(phrases.effect, self.effects)),
                *_section("Intents", map(phrases.intent, self.intents)),
                *_section("Sent", map(phrases.sent, self.sent)),
                *_section(
                    "Its own explanation", phrases.explained(self.explanation), 10 * LINES_SHOWN
                ),
            ]
        )


def world_scene(seeker: Seeker, tick: int) -> WorldScene:
    colony, happened = seeker.colony(tick), seeker.history[tick]
    census = colony.census
    intents = {}
    for kind, verdicts in colony.verdicts.items():
        names = ["applied", *(f"rejected: {reason}" for reason in verdicts.reasons)]
        intents[kind.__name__] = {
            name: int((verdicts.codes == n).sum()) for n, name in enumerate(names)
        }
    messages: dict[str, int] = {}
    for block in happened.events.messages:
        messages[block.kind] = messages.get(block.kind, 0) + len(from_gaps(block.senders))
    return WorldScene(
        tick=tick,
        digest=colony.record.digests.chain.hex(),
        kind=type(colony.world).__name__,
        world=to_plain(colony.world),
        population={g.lineage: len(census.ids_of([n])) for n, g in enumerate(census.groups)},
        metrics=dict(colony.metrics),
        inputs=happened.admitted(),
        intents=intents,
        messages=messages,
    )


def doings(happened: Happenings, agent: int) -> dict[str, Any]:
    """The part of an agent's scene that the tick's record holds."""
    return {
        "intents": happened.intents(agent),
        "sent": happened.sent(agent),
        "asked": happened.asked(agent),
        "answered": happened.answered(agent),
        "effects": happened.effects(agent),
        "birth": happened.birth(agent),
        "death": happened.death(agent),
        "failure": happened.failure(agent),
    }


def agent_scene(seeker: Seeker, tick: int, agent: int) -> AgentScene:
    kind, lineage, state = seeker.identify(agent, tick)
    happened, fields = seeker.history[tick], to_plain(state)
    if isinstance(state, Cohort):
        fields |= {name: fields[name][0] for name in columns_of(type(state))}
    return AgentScene(
        tick=tick,
        digest=seeker.trace.digests(tick).chain.hex(),
        agent=agent,
        kind=kind,
        lineage=lineage,
        state=fields,
        observation=seeker.observation(agent, tick),
        mail=[] if happened.birth(agent) else seeker.mail_in_order(agent, tick),
        **doings(happened, agent),
        explanation=explanation(state),
        description=seeker.description(agent, tick),
    )


def _fields(title: str, value: Any) -> list[str]:
    if not isinstance(value, dict) or TAG in value:
        return _section(title, [] if value is None else [brief(value)])
    width = max((len(str(name)) for name in value), default=0)
    lines = [f"{name!s:<{min(width, 32)}}  {brief(item)}" for name, item in value.items()]
    return _section(title, lines, 10 * LINES_SHOWN)


def _section(title: str, lines: Iterable[str], most: int = LINES_SHOWN) -> list[str]:
    lines = list(lines)
    if len(lines) > most:
        lines[most:] = [f"and {len(lines) - most:,} more; --json has them all"]
    return [title, *(f"  {printable(line)}" for line in lines)] if lines else []
