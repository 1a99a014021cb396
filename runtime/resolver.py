"""The resolver: it puts a tick's intents in one fair order and hands them to the world."""

import functools
import operator
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from ..traces.records import WORLD
from .arrays import Array, Bools, Ints, Words, in_order, ordinals, read_only
from .claims import CLAIMED
from .codecs import SCALARS, ArrayOf, Unfit
from .errors import Breach, RunFailed, blame
from .hashing import derive_all, ranks, split
from .rng import Rng
from .rows import Columns, Rows, pick, rows_where
from .schedule import Handler
from .schema import PLAIN, column
from .sorting import stable_order
from .streams import Streams
from .system_context import SystemContext
from .values import Intent, Rejected
from .verdicts import Intents, Verdicts

if TYPE_CHECKING:
    from .moment import Moment

I = TypeVar("I", bound=Intent)  # noqa: E741

GONE = "the actor was removed"

_PRIORITY_AND_NAME = operator.itemgetter(0, 1)


def resolution_order(seed: int, tick: int, actors: Ints, keys: Words) -> Ints:
    """The order in which intents, given in order of actor, are resolved."""
    if len(actors) == 1:
        return np.zeros(1, np.int64)
    return stable_order(ranks(seed, tick, keys))


def resolve(now: "Moment") -> None:
    handlers = now.colony.schedule.handlers
    for kind, parts in now.intents.items():
        if kind not in handlers:
            raise RunFailed(
                f"tick {now.tick}, agent {parts[0].actors[0]}: nothing handles {kind.__name__}; "
                f"give the world a method marked @handles({kind.__name__})"
            )
    for handler in sorted(map(handlers.__getitem__, now.intents), key=_PRIORITY_AND_NAME):
        now.colony.catalogue.add(handler.kind)
        actors, keys, rows, _ = _in_actor_order(now.intents[handler.kind])
        verdicts = Verdicts(actors, rows)
        order = resolution_order(now.colony.seed, now.tick, actors, keys)
        (_as_batch if handler.batch else _one_by_one)(now, handler, verdicts, keys, order)
        now.verdicts[handler.kind] = verdicts


def _in_actor_order(parts: list[Intents]) -> Intents:
    actors, keys, rows, ordered = parts[0]
    if len(parts) == 1 and ordered:
        return parts[0]
    if len(parts) > 1:
        actors, keys = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
        rows = Rows.join([part.rows for part in parts])
    if not in_order(actors):
        order = actors.argsort(kind="stable")
        return Intents(actors[order], keys[order], rows.take(order))
    return Intents(actors, keys, rows)


class _HandlerContext(SystemContext):
    """It learns which intent is in hand from the count of verdicts, so the loop sets nothing."""

    def __init__(self, now: "Moment", name: str, actors: Ints, keys: Words, order: Ints) -> None:
        super().__init__(now, f"intent {name}", ("intent", name, now.tick))
        self._actors, self._keys, self._order = actors, keys, order
        self._said: list[Any] = []
        self._rng_at = -1

    @functools.cached_property
    def _seeds(self) -> Words:
        """A stream for each intent, in resolution order, that no other intent can move."""
        own = derive_all(split(self._now.colony.seed, *self._path), self._keys)
        return derive_all(own, ordinals(self._actors).view(np.uint64))[self._order]

    @functools.cached_property
    def _queue(self) -> list[int]:
        queue: list[int] = self._actors[self._order].tolist()
        return queue

    def _cause(self) -> int:
        return self._queue[len(self._said)]

    @property
    def rng(self) -> Rng:
        if self._rng_at != len(self._said):
            self._rng_at = len(self._said)
            self._rng = Rng(int(self._seeds[self._rng_at]))
        return self._rng

    def claim(self, name: str, key: Hashable = None) -> Rejected | None:
        return self._now.claims.take(name, key, self._cause(), self._said)


def _one_by_one(
    now: "Moment", handler: Handler, verdicts: Verdicts, keys: Words, order: Ints
) -> None:
    ctx = _HandlerContext(now, handler.name, verdicts.actors, keys, order)
    world, method, said = now.colony.world, handler.method, ctx._said
    leaving, left = now.colony.census.leaving, now.left
    intents, gone = verdicts.intents.objects, Rejected(GONE)
    try:
        for actor, row in zip(ctx._queue, order.tolist(), strict=True):
            if (leaving and actor in leaving) or (left and actor in left):
                said.append(gone)
            else:
                said.append(method(world, ctx, actor, intents[row]))
    except Exception as error:
        raise blame(
            now.tick, f"the handler of {handler.name} for agent {ctx._cause()}", error
        ) from error
    spoken = [verdict for verdict in said if verdict is not None]
    rejections = [verdict for verdict in spoken if type(verdict) is Rejected]
    try:
        if rejections:
            rejected = np.frombuffer(
                bytes([type(verdict) is Rejected for verdict in said]), np.bool_
            )
            _reject_each(verdicts, order[rejected], rejections)
        if len(spoken) > len(rejections):
            results = [
                None if type(said[i]) is Rejected else said[i] for i in order.argsort().tolist()
            ]
            classes: list[type] = []
            PLAIN.fix_each(results, classes)
            now.colony.catalogue.add_all(classes)
            verdicts.results = results
    except Unfit as error:
        raise RunFailed(
            f"tick {now.tick}, the handler of {handler.name}: what it returned {error.why}"
        ) from None


def _reject_each(verdicts: Verdicts, rows: Ints, rejections: list[Rejected]) -> None:
    alike = rejections.count(rejections[0]) == len(rejections)
    distinct = rejections[:1] if alike else dict.fromkeys(rejections)
    for rejection in distinct:
        SCALARS[str].fix(rejection.reason, [])
        SCALARS[int].fix(rejection.winner, [])
    if len(distinct) == 1:
        verdicts.reject(rows, str(rejections[0].reason), np.array(rejections[0].winner))
        return
    verdicts.reasons = sorted({str(rejection.reason) for rejection in distinct})
    code = {reason: n for n, reason in enumerate(verdicts.reasons, 1)}
    verdicts.codes[rows] = [code[rejection.reason] for rejection in rejections]
    if max(rejection.winner for rejection in distinct) > WORLD:
        verdicts.winners = np.full(len(verdicts.actors), WORLD)
        verdicts.winners[rows] = column(rejections, "winner")


class Batch(Generic[I]):
    """A tick's intents of one kind, in resolution order. Each field is a column: `batch.amount`."""

    def __init__(self, now: "Moment", verdicts: Verdicts, keys: Words, order: Ints) -> None:
        self._now, self._verdicts, self._keys, self._order = now, verdicts, keys, order
        self._claimed: Bools | None = None
        self.actors: Ints = pick(verdicts.actors, order)

    def __len__(self) -> int:
        return len(self._order)

    @functools.cached_property
    def intents(self) -> Any:
        """The columns, and as `.objects` the intents themselves."""
        return Columns(self._verdicts.intents.take(self._order))

    def __getattr__(self, field: str) -> Any:
        intents = self._verdicts.intents
        if field not in intents:
            return getattr(self.intents, field)
        cells = vars(self)[field] = pick(intents[field], self._order)
        return cells

    @functools.cached_property
    def rng(self) -> Streams:
        """A stream for each intent: the one that `ctx.rng` is in a handler of single intents."""
        name = self._verdicts.intents.kind.__name__
        return Streams(
            _HandlerContext(self._now, name, self._verdicts.actors, self._keys, self._order)._seeds
        )

    @property
    def applied(self) -> Bools:
        """Those not rejected so far."""
        return self._verdicts.codes[self._order] == 0  # type: ignore[no-any-return]

    def reject(self, where: Bools | Ints, reason: str, winners: Ints | None = None) -> None:
        """Reject some. The first reason given for an intent stands. `winners` is a whole column."""
        at = rows_where(where, len(self))
        assert at is not None
        if self._verdicts.reasons:
            at = at[self._verdicts.codes[self._order[at]] == 0]
        if self._claimed is not None and self._claimed[at].any():
            raise Breach(
                "it rejected an intent that had won a claim; make all checks before `claim`"
            )
        reason = SCALARS[str].fix(reason, [])
        self._verdicts.reject(
            self._order[at], reason, None if winners is None else np.asarray(winners)[at]
        )

    def claim(self, name: str, keys: Ints, where: Bools | None = None) -> Bools:
        """Let those not yet rejected claim a key each. Rejects the losers; gives the winners."""
        at = (self.applied if where is None else self.applied & where).nonzero()[0]
        won, holders = self._now.claims.take_all(name, np.asarray(keys)[at], self.actors[at])
        self._verdicts.reject(self._order[at[~won]], CLAIMED, holders[~won])
        winners = np.zeros(len(self), np.bool_)
        winners[at[won]] = True
        self._claimed = winners.copy() if self._claimed is None else self._claimed | winners
        return winners


def _as_batch(
    now: "Moment", handler: Handler, verdicts: Verdicts, keys: Words, order: Ints
) -> None:
    if leaving := now.left.union(now.colony.census.leaving):
        gone = np.isin(verdicts.actors[order], list(leaving))
        verdicts.reject(order[gone], GONE)
        order = order[~gone]
    ctx = SystemContext(now, f"intent {handler.name}", ("batch", handler.name, now.tick))
    try:
        results = handler.method(now.colony.world, ctx, Batch(now, verdicts, keys, order))
        if results is not None:
            verdicts.results = _results(results, verdicts, order)
    except Exception as error:
        raise blame(now.tick, f"the handler of {handler.name}", error) from error


def _results(results: object, verdicts: Verdicts, order: Ints) -> Array:
    if not isinstance(results, np.ndarray) or results.shape != order.shape:
        raise Breach(f"a batch handler returns None, or an array of {len(order)} results")
    placed = np.zeros(len(verdicts.actors), results.dtype)
    placed[order] = results
    placed[verdicts.codes != 0] = 0
    try:
        return read_only(ArrayOf(None, False).cast(placed))
    except Unfit as error:
        raise Breach(f"what it returned {error.why}") from None
