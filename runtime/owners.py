"""Checking state after it may have changed: its types, and that no two fields share an object."""

import collections
import functools
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

from .codecs import Alias, Codec, Owned, Unfit
from .errors import RunFailed
from .schema import column, fields_of

Owner = int | str  # an actor's id, or a phrase such as "the world"


class Owners:
    """Who holds each mutable object. A shared one would come back from a snapshot as two."""

    def __init__(self) -> None:
        # It keeps the objects alive, so their addresses hold.
        self._held: dict[Owner, Owned] = collections.defaultdict(list)
        self._holder: dict[int, tuple[Owner, str]] = {}

    def release(self, owners: Iterable[Owner]) -> None:
        held, holder = self._held, self._holder
        if held:
            for address in map(id, chain.from_iterable(map(held.pop, owners, repeat(())))):
                del holder[address]

    def check(self, tick: int, owners: Sequence[Owner], states: Sequence[Any]) -> None:
        """Fix the fields of `states`, all of one class, in place. Release their owners first."""
        cls = type(states[0])
        aliases: list[tuple[Owner, str, object]] = []
        owned: Owned = []
        fields = fields_of(cls).fields
        if len(states) > 2:
            fields = self._left_by_columns(owners, states, fields)
        for name, codec in fields.items():
            for at, state in enumerate(states):
                owner, value = owners[at], getattr(state, name)
                try:
                    fixed = codec.fix(value, owned)
                except Unfit as error:
                    raise _refusal(tick, owner, cls, str(error.under(name))) from None
                except RecursionError:
                    raise _refusal(
                        tick, owner, cls, f"{name} contains itself, or nests too deep"
                    ) from None
                if fixed is not value:
                    setattr(state, name, fixed)
                while owned:
                    item = owned.pop()
                    if type(item) is Alias:
                        aliases.append((owner, name, item.base))
                    elif id(item) in self._holder:
                        raise self._shared(tick, owner, cls, name, item)
                    else:
                        self._holder[id(item)] = owner, name
                        self._held[owner].append(item)
        for owner, name, base in aliases:
            if id(base) in self._holder:
                raise self._shared(tick, owner, cls, name, base)
        if cls.__struct_config__.dict:
            for owner, state in zip(owners, states, strict=True):
                for name in state.__dict__:
                    if not isinstance(getattr(cls, name, None), functools.cached_property):
                        raise _refusal(
                            tick, owner, cls, f"{name} is not declared; give it a type in the class"
                        )

    def _left_by_columns(
        self, owners: Sequence[Owner], states: Sequence[Any], fields: dict[str, Codec]
    ) -> dict[str, Codec]:
        """Check each field of all the states at once. Gives those that need a closer look."""
        left, flat = {}, []
        for name, codec in fields.items():
            values = column(states, name)
            if codec.mutable and codec.all_flat(values) and self._take(owners, name, values):
                flat.append(values)
            elif codec.mutable or not codec.all_fit(values):
                left[name] = codec
        if flat:
            self._held.update(zip(owners, map(list, zip(*flat, strict=True)), strict=True))
        return left

    def _take(self, owners: Sequence[Owner], name: str, values: list[Any]) -> bool:
        holders = dict(zip(map(id, values), zip(owners, repeat(name)), strict=True))
        if len(holders) < len(values) or not self._holder.keys().isdisjoint(holders.keys()):
            return False
        self._holder |= holders
        return True

    def _shared(self, tick: int, owner: Owner, cls: type, name: str, item: object) -> RunFailed:
        other, field = self._holder[id(item)]
        place = (
            "another place in itself"
            if (other, field) == (owner, name)
            else f"field {field} of {_name(other)}"
        )
        return _refusal(
            tick, owner, cls, f"{name} shares a {type(item).__name__} with {place}; store a copy"
        )


def _name(owner: Owner) -> str:
    return owner if isinstance(owner, str) else f"agent {owner}"


def _refusal(tick: int, owner: Owner, cls: type, why: str) -> RunFailed:
    return RunFailed(f"tick {tick}, {_name(owner)} ({cls.__name__}): field {why}")
