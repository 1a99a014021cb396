"""The generators of stepping actors, whose first draws are made for the whole crowd at once.

A word costs 400 ns in Python's integers and 30 ns in NumPy, and SplitMix64's n-th word needs no
earlier one. So when one actor asks for its n-th word, every actor's is made.
"""

from typing import Any

from .arrays import Words
from .bits import MASK
from .hashing import GAMMA, mix, mix_all
from .rng import Rng, fraction

DEPTH = 8  # draws of each actor
CROWD = 32  # the fewest actors that repay NumPy's overhead

# `Rng.below` never draws again if n is under the first of these and its bits under the second.
_SMALL = 1 << 29
_SURE = (1 << 63) - _SMALL
_PER_GAMMA = pow(GAMMA, -1, 1 << 64)


class Crowd:
    """For each depth, a column of every actor's draw in each form, made when first wanted."""

    def __init__(self, seeds: Words) -> None:
        self.seeds, self.depth = seeds, DEPTH if len(seeds) >= CROWD else 0
        self.bits: list[Any] = [None] * DEPTH
        self.fractions: list[Any] = [None] * DEPTH

    def bits_at(self, depth: int) -> Any:
        self.bits[depth] = (self._words(depth) >> 1).tolist()
        return self.bits[depth]

    def fractions_at(self, depth: int) -> Any:
        self.fractions[depth] = fraction(self._words(depth)).tolist()
        return self.fractions[depth]

    def _words(self, depth: int) -> Words:
        return mix_all(self.seeds + ((depth + 1) * GAMMA & MASK))


class Ahead(Rng):
    """The generator of whichever actor is stepping: the one in row `row` of the crowd."""

    __slots__ = ("_bits", "_crowd", "_depth", "_fractions", "drawn", "row")

    def __init__(self, crowd: Crowd) -> None:
        self._crowd, self._depth = crowd, crowd.depth
        self._bits, self._fractions = crowd.bits, crowd.fractions
        self.row = self.drawn = 0

    @property
    def seed(self) -> int:  # type: ignore[override]
        seed: int = self._crowd.seeds.item(self.row)
        return seed

    @property
    def state(self) -> int:
        return (self.seed + self.drawn * GAMMA) & MASK

    @state.setter
    def state(self, state: int) -> None:
        self.drawn = (state - self.seed) * _PER_GAMMA & MASK

    def next(self) -> int:
        self.drawn = drawn = self.drawn + 1
        return mix((self._crowd.seeds.item(self.row) + drawn * GAMMA) & MASK)

    def below(self, n: int) -> int:
        drawn = self.drawn
        if drawn < self._depth and 1 <= n < _SMALL:
            bits: int = (self._bits[drawn] or self._crowd.bits_at(drawn))[self.row]
            if bits < _SURE:
                self.drawn = drawn + 1
                return bits % n
        return Rng.below(self, n)

    def random(self) -> float:
        drawn = self.drawn
        if drawn < self._depth:
            self.drawn = drawn + 1
            return (self._fractions[drawn] or self._crowd.fractions_at(drawn))[self.row]  # type: ignore[no-any-return]
        return Rng.random(self)
