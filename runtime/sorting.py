"""Sorting hashes, which is what putting a tick's intents in their fair order comes to."""

import numpy as np

from .arrays import Ints, Words
from .jit import Kernel

_MANY = 512  # below this, NumPy's own stable sort is the quickest without a kernel
_CROWDED = 64  # words in one bucket


def stable_order(words: Words) -> Ints:
    """A stable argsort, which is quick because hashes are evenly spread."""
    if Kernel.in_use and _by_buckets.compiled(words, order := np.empty(len(words), np.int64)):
        return order
    if len(words) < _MANY:
        return words.argsort(kind="stable")
    # With the row in their low bits, a plain sort of the words is far quicker than an argsort.
    low = np.uint64((1 << len(words).bit_length()) - 1)
    tagged = words & ~low | np.arange(len(words), dtype=np.uint64)
    tagged.sort()
    order = (tagged & low).view(np.int64)
    close = ((tagged[1:] ^ tagged[:-1]) <= low).nonzero()[0]  # the dropped bits decide these
    if (words[order[close]] > words[order[close + 1]]).any():
        order = order[words[order].argsort(kind="stable")]  # nearly sorted, so this is quick
    return order


@Kernel
def _by_buckets(words: Words, order: Ints) -> bool:
    """Deal the rows out by their words' top bits, and then put right the few that share a bucket.

    It gives up where that would be slow, as when one actor has made many intents.
    """
    bits = 2
    while 1 << bits < len(words):
        bits += 1
    shift, ends = np.uint64(64 - bits), np.zeros((1 << bits) + 1, np.uint32)
    for word in words:
        ends[(word >> shift) + np.uint64(1)] += 1
    total = fullest = np.uint32(0)
    for bucket in range(len(ends)):
        fullest = max(fullest, ends[bucket])
        ends[bucket] = total = total + ends[bucket]
    if fullest > _CROWDED:
        return False
    for row, word in enumerate(words):
        order[ends[word >> shift]] = row
        ends[word >> shift] += 1
    for place in range(1, len(order)):
        row, at = order[place], place
        while at and words[order[at - 1]] > words[row]:
            order[at], at = order[at - 1], at - 1
        order[at] = row
    return True
