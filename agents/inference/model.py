"""A generative model, and the beliefs of the agents that hold it. Both can be an agent's state."""
# ruff: noqa: N815

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import msgspec
import numpy as np
from msgspec.structs import force_setattr

from ...runtime.arrays import Floats, Ints
from ...runtime.errors import nearest
from ...runtime.rng import Rng
from ...runtime.streams import Streams
from ...runtime.values import Value
from ...traces.errors import UsageError
from . import structure as st
from .checks import checked
from .equations import SCALARS, SETTINGS, Job, program_for
from .kernels import execute
from .plan import Plan
from .program import Program
from .structure import Indices, Structure, Table

_INFER_AND_LEARN = Job.INFER | Job.LEARN
_LANES = (16, 4)
_FLOAT = np.dtype(np.float64)
_CACHE = 1 << 18  # floats of workspace that the caches keep close


class Beliefs(msgspec.Struct):
    """What one agent believes, or with a row for each, many. A model updates it in place."""

    states: Floats  # each factor's posterior, end to end
    counts: Floats  # the Dirichlet counts of all that is learned
    action: Ints  # for each control, what was done since `states`, or -1


class Own(TypedDict, total=False):
    """Settings for one call, in place of the model's: one value, or one for each agent."""

    C: Sequence[Any]
    E: Any
    gamma: Any
    alpha: Any
    zeta: Any
    lr_pA: Any
    lr_pB: Any
    forgetting: Any


class _Shift(NamedTuple):
    """A program, and the rows of agents that it serves."""

    program: Program
    first: int
    last: int


class _Packed(NamedTuple):
    structure: Structure
    model: Floats
    counts: Floats
    limits: Floats
    widths: tuple[int, int, int]  # of the arrays in `Beliefs`
    shifts: dict[object, list[_Shift]]  # the latest, since finding them takes microseconds


class Model(Value, frozen=True, dict=True, gc=True, eq=False):
    """A discrete generative model, with pymdp's names, shapes and defaults."""

    A: tuple[Floats, ...] = ()
    B: tuple[Floats, ...] = ()
    C: tuple[Floats, ...] | None = None
    D: tuple[Floats, ...] | None = None
    E: Floats | None = None
    #: Prior counts. An array that has them is learned, and may be left out of A or B.
    pA: tuple[Floats | None, ...] | None = None
    pB: tuple[Floats | None, ...] | None = None
    A_dependencies: tuple[Indices, ...] | None = None
    B_dependencies: tuple[Indices, ...] | None = None
    B_action_dependencies: tuple[Indices, ...] | None = None
    policy_len: int = 1
    #: How many continuations of each first action go on to the next step. None keeps them all.
    beam: int | None = None
    num_iter: int = 16
    use_utility: bool = True
    use_states_info_gain: bool = True
    use_param_info_gain: bool = False
    #: The precision of policies, of the draw among them, and of the senses.
    gamma: float = 1.0
    alpha: float = 1.0
    zeta: float = 1.0
    lr_pA: float = 1.0
    lr_pB: float = 1.0
    #: The share of what a column has learned that it loses at each visit.
    forgetting: float = 0.0

    def __post_init__(self) -> None:
        for name, value in checked(self).items():
            force_setattr(self, name, value)

    @functools.cached_property
    def _packed(self) -> _Packed:
        assert self.C and self.pA and self.pB and self.A_dependencies and self.B_dependencies
        acting = self.B_action_dependencies or ()
        a = zip(self.A, self.A_dependencies, [()] * len(self.A), self.pA, strict=True)
        b = list(zip(self.B, self.B_dependencies, acting, self.pB, strict=True))
        sizes = {
            c: n for x, on, by, _ in b for c, n in zip(by, x.shape[1 + len(on) :], strict=True)
        }
        tables, parts, counts = [], [], [np.empty(0)]
        for array, factors, controls, prior in (*a, *b):
            tables.append(Table(len(array), factors, controls, prior is not None))
            last = range(array.ndim - len(controls), array.ndim)
            values = array if prior is None else prior
            parts.append(np.moveaxis(values, last, range(len(last))).ravel())
            counts += parts[-1:] * (prior is not None)
        structure = Structure(
            tuple(tables[: len(self.A)]),
            tuple(tables[len(self.A) :]),
            tuple(sizes[c] for c in range(len(sizes))),
            tuple(c.ndim == 2 for c in self.C),
            0 if self.E is None else len(self.E),
            self.policy_len,
            self.beam,
            self.num_iter,
            (self.use_utility, self.use_states_info_gain, self.use_param_info_gain),
            self.forgetting > 0,
        )
        settings = [getattr(self, name) for name in SCALARS]
        head = [*(c.ravel() for c in self.C), settings, [] if self.E is None else self.E]
        return _Packed(
            structure,
            np.concatenate([*head, *parts])[np.newaxis],
            np.concatenate(counts),
            np.array([*map(len, self.A), *structure.controls], np.float64),
            (sum(map(len, self.B)), sum(map(len, counts)), len(sizes)),
            {},
        )

    @property
    def num_controls(self) -> Indices:
        """How many actions each control has."""
        return self._packed.structure.controls

    def beliefs(self, agents: int | None = None) -> Beliefs:
        """The beliefs of one newborn agent, or of that many."""
        rows = (1,) if agents is None else (agents, 1)
        return Beliefs(
            np.tile(np.concatenate(self.D or ()), rows).copy(),
            np.tile(self._packed.counts, rows).copy(),
            np.tile(np.full(len(self.num_controls), -1), rows).copy(),
        )

    def reset(self, beliefs: Beliefs) -> None:
        """Begin a new trial: back to D, keeping what was learned."""
        beliefs.states[...], beliefs.action[...] = np.concatenate(self.D or ()), -1

    def step(
        self, beliefs: Beliefs, observation: Any, rng: Rng | Streams | None, **own: Unpack[Own]
    ) -> Ints:
        """`infer`, then `act`, in one call."""
        return self._act(_STEP[rng is None], beliefs, observation, rng, own)

    def infer(
        self, beliefs: Beliefs, observation: Any, *, learn: bool = True, **own: Unpack[Own]
    ) -> Floats:
        """Take in an outcome of each modality (-1 for none), and give the free energy."""
        result = self._run(_INFER_AND_LEARN if learn else Job.INFER, beliefs, observation, 0.0, own)
        beliefs.action[...] = -1
        return result[..., 0]

    def act(self, beliefs: Beliefs, rng: Rng | Streams | None, **own: Unpack[Own]) -> Ints:
        """An action for each control, from a policy drawn with `rng`, or else the likeliest."""
        return self._act(Job.BEST if rng is None else Job.DRAW, beliefs, -1, rng, own)

    def plan(self, beliefs: Beliefs, **own: Unpack[Own]) -> Plan:
        """The policies as `act` weighs them. It changes nothing, so it takes read-only beliefs."""
        copy = Beliefs(np.array(beliefs.states), np.array(beliefs.counts), beliefs.action)
        return Plan.of(
            self._run(Job.REPORT, copy, -1, 0.0, own), self.num_controls, self.policy_len
        )

    def posterior(self, beliefs: Beliefs) -> list[Floats]:
        """Each factor's beliefs, as views."""
        return np.split(beliefs.states, np.cumsum([len(b) for b in self.B])[:-1], axis=-1)

    def counts(self, beliefs: Beliefs) -> tuple[list[Floats | None], list[Floats | None]]:
        """pA and pB as they now stand, as views."""
        structure, rows = self._packed.structure, beliefs.counts.shape[:-1]
        views: list[Floats | None] = []
        start = 0
        for table in (*structure.A, *structure.B):
            shape, cut = structure.shape(table), 1 + len(table.factors)
            if not table.learned:
                views.append(None)
                continue
            part = beliefs.counts[..., start : (start := start + math.prod(shape))]
            stored = part.reshape(*rows, *shape[cut:], *shape[:cut])
            views.append(np.moveaxis(stored, range(-cut, 0), range(len(rows), len(rows) + cut)))
        return views[: len(self.A)], views[len(self.A) :]

    def explain(self, beliefs: Beliefs, **own: Unpack[Own]) -> dict[str, Any]:
        """One agent's beliefs, and each action's expected free energy in terms, as plain data."""
        if beliefs.states.size != self._packed.widths[0]:
            raise UsageError("explain takes the beliefs of one agent")
        actions = self.plan(beliefs, **own).by_action()
        return {
            "beliefs": [q.ravel().tolist() for q in self.posterior(beliefs)],
            "actions": [
                {"action": action[0] if len(action) == 1 else action}
                | {name: float(getattr(actions, name).flat[i]) for name in Plan.NUMBERS}
                for i, action in enumerate(
                    actions.policies.reshape(-1, len(self.num_controls)).tolist()
                )
            ],
        }

    def _act(
        self, job: Job, beliefs: Beliefs, observation: Any, rng: Rng | Streams | None, own: Own
    ) -> Ints:
        if isinstance(rng, Streams) and (len(rng),) != beliefs.states.shape[:-1]:
            raise UsageError(f"{len(rng)} generators need beliefs with {len(rng)} rows")
        if rng is None or isinstance(rng, Streams) or beliefs.states.ndim == 1:
            uniform = 0.0 if rng is None else rng.random()
        else:
            uniform = np.array([rng.random() for _ in beliefs.states])
        action = self._run(job, beliefs, observation, uniform, own).astype(np.int64)
        beliefs.action[...] = action
        return action

    def _run(self, job: Job, beliefs: Beliefs, observation: Any, uniform: Any, own: Own) -> Floats:
        structure, model, _, limits, widths, shifts = self._packed
        states, counts = beliefs.states, beliefs.counts
        rows = states.shape[:-1]
        self._check(beliefs, rows, widths)
        names, given = tuple(own), np.empty((*rows, len(limits) + 1))
        senses = len(self.A)
        try:
            if Job.INFER in job and np.shape(observation)[-1:] != (senses,):
                raise ValueError
            given[..., :senses] = observation
        except (TypeError, ValueError):
            raise UsageError(
                f"an observation is a number for each modality, with shape {(*rows, senses)}"
            ) from None
        given[..., senses:-1] = beliefs.action
        given[..., -1] = uniform
        if own:
            given = np.concatenate([given, self._own(own, rows)], axis=-1)
        if not rows:
            given, states, counts = given[None], states[None], counts[None]
        if (todo := shifts.get(key := (job, names, len(given)))) is None:
            if len(shifts) > len(Job):
                shifts.clear()
            todo = shifts[key] = _shifts(structure, job, names, len(given))
        result = np.empty((len(given), todo[0].program.width))
        for (instructions, starts, literals, shared, lanes, room, _), first, last in todo:
            ports, w = (given, states, counts, result, model, literals), np.empty(room)
            bad = execute.compiled(
                instructions, starts, w, shared, lanes, first, last, ports, limits
            )
            if bad >= 0:
                row, k = divmod(bad, len(limits))
                what = f"the outcome of modality {k}" if k < senses else f"action {k - senses}"
                raise UsageError(
                    f"{what}{f' in row {row}' if rows else ''} is {given[row, k]:g}, but must be "
                    f"a whole number from 0 to {limits[k] - 1:g}, or -1 for none"
                )
        return result if rows else result[0]

    def _check(self, beliefs: Beliefs, rows: tuple[int, ...], widths: tuple[int, int, int]) -> None:
        """The kernel checks no bounds, so this must."""
        states, counts = beliefs.states, beliefs.counts
        if (
            (states.shape, counts.shape, beliefs.action.shape)
            == ((*rows, widths[0]), (*rows, widths[1]), (*rows, widths[2]))
            and len(rows) < 2
            and states.dtype is counts.dtype is _FLOAT
            and states.flags.carray
            and counts.flags.carray
        ):
            return
        for name, width in zip(Beliefs.__struct_fields__, widths, strict=True):
            array = getattr(beliefs, name)
            if array.shape != (*rows, width) or len(rows) > 1:
                raise UsageError(
                    f"beliefs.{name} has shape {array.shape}, but this model needs "
                    f"{(*rows[:1], width)}; make beliefs with `model.beliefs()`"
                )
            if name != "action" and not (array.flags.carray and array.dtype == np.float64):
                raise UsageError(f"beliefs.{name} must be writeable, contiguous and float64")

    def _own(self, own: Own, rows: tuple[int, ...]) -> Floats:
        """A call's settings side by side, with a row for each agent."""
        parts: list[tuple[str, Any, Indices]] = []
        for name, value in own.items():
            if name not in SETTINGS:
                raise UsageError(f"{name} is not a setting; {nearest(name, SETTINGS)}")
            if name == "C":
                each = zip(
                    st.listed(name, value, len(self.A), "modality"), self.C or (), strict=True
                )
                parts += [(f"C[{m}]", x, c.shape) for m, (x, c) in enumerate(each)]
            elif name == "E":
                habits = self._packed.structure.habits or math.prod(self.num_controls)
                parts.append((name, value, (habits,)))
            else:
                parts.append((name, value, ()))
        return st.side_by_side(parts, rows)


_STEP = (_INFER_AND_LEARN | Job.DRAW, _INFER_AND_LEARN | Job.BEST)


def _shifts(structure: Structure, job: Job, own: tuple[str, ...], agents: int) -> list[_Shift]:
    """Side by side, agents fill the vector lanes, until their workspace outgrows the cache.

    Those left over take a narrower program, unless they would fill most of the wide one.
    """
    if "forgetting" in own:
        structure = structure._replace(forgets=True)
    alone, shifts, first = program_for(structure, job, own, 1), [], 0
    for lanes in _LANES:
        last = min(first + (agents - first + lanes // 2 - 1) // lanes * lanes, agents)
        if last > first and alone.room * lanes <= _CACHE:
            shifts.append(_Shift(program_for(structure, job, own, lanes), first, last))
            first = last
    return [*shifts, _Shift(alone, first, agents)] if first < agents or not shifts else shifts
