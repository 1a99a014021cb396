"""Exclusive claims within one tick: the first applied intent to claim a thing holds it."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .arrays import Ints
from .values import Rejected

CLAIMED = "claimed by another"


class Claims:
    def __init__(self) -> None:
        # For each name and key: the holder, and where its handler's verdict will stand.
        self._held: dict[str, dict[Hashable, tuple[int, list[Any], int]]] = {}
        self._batches: dict[str, tuple[Ints, Ints]] = {}  # turned into the above only if needed

    def take(self, name: str, key: Hashable, actor: int, verdicts: list[Any]) -> Rejected | None:
        """Claim for the intent whose verdict comes next. It lapses if that is a rejection."""
        held = self._of(name)
        holder = _holder(held.get(key))
        if holder is not None:
            return Rejected(CLAIMED, holder)
        held[key] = actor, verdicts, len(verdicts)
        return None

    def take_all(self, name: str, keys: Ints, actors: Ints) -> tuple[Any, Ints]:
        """Claim in order. Returns who won, as a mask, and the holder of each key."""
        distinct, first, which = np.unique(keys, return_index=True, return_inverse=True)
        holders = actors[first]
        won = np.zeros(len(keys), np.bool_)
        won[first] = True
        if name not in self._held and name not in self._batches:
            self._batches[name] = distinct, holders
        else:
            held = self._of(name)
            for i, key in enumerate(distinct.tolist()):
                if (holder := _holder(held.get(key))) is None:
                    held[key] = int(holders[i]), [], 0
                else:
                    holders[i], won[first[i]] = holder, False
        return won, holders[which]

    def _of(self, name: str) -> dict[Hashable, tuple[int, list[Any], int]]:
        if name not in self._held:
            keys, holders = self._batches.pop(name, (np.arange(0), np.arange(0)))
            self._held[name] = {
                k: (h, [], 0) for k, h in zip(keys.tolist(), holders.tolist(), strict=True)
            }
        return self._held[name]


def _holder(claim: tuple[int, list[Any], int] | None) -> int | None:
    if claim is None:
        return None
    holder, verdicts, at = claim
    return None if at < len(verdicts) and type(verdicts[at]) is Rejected else holder
