"""The SplitMix64 generator. Its draws are written once, and compile as they stand in kernels."""

from collections.abc import MutableSequence, Sequence
from typing import Any, TypeVar

import numpy as np

from . import hashing, maths
from .arrays import Array
from .bits import MASK
from .hashing import GAMMA, mix
from .jit import Lent, portable

T = TypeVar("T")

#: How a generator looks to a kernel.
RECORD = np.dtype([("state", np.uint64)])

_TOP = (1 << 63) - 1
_UNIT = 1 / (1 << 53)
_DIRECT = 16  # counts up to here are drawn one event at a time


@portable
def fraction(word: Any) -> Any:
    """A word's top 53 bits as a float in [0, 1)."""
    return (word >> 11) * _UNIT


class Rng(Lent):
    """One stream of random numbers."""

    __slots__ = ("seed", "state")

    def __init__(self, seed: int) -> None:
        self.seed = self.state = seed & MASK

    def split(self, *names: str | int) -> "Rng":
        """The stream of that name under this one, whatever has been drawn from either."""
        return Rng(hashing.split(self.seed, *names))

    def lend(self) -> Any:
        return np.array([(self.state,)], RECORD)[0]

    def reclaim(self, lent: Any) -> None:
        self.state = int(lent["state"])

    def next(self) -> int:
        """64 random bits."""
        self.state = state = (self.state + GAMMA) & MASK
        return mix(state)

    def below(self, n: int) -> int:
        """An integer from 0 to n - 1, without bias."""
        if n < 1:
            raise ValueError("below(n) needs n of 1 or more")
        while True:
            bits = self.next() >> 1
            value = bits % n
            if bits - value <= _TOP - n + 1:  # else it fell in the last, partial run of n values
                return value

    def between(self, low: int, high: int) -> int:
        """An integer from low to high, both included."""
        if high < low:
            raise ValueError("between(low, high) needs low <= high")
        return low + self.below(high - low + 1)

    def random(self) -> float:
        """A float in [0, 1)."""
        return fraction(self.next())  # type: ignore[no-any-return]

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def choice(self, items: Sequence[T]) -> T:
        count = len(items)
        if count == 0:
            raise ValueError("choice needs at least one item")
        return items[self.below(count)]

    def weighted(self, weights: Sequence[float] | Array) -> int:
        """An index, drawn in proportion to its weight."""
        whole = 0.0
        for i in range(len(weights)):
            if not weights[i] >= 0:
                raise ValueError("weighted needs weights of 0 or more")
            whole += float(weights[i])
        if not 0.0 < whole < maths.INF:
            raise ValueError("weighted needs a positive, finite sum of weights")
        target = self.random() * whole
        reached, chosen = 0.0, 0
        for i in range(len(weights)):
            if weights[i] > 0:
                reached += float(weights[i])
                chosen = i
                if target < reached:
                    break
        return chosen

    def shuffle(self, items: MutableSequence[Any] | Array) -> None:
        """Shuffle a list or an array in place, along its first axis."""
        order = list(range(len(items)))
        for i in range(len(order) - 1, 0, -1):
            j = self.below(i + 1)
            order[i], order[j] = order[j], order[i]
        before = items.copy()  # type: ignore[union-attr]
        for i in range(len(order)):
            items[i] = before[order[i]]

    def sample(self, items: Sequence[T], k: int) -> list[T]:
        """k of the items, without replacement, in random order. The cost follows k alone."""
        if not 0 <= k <= len(items):
            raise ValueError("sample(items, k) needs k from 0 to the number of items")
        moved = {0: 0}  # Fisher and Yates's swaps, held sparsely
        drawn = []
        for i in range(k):
            j = i + self.below(len(items) - i)
            drawn.append(items[moved.setdefault(j, j)])
            moved[j] = moved.setdefault(i, i)
        return drawn

    def normal(self, mean: float = 0.0, deviation: float = 1.0) -> float:
        while True:  # Marsaglia's polar method
            u, v = self.uniform(-1.0, 1.0), self.uniform(-1.0, 1.0)
            s = u * u + v * v
            if 0.0 < s < 1.0:
                return mean + deviation * u * maths.sqrt(-2.0 * maths.log(s) / s)

    def exponential(self, mean: float = 1.0) -> float:
        if not mean >= 0:
            raise ValueError("exponential needs a mean of 0 or more")
        return mean * (0.0 - maths.log(1.0 - self.random()))

    def gamma(self, shape: float, scale: float = 1.0) -> float:
        if not (0 < shape < maths.INF and scale >= 0):
            raise ValueError("gamma needs a positive, finite shape and a scale of 0 or more")
        boost = maths.pow(1.0 - self.random(), 1.0 / shape) if shape < 1 else 1.0
        d = (shape + 1.0 if shape < 1 else shape) - 1.0 / 3.0
        c = 1.0 / maths.sqrt(9.0 * d)
        while True:  # Marsaglia and Tsang's method
            x = self.normal(0.0, 1.0)
            v = 1.0 + c * x
            v = v * v * v
            if v > 0.0 and maths.log(self.random()) < 0.5 * x * x + d * (1.0 - v + maths.log(v)):
                return d * v * boost * scale

    def binomial(self, n: int, probability: float) -> int:
        if not (n >= 0 and 0 <= probability <= 1):
            raise ValueError("binomial needs n of 0 or more and a probability from 0 to 1")
        count, left, p = 0, n + 0, float(probability)
        while left > _DIRECT:  # draw the median of the trials' uniforms, and keep one side
            a = 1 + left // 2
            lower = self.gamma(float(a), 1.0)
            median = lower / (lower + self.gamma(float(left + 1 - a), 1.0))
            if median >= p:
                left, p = a - 1, p / median
            else:
                count, left, p = count + a, left - a, (p - median) / (1.0 - median)
        for _ in range(left):
            count += self.chance(p)
        return count

    def poisson(self, mean: float) -> int:
        if not 0 <= mean <= 1e18:
            raise ValueError("poisson needs a mean from 0 to 1e18")
        count, left = 0, float(mean)
        while left > _DIRECT:  # jump to the time of the m-th event
            m = int(left * 0.875)
            arrival = self.gamma(float(m), 1.0)
            if arrival >= left:
                return count + self.binomial(m - 1, left / arrival)
            count, left = count + m, left - arrival
        floor, product = maths.exp(-left), self.random()
        while product > floor:
            count, product = count + 1, product * self.random()
        return count


DRAWS = [
    portable(method)
    for name, method in vars(Rng).items()
    if not name.startswith("_") and name not in ("seed", "state", "split", "lend", "reclaim")
]
