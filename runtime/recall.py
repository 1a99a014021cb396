"""Finding the nearest of many vectors, with the same answer on every machine."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array, Floats, read_only
from .jit import kernel


def similarity(rows: Array, query: Array | Sequence[float]) -> Floats:
    """The dot product of each row with `query`. For an oracle's embeddings it is the cosine."""
    rows, vector = np.asarray(rows), np.array(query, np.float64)
    scores = np.zeros(len(rows))
    if len(rows):
        if rows.ndim != 2 or vector.shape != rows.shape[1:]:
            raise ValueError(f"rows of shape {rows.shape} do not fit a query of {vector.shape}")
        kind = np.float32 if rows.dtype == np.float32 else np.float64
        _products(scores, read_only(np.ascontiguousarray(rows, kind)), vector)
    return scores


@kernel
def _products(scores: Floats, rows: Array, query: Floats) -> None:
    """Four running sums in a fixed order, since one would wait on each addition."""
    width = len(query)
    whole = width - width % 4
    for i in range(len(rows)):
        row = rows[i]
        a = b = c = d = 0.0
        for j in range(0, whole, 4):
            a += np.float64(row[j]) * query[j]
            b += np.float64(row[j + 1]) * query[j + 1]
            c += np.float64(row[j + 2]) * query[j + 2]
            d += np.float64(row[j + 3]) * query[j + 3]
        for j in range(whole, width):
            a += np.float64(row[j]) * query[j]
        scores[i] = (a + b) + (c + d)


def top_k(scores: Array | Sequence[float], k: int) -> list[int]:
    """The places of the `k` highest scores, best first. Of equals, the earlier comes first."""
    costs = -np.asarray(scores, np.float64)
    if k < 0 or costs.ndim != 1 or np.isnan(costs).any():
        raise ValueError("top_k needs a vector with no NaN, and k of 0 or more")
    # Only the k-th value is taken from the partition, whose order differs between machines.
    bar = np.partition(costs, k - 1)[k - 1] if 0 < k < len(costs) else np.inf
    within = (costs <= bar).nonzero()[0]
    best: list[int] = within[costs[within].argsort(kind="stable")[:k]].tolist()
    return best
