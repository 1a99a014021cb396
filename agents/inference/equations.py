"""Active inference, as equations over tensors: perceive, learn, plan and choose."""

import enum
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .kernels import LOG, NOVELTY, POSITIVE, RECIPROCAL, X_LOG_X
from .program import Program, assemble
from .structure import Structure, Table
from .tensors import Axes, Axis, Port, Tape, Tensor, size_of

#: What a model sets for all agents, and a call may set for each.
SETTINGS = ("C", "E", "gamma", "alpha", "zeta", "lr_pA", "lr_pB", "forgetting")
SCALARS = SETTINGS[2:]


class Job(enum.IntFlag):
    INFER = enum.auto()
    LEARN = enum.auto()
    REPORT = enum.auto()  # every policy's terms
    DRAW = enum.auto()
    BEST = enum.auto()


class Array(NamedTuple):
    """A table's numbers: a slice for each value of `key`, which is the outcome in A and the
    action in B. So what one tick teaches lies together."""

    values: Tensor  # probabilities, or counts if `column` is not None
    prior: Tensor
    column: int | None  # among the agent's counts
    key: Axis
    outcome: Axis
    factors: tuple[int, ...]


class Cursor:
    """Reads a port from left to right."""

    def __init__(self, tape: Tape, port: Port) -> None:
        self.tape, self.port, self.column = tape, port, 0

    def read(self, *axes: Axis) -> Tensor:
        self.column += size_of(axes)
        return self.tape.load(self.port, self.column - size_of(axes), axes)

    def write(self, x: Tensor) -> None:
        self.tape.store(self.port, self.column, x)
        self.column += size_of(self.tape.for_one(x))


class Equations:
    """One agent's model and beliefs on a tape. `Model` packs the ports in the order read here."""

    def __init__(self, structure: Structure, own: tuple[str, ...], lanes: int) -> None:
        self.s = s = structure
        self.t = t = Tape(lanes)
        given, model, self._counts = (Cursor(t, p) for p in (Port.GIVEN, Port.MODEL, Port.COUNTS))
        self.states = [Axis(f"state {f}", table.outcomes) for f, table in enumerate(s.B)]
        self.outcomes = [Axis(f"outcome {m}", table.outcomes) for m, table in enumerate(s.A)]
        self.steps = Axis("step", s.depth)
        self.actions = Axis("first action", size_of(self._controls(0)))

        self.observed = [given.read() for _ in s.A]
        self.acted = [given.read() for _ in s.controls]
        self.uniform = given.read()
        self.C = self._preferences(model)
        self.setting = {name: model.read() for name in SCALARS}
        self.E = model.read(Axis("habit", s.habits)) if s.habits else None
        for name in own:
            if name == "C":
                self.C = self._preferences(given)
            elif name == "E":
                self.E = given.read(Axis("habit", s.habits or self.actions.size))
            else:
                self.setting[name] = given.read()
        self.A = [self._array(model, a, o, o) for a, o in zip(s.A, self.outcomes, strict=True)]
        self.B = [
            self._array(
                model,
                b,
                Axis("action", size_of(self._controls(0, b.controls))),
                Axis("next", b.outcomes),
            )
            for b in s.B
        ]
        beliefs = Cursor(t, Port.STATES)
        self.q = [beliefs.read(axis) for axis in self.states]
        self.result = Cursor(t, Port.RESULT)

    def _preferences(self, cursor: Cursor) -> list[Tensor]:
        return [
            cursor.read(self.steps, axis) if timed else cursor.read(axis)
            for axis, timed in zip(self.outcomes, self.s.timed, strict=True)
        ]

    def _array(self, model: Cursor, table: Table, index: Axis, outcome: Axis) -> Array:
        axes = (*dict.fromkeys([index, outcome]), *(self.states[f] for f in table.factors))
        prior, column = model.read(*axes), self._counts.column
        if not table.learned:
            return Array(prior, prior, None, index, outcome, table.factors)
        return Array(self._counts.read(*axes), prior, column, index, outcome, table.factors)

    def _controls(self, step: int, which: Sequence[int] | None = None) -> Axes:
        which = range(len(self.s.controls)) if which is None else which
        return tuple(Axis(f"control {c} at {step}", self.s.controls[c]) for c in which)

    def expect(self, x: Tensor, factors: Sequence[int], q: Sequence[Tensor]) -> Tensor:
        """The mean of x under some factors' beliefs."""
        for f in self._smallest_first(factors, q):
            x = self.t.dot(x, q[f], self.states[f])
        return x

    def _smallest_first(self, factors: Sequence[int], q: Sequence[Tensor]) -> list[int]:
        """Those that fewest policies move. The order reaches the bits, so lanes must not count."""
        return sorted(factors, key=lambda f: size_of(self.t.for_one(q[f])))

    def slice_of(self, array: Array, index: Tensor) -> Tensor:
        """The probabilities at one index."""
        t, part = self.t, self.t.take(array.values, array.key, index)
        if array.column is None:
            return part
        columns = array.values if array.key == array.outcome else part
        return t.dot(part, t.each(RECIPROCAL, t.sum(columns, array.outcome)))

    def probabilities(self, array: Array) -> Tensor:
        t = self.t
        if array.column is None:
            return array.values
        return t.dot(array.values, t.each(RECIPROCAL, t.sum(array.values, array.outcome)))

    def present(self, index: Tensor) -> Tensor:
        """1, or 0 for the index -1."""
        return self.t.each(POSITIVE, self.t.add([(index, 1.0), (self.t.literal(1), 1.0)]))

    def perceive(self, learn: bool) -> None:
        """q(s) ∝ exp(E[ln A(o | s)]) B(s | s', u) q(s'), for all factors at once, repeatedly."""
        t, before = self.t, self.q
        moved = functools.reduce(t.dot, map(self.present, self.acted), t.literal(1))
        stayed = t.complement(moved)
        taken = [self._action_index(table) for table in self.s.B]
        log_prior = []
        for b, action, axis, q in zip(self.B, taken, self.states, before, strict=True):
            ahead = self.expect(self.slice_of(b, action), b.factors, before)
            prior = t.add([(ahead.renamed([b.outcome], axis), moved), (q, stayed)])
            log_prior.append(t.each(LOG, prior))

        seen = [self.present(o) for o in self.observed]
        alike: dict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = {}
        for a, o, weight in zip(self.A, self.observed, seen, strict=True):
            term = t.each(LOG, self.slice_of(a, o)), t.dot(weight, self.setting["zeta"])
            alike.setdefault(tuple(sorted(a.factors)), []).append(term)
        evidence = {factors: t.add(terms) for factors, terms in alike.items()}
        self.q = self._mean_field(log_prior, evidence)

        terms = [(self.expect(x, factors, self.q), -1.0) for factors, x in evidence.items()]
        for q, prior, axis in zip(self.q, log_prior, self.states, strict=True):
            terms += [(t.sum(t.each(X_LOG_X, q), axis), 1.0), (t.dot(q, prior, axis), -1.0)]
        self.free_energy = t.add(terms)
        beliefs = Cursor(t, Port.STATES)
        for q in self.q:
            beliefs.write(q)

        if learn:
            for m, a in enumerate(self.A):
                rate = t.dot(seen[m], self.setting["lr_pA"])
                self.A[m] = self._count(a, self.observed[m], seen[m], rate, self.q)
            for f, b in enumerate(self.B):
                after = self.q[f].renamed([self.states[f]], b.outcome)
                rate = t.dot(after, t.dot(moved, self.setting["lr_pB"]))
                self.B[f] = self._count(b, taken[f], moved, rate, before)

    def _action_index(self, table: Table) -> Tensor:
        sizes = self._controls(0, table.controls)
        terms = [(self.acted[c], size_of(sizes[i + 1 :])) for i, c in enumerate(table.controls)]
        return self.t.add(terms or [(self.uniform, 0.0)])

    def _mean_field(
        self, log_prior: list[Tensor], evidence: dict[tuple[int, ...], Tensor]
    ) -> list[Tensor]:
        t, factors = self.t, range(len(self.states))
        own = [
            t.add([(log_prior[f], 1.0)] + [(x, 1.0) for on, x in evidence.items() if on == (f,)])
            for f in factors
        ]
        joint = [{on: x for on, x in evidence.items() if f in on and len(on) > 1} for f in factors]
        q = [t.literal(np.full(axis.size, 1 / axis.size), axis) for axis in self.states]
        for _ in range(self.s.iterations):
            messages = [
                [(self._message(x, on, f, q), 1.0) for on, x in joint[f].items()] for f in factors
            ]
            q = [t.softmax(t.add([(own[f], 1.0), *messages[f]])) for f in factors]
        return q

    def _message(self, x: Tensor, on: tuple[int, ...], to: int, q: list[Tensor]) -> Tensor:
        """Averaging in one order lets the messages to later factors share their first steps."""
        for f in on:
            x = x if f == to else self.t.dot(x, q[f], self.states[f])
        return x

    def _count(
        self, array: Array, index: Tensor, happened: Tensor, weight: Tensor, q: list[Tensor]
    ) -> Array:
        """counts += weight ⊗ q, except where they are zero."""
        t, table = self.t, array.values
        if array.column is None:
            return array
        # A's columns cross its slices, so fading them changes the whole table.
        fades_all = self.s.forgets and array.key == array.outcome
        if fades_all:
            table = self._faded(table, array.prior, happened, array, q)
        part = t.take(table, array.key, index)
        if self.s.forgets and not fades_all:
            part = self._faded(part, t.take(array.prior, array.key, index), happened, array, q)
        part = t.add([(part, 1.0), (t.each(POSITIVE, part), self._visited(array, q, weight))])
        table = t.put(table, array.key, index, part)
        t.store(Port.COUNTS, array.column, *((table, None) if fades_all else (part, index)))
        return array._replace(values=table)

    def _faded(
        self, counts: Tensor, prior: Tensor, happened: Tensor, array: Array, q: list[Tensor]
    ) -> Tensor:
        """Each column moves back towards its prior, as far as it was just visited."""
        t = self.t
        lost = self._visited(array, q, t.dot(happened, self.setting["forgetting"]))
        return t.add([(counts, t.complement(lost)), (prior, lost)])

    def _visited(self, array: Array, q: list[Tensor], weight: Tensor) -> Tensor:
        """weight ⊗ q, over the array's factors."""
        return functools.reduce(self.t.dot, [q[f] for f in array.factors], weight)

    def novelty(self, array: Array) -> Tensor:
        """For each entry, how far counting it once more would move its Dirichlet (their KL)."""
        t, counts = self.t, array.values
        column = t.each(NOVELTY, t.sum(counts, array.outcome))
        return t.dot(
            t.add([(t.each(NOVELTY, counts), 1.0), (column, -1.0)]), t.each(POSITIVE, counts)
        )

    def plan(self) -> tuple[Axis, Tensor, list[Tensor]]:
        """The policies, each one's number in pymdp's order, and its three terms of -G."""
        t, q = self.t, self.q
        novelties = [
            self.novelty(array) if array.column is not None and self.s.terms[2] else None
            for array in (*self.A, *self.B)
        ]
        terms, number = [t.literal(0)] * 3, t.literal(0)
        first = self._controls(0)
        later: Axes = ()  # newest first, so that the longest runs of policies lie side by side
        in_turn: Axes = ()  # the same, oldest first
        for step in range(self.s.depth):
            if self.s.beam is not None and size_of(later) > self.s.beam:
                later, (number, *kept) = self._prune(later, terms, [number, *terms, *q], step)
                in_turn, terms, q = later, kept[:3], kept[3:]
            now = self._controls(step)
            if step:
                later, in_turn = now + later, in_turn + now
            order = (*later, *first, t.agents)
            q, gains = self._look_ahead(q, step, order, novelties)
            terms = [
                self._total([(old, 1.0), *new], order)
                for old, new in zip(terms, gains, strict=True)
            ]
            numbers = t.literal(np.arange(self.actions.size), *now)
            number = self._total([(number, self.actions.size), (numbers, 1.0)], order)

        axes = [*first, *in_turn]
        policies = Axis("policy", size_of(axes))

        def listed(x: Tensor) -> Tensor:
            whole = t.arranged(x, axes + [t.agents] * (t.agents in x.axes))
            return whole.renamed(axes, policies)

        return policies, listed(number), [listed(term) for term in terms]

    def _total(self, terms: Sequence[tuple[Tensor, float]], order: Axes) -> Tensor:
        """Terms with the same axes are added first, before they spread over all policies."""
        alike: dict[Axes, list[tuple[Tensor, float]]] = {}
        for x, factor in terms:
            alike.setdefault(tuple(a for a in order if a in x.axes), []).append((x, factor))
        axes = [axis for axis in order if any(axis in each for each in alike)]
        parts = [
            same if len(same) == 1 or len(own) == len(axes) else [(self.t.add(same, own), 1.0)]
            for own, same in alike.items()
        ]
        return self.t.add(list(itertools.chain(*parts)), axes)

    def _predict(self, x: Tensor, array: Array, q: list[Tensor], order: Axes) -> Tensor:
        """`expect`, with the outcome first and the policies' axes in their order."""
        for f in self._smallest_first(array.factors, q):
            present = [a for a in (*x.axes, *q[f].axes) if a != self.states[f]]
            axes = [a for a in x.axes if a in present and a not in order]
            x = self.t.dot(x, q[f], self.states[f], axes + [a for a in order if a in present])
        return self.t.arranged(
            x, sorted(x.axes, key=lambda a: order.index(a) if a in order else -1)
        )

    def _look_ahead(
        self, q: list[Tensor], step: int, order: Axes, novelties: list[Tensor | None]
    ) -> tuple[list[Tensor], list[list[tuple[Tensor, float]]]]:
        """The beliefs one step on, and the parts of that step's three terms."""
        t, after = self.t, []
        utility, about_states, about_counts = [], [], []
        for b, table, axis, novelty in zip(
            self.B, self.s.B, self.states, novelties[len(self.A) :], strict=True
        ):
            controls = self._controls(step, table.controls)
            ahead = self._predict(self.probabilities(b).renamed([b.key], *controls), b, q, order)
            after.append(ahead.renamed([b.outcome], axis))
            if novelty:
                gain = self._predict(novelty.renamed([b.key], *controls), b, q, order)
                about_counts.append((t.dot(ahead, gain, b.outcome), 1.0))
        for a, preferred, novelty in zip(self.A, self.C, novelties, strict=False):
            likelihood = self.probabilities(a)
            outcomes = self._predict(likelihood, a, after, order)
            if self.s.terms[0]:
                if self.steps in preferred.axes:
                    preferred = t.take(preferred, self.steps, t.literal(step))
                utility.append((t.dot(outcomes, preferred, a.outcome), 1.0))
            if self.s.terms[1]:  # the entropy of the outcome, less what the state leaves of it
                clarity = t.sum(t.each(X_LOG_X, likelihood), a.outcome)
                about_states.append((t.sum(t.each(X_LOG_X, outcomes), a.outcome), -1.0))
                about_states.append((self._predict(clarity, a, after, order), 1.0))
            if novelty:
                gain = self._predict(novelty, a, after, order)
                about_counts.append((t.dot(outcomes, gain, a.outcome), 1.0))
        return after, [utility, about_states, about_counts]

    def _prune(
        self, later: Axes, terms: list[Tensor], carried: list[Tensor], step: int
    ) -> tuple[Axes, list[Tensor]]:
        """Keep the best continuations of each first action, so that every action has a value."""
        t, branch = self.t, Axis("branch", size_of(later))
        beam = Axis(f"beam at {step}", self.s.beam or 0)
        order = (*later, *self._controls(0), t.agents)

        def branches(x: Tensor) -> Tensor:
            return t.arranged(x, [a for a in x.axes if a not in order] + list(order)).renamed(
                later, branch
            )

        chosen = t.best(branches(t.add([(x, 1.0) for x in terms])), branch, beam)
        return (beam,), [
            t.take(branches(x), branch, chosen) if any(a in later for a in x.axes) else x
            for x in carried
        ]

    def decide(self, job: Job) -> None:
        """q(policy) ∝ E exp(-gamma G), and the number of a policy drawn from it."""
        t = self.t
        policies, numbers, terms = self.plan()
        value = t.add([(term, 1.0) for term in terms], (policies, t.agents))
        logits = t.dot(value, self.setting["gamma"])
        if self.E:
            habit, *agents = self.E.axes
            each = Axis("continuation", policies.size // habit.size)
            habits = t.arranged(t.each(LOG, self.E), (habit, each, *agents))
            logits = t.add([(logits, 1.0), (habits.renamed([habit, each], policies), 1.0)])
        if Job.REPORT in job:
            for x in (numbers, t.softmax(logits), *terms):
                self.result.write(x)
            return
        if Job.DRAW in job:
            chosen = t.draw(t.softmax(t.dot(logits, self.setting["alpha"])), policies, self.uniform)
        else:
            chosen = t.best(logits, policies, one := Axis("best", 1)).renamed([one])
        per_action = policies.size // self.actions.size
        for firsts in np.indices(self.s.controls).reshape(-1, self.actions.size):
            self.result.write(
                t.take(t.literal(firsts.repeat(per_action), policies), policies, chosen)
            )


@functools.lru_cache(maxsize=256)
def program_for(structure: Structure, job: Job, own: tuple[str, ...], lanes: int) -> Program:
    equations = Equations(structure, own, lanes)
    if Job.INFER in job:
        equations.perceive(Job.LEARN in job)
    if job & (Job.REPORT | Job.DRAW | Job.BEST):
        equations.decide(job)
    else:
        equations.result.write(equations.free_energy)
    return assemble(equations.t, equations.result.column)
