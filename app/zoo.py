"""`strata` as a PettingZoo parallel environment."""

import collections
import copy
import operator
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pettingzoo
from numpy.typing import NDArray

from ..runtime.channels import Act
from ..runtime.colony import Colony
from ..runtime.model import Phase
from ..runtime.moment import Moment
from ..runtime.observations import Observations
from ..runtime.recorded import RecordedDoor
from ..runtime.scenario import MAX_AGENTS, Scenario, whole_number
from ..runtime.schema import fields_of
from ..runtime.system_context import SystemContext
from ..traces.encoding import column_list
from ..traces.errors import UsageError
from ..world.strata.actions import ACTIONS
from ..world.strata.senses import CHANNELS
from ..world.strata.steered import Steer, Steered, SteeredStrata
from ..world.strata.world import PORTS, Strata
from .config import Config, Loaded, Overrides, PathLike, load
from .live import Run
from .paths import fresh_path

Observation = NDArray[np.float32]


class Transition(NamedTuple):
    """One agent's step, from which its reward is made."""

    agent: str
    id: int
    before: Observation  # what its action answered
    action: int | None  # None if it was given none
    after: Observation  # `before` again, if it died
    applied: bool
    reason: str | None  # why its action was rejected
    died: bool
    world: Any  # after the tick, read-only: `world.describe(id)` gives a living body


Reward = Callable[[Transition], float]


class StrataEnv(pettingzoo.ParallelEnv):  # type: ignore[misc]
    """Get one from `tickwork.parallel_env`. A step is a tick, and an episode is a trace."""

    metadata = {"name": "strata_v1", "render_modes": [], "is_parallelizable": True}
    render_mode = None

    def __init__(
        self,
        reward: Reward,
        config: Config,
        ticks: int | None,
        overrides: Overrides,
        entry: int,
        children: int,
        shuffled: bool,
        out: PathLike | None,
        keep: int | None,
    ) -> None:
        if not callable(reward):
            raise UsageError("reward must be a function, as in lambda step: float(not step.died)")
        name, scenario = load(config, None, ticks, overrides)[:2]
        if scenario.world is not Strata or not scenario.entries:
            raise UsageError("the environment needs a config with the world strata, and agents")
        entry = whole_number("entry", entry, 0, len(scenario.entries) - 1)
        children = whole_number("children", children, 0, MAX_AGENTS)
        chosen, table = scenario.entries[entry], scenario.resolved()
        if not (chosen.count and scenario.ticks and scenario.systems["sense"]):
            raise UsageError(f"the environment needs ticks, senses, and a count in agents.{entry}")
        table["world"] |= {"kind": SteeredStrata, "children_left": children}
        table["agents"][entry] = {"kind": Steered, "count": chosen.count, "lineage": chosen.lineage}
        self._table, self._loader, self._entry, self._reward = table, scenario.loader, entry, reward
        self._next_seed, self._episodes = scenario.seed, 0
        self._keep = None if keep is None else whole_number("keep", keep, 1, MAX_AGENTS)
        self._shuffled = shuffled
        #: What each number means, in the episode under way.
        self.channel_names, self.action_names = list(CHANNELS), list(ACTIONS)
        self._run: Run | None = None
        self._ids: dict[str, int] = {}
        self._seen: dict[str, Observation] = {}
        self._named, self._newest = 0, -1  # how many agents have a name, and the last one's id
        self.out = Path(out) if out is not None else fresh_path(name).with_suffix("")
        #: The episodes' traces that are kept, oldest first.
        self.traces: collections.deque[Path] = collections.deque()
        self.agents: list[str] = []
        self.possible_agents = [f"agent_{n}" for n in range(chosen.count + children)]
        self.observation_spaces = {
            name: gymnasium.spaces.Box(0.0, 1.0, (PORTS.channels,), np.float32)
            for name in self.possible_agents
        }
        self.action_spaces = {
            name: gymnasium.spaces.Discrete(PORTS.actions) for name in self.possible_agents
        }

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: object = None
    ) -> tuple[dict[str, Observation], dict[str, dict[str, Any]]]:
        """Without a seed, the first episode has the config's, and each later one the next."""
        self.close()
        table = self._table | {"seed": self._next_seed if seed is None else seed}
        scenario = Scenario(table, self._loader)
        while (path := self.out / f"episode-{self._episodes:06}.trace").exists():
            self._episodes += 1
        self._run = Run.begin(Loaded("episode", scenario), path)
        self._next_seed, self._episodes = (scenario.seed + 1) % (1 << 64), self._episodes + 1
        self.traces.append(path)
        while self._keep and len(self.traces) > self._keep:
            self.traces.popleft().unlink(missing_ok=True)
        self._ids, self._named, self._newest = {}, 0, -1
        self._wire(self._run.world.wiring)
        self._look(self._run.colony)
        infos = {name: {"id": id} for name, id in self._ids.items()}
        return {name: seen.copy() for name, seen in self._seen.items()}, infos

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        run, before, was = self._run, self._seen, self._ids
        if run is None:
            raise UsageError("no episode is under way; call reset()")
        chosen = self._checked(actions)
        steered = tuple(was[name] for name in chosen)
        run.submit(Steer(steered, tuple(self._actions[action] for action in chosen.values())))
        run.step()
        self._look(run.colony)
        reasons, world = _reasons(run.colony), run.world
        ids, seen = was | self._ids, before | self._seen
        died = {name: name not in self._ids for name in ids}
        truncated = {name: run.tick == run.target and not died[name] for name in ids}
        if run.tick == run.target or not self.agents:
            if run.tick != run.target:  # so that the trace is complete, and not one to resume
                run.aim_at(run.tick)
            self.close()
        rewards, infos = dict.fromkeys(ids, 0.0), {name: {"id": id} for name, id in ids.items()}
        for name, id in was.items():
            action, reason = chosen.get(name), reasons.get(id)
            applied = action is not None and reason is None
            step = Transition(
                name, id, before[name], action, seen[name], applied, reason, died[name], world
            )
            rewards[name] = float(self._reward(step))
            infos[name] |= {"applied": applied, "reason": reason}  # type: ignore[dict-item]
        return {name: row.copy() for name, row in seen.items()}, rewards, died, truncated, infos

    def render(self) -> None:
        """An episode is watched afterwards, from its trace."""

    def close(self) -> None:
        if self._run is not None:
            self._run.close()
        self._run, self.agents = None, []

    def _checked(self, actions: Mapping[str, Any]) -> dict[str, int]:
        """In the order of the ids. Trainers send actions for the dead too, which are dropped."""
        for name in actions:
            if name not in self.action_spaces:
                raise UsageError(f"no agent is named {name!r}")
        chosen = {}
        for name in self._ids:
            if (action := actions.get(name)) is not None:
                try:
                    chosen[name] = operator.index(action)
                except TypeError:
                    chosen[name] = -1
                if not 0 <= chosen[name] < PORTS.actions:
                    raise UsageError(
                        f"{name}'s action must be an integer from 0 to {PORTS.actions - 1}, "
                        f"not {action!r}"
                    )
        return chosen

    def _wire(self, wiring: Any) -> None:
        """Each seed numbers the channels and actions anew, so a policy would not carry over."""
        if self._shuffled:
            self.channel_names = [CHANNELS[meaning] for meaning in wiring.channels]
            self.action_names = [list(ACTIONS)[meaning] for meaning in wiring.actions]
        self._channels, actions = (
            np.arange(len(meanings)) if self._shuffled else np.argsort(meanings, kind="stable")
            for meanings in (wiring.channels, wiring.actions)
        )
        self._actions: list[int] = actions.tolist()

    def _look(self, colony: Colony) -> None:
        """Name the newborn, drop the dead, and take what the next tick will show the living."""
        living = colony.census.cohorts[self._entry].ids
        names = {id: name for name, id in self._ids.items()}
        for id in living[living > self._newest].tolist():
            names[id], self._newest = self.possible_agents[self._named], id
            self._named += 1
        self._ids = {names[id]: id for id in living.tolist()}
        self.agents = list(self._ids)
        self._seen = {}
        if self.agents:
            rows = _coming_observations(colony).of_all(living)[:, self._channels]
            self._seen = dict(zip(self.agents, rows.astype(np.float32, order="C"), strict=True))


def _coming_observations(colony: Colony) -> Observations:
    """A tick senses before it decides, so what an action answers does not exist until its tick.

    No action reaches WORLD or SENSE, so running those on a copy of the world gives it exactly.
    """
    ahead = copy.copy(colony)
    world = ahead.world = fields_of(type(colony.world)).copy(colony.world)
    now = Moment(ahead, colony.tick + 1, (), RecordedDoor([]))
    for phase, microsteps in ((Phase.WORLD, world.micro_per_decision), (Phase.SENSE, 1)):
        for microstep in range(microsteps):
            for system in colony.schedule.systems:
                if system.phase is phase and system.name not in colony.disabled:
                    path = ("system", system.name, phase, now.tick, microstep)
                    system.method(world, SystemContext(now, system.name, path, microstep))
    return now.observations


def _reasons(colony: Colony) -> dict[int, str]:
    """Why each rejected action of the last tick was rejected, by actor."""
    if Act not in colony.verdicts:
        return {}
    verdicts = colony.verdicts[Act]
    block = verdicts.block()
    codes = zip(verdicts.actors.tolist(), column_list(block.verdicts or []), strict=False)
    return {actor: block.reasons[code - 1] for actor, code in codes if code}
