"""What became of a tick's intents: as a record, and as the outcomes that agents read next tick."""

import functools
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..traces.encoding import (
    array_from_map,
    array_to_map,
    column_array,
    from_gaps,
    is_array,
    to_column,
    to_gaps,
)
from ..traces.records import WORLD, IntentBlock
from .arrays import Bools, Ints, locate
from .codecs import Source
from .rows import Cells, Columns, Rows, pick
from .schema import PLAIN
from .values import Outcome


class Verdicts:
    """One kind's intents, in order of actor. A code is 0 if applied, or n for `reasons[n - 1]`."""

    def __init__(self, actors: Ints, intents: Rows) -> None:
        self.actors, self.intents = actors, intents
        self.codes: Ints = np.zeros(len(actors), np.int64)
        self.reasons: list[str] = []
        self.winners: Ints | None = None
        self.results: Cells | None = None

    def reject(self, rows: Ints, reason: str, winners: Ints | None = None) -> None:
        if len(rows):
            if reason not in self.reasons:
                self.reasons.append(reason)
            self.codes[rows] = self.reasons.index(reason) + 1
            if winners is not None and winners.max() > WORLD:
                if self.winners is None:
                    self.winners = np.full(len(self.actors), WORLD)
                self.winners[rows] = winners

    def block(self) -> IntentBlock:
        if self.reasons != (ordered := sorted(self.reasons)):  # so that no handler's style shows
            self.codes = np.array([0, *(ordered.index(reason) + 1 for reason in self.reasons)])[
                self.codes
            ]
            self.reasons = ordered
        block = IntentBlock(
            self.intents.kind.__name__, to_gaps(self.actors), self.intents.stored(), self.reasons
        )
        if self.reasons:
            block.verdicts = to_column(self.codes)
        if self.winners is not None:
            block.winners = to_column(self.winners)
        if self.results is not None:
            block.results = (
                array_to_map(self.results) if isinstance(self.results, np.ndarray) else self.results
            )
        return block

    @classmethod
    def load(cls, block: IntentBlock, find: Callable[[str], type]) -> "Verdicts":
        actors = from_gaps(block.actors)
        loaded = cls(actors, Rows.load(block.kind, len(actors), block.fields, find))
        loaded.reasons = block.reasons
        if block.verdicts is not None:
            loaded.codes = column_array(block.verdicts)
        if block.winners is not None:
            loaded.winners = column_array(block.winners)
        if is_array(block.results):
            loaded.results = array_from_map(block.results)
        elif block.results is not None:
            loaded.results = PLAIN.load_each(block.results, Source(find=find))
        return loaded

    def outcomes(self, rows: Ints | None = None) -> list[Outcome]:
        """As objects: those in `rows`, or all."""
        intents = self.intents if rows is None else self.intents.take(rows)
        some: Any = slice(None) if rows is None else rows
        codes = self.codes[some]
        applied = (codes == 0).tolist()
        columns = [
            intents.objects,
            applied,
            np.array([None, *self.reasons], object)[codes].tolist(),
        ]
        if self.winners is not None:
            columns.append([None if w == WORLD else w for w in self.winners[some].tolist()])
        if self.results is not None:
            results = self.results if rows is None else pick(self.results, rows)
            if isinstance(results, np.ndarray):
                results = [
                    r if ok else None for r, ok in zip(results.tolist(), applied, strict=True)
                ]
            columns += [repeat(None)] * (self.winners is None) + [results]
        return list(map(Outcome, *columns))


class Outcomes:
    """What became of a cohort's intents of one kind. `rows` are the members that made them."""

    def __init__(self, verdicts: Verdicts, members: Ints) -> None:
        self._verdicts = verdicts
        self._at, self.rows = locate(members, verdicts.actors)
        self._all = len(self._at) == len(verdicts.actors)

    def __len__(self) -> int:
        return len(self.rows)

    def _mine(self, cells: Any) -> Any:
        return cells if self._all else pick(cells, self._at)

    @functools.cached_property
    def intents(self) -> Any:
        """Their fields, as columns: `outcomes.intents.amount`."""
        intents = self._verdicts.intents
        return Columns(intents if self._all else intents.take(self._at))

    @functools.cached_property
    def applied(self) -> Bools:
        return self._mine(self._verdicts.codes) == 0  # type: ignore[no-any-return]

    def rejected_for(self, reason: str) -> Bools:
        reasons = self._verdicts.reasons
        code = reasons.index(reason) + 1 if reason in reasons else -1
        return self._mine(self._verdicts.codes) == code  # type: ignore[no-any-return]

    @property
    def winners(self) -> Ints:
        """Who beat each to its claim, or -1."""
        winners = self._verdicts.winners
        return np.full(len(self), WORLD) if winners is None else pick(winners, self._at)

    @property
    def results(self) -> Any:
        """What the handler returned: an array from a batch handler, and otherwise a list."""
        results = self._verdicts.results
        return [None] * len(self) if results is None else pick(results, self._at)


class Intents(NamedTuple):
    """Intents of one kind on their way to the resolver."""

    actors: Ints
    keys: Any  # the actors' lineage keys
    rows: Rows
    in_order: bool = False  # known to be in order of actor
