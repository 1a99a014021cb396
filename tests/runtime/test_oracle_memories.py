import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.typing import NDArray

from tickwork import Agent, Log, Value, World, field, similarity, top_k
from tickwork.runtime import recall, snapshots


@given(st.lists(st.sampled_from([-np.inf, -1.0, -0.0, 0.0, 0.5, np.inf])), st.integers(0, 9))
def test_top_k_is_a_stable_sort_cut_short(scores, k):
    assert top_k(scores, k) == sorted(range(len(scores)), key=lambda i: -scores[i])[:k]


@pytest.mark.parametrize("width", [1, 7, 384])
def test_similarity_has_the_same_bits_compiled_interpreted_and_in_any_layout(width):
    numbers = np.random.default_rng(width).normal(size=(21, width)).astype(np.float32)
    rows, query = numbers[1:], numbers[0].astype(np.float64)
    interpreted = np.zeros(20)
    recall._products.function(interpreted, rows, query)
    assert similarity(rows, query).tobytes() == interpreted.tobytes()
    assert similarity(np.asfortranarray(rows), query).tobytes() == interpreted.tobytes()
    assert interpreted == pytest.approx(rows @ query)
    with pytest.raises(ValueError, match="do not fit"):
        similarity(rows, np.zeros(width + 1))


class Memory(Value):
    vector: NDArray[np.float32]
    weight: float = 1


class Rememberer(Agent):
    initial: int = 0
    memories: Log[Memory] = field(default_factory=Log)
    scores: list[float] = []

    def setup(self, ctx):
        self.memories.extend(self.memory(ctx) for _ in range(self.initial))

    def memory(self, ctx):
        return Memory(np.array([ctx.rng.random() for _ in range(8)]))  # not yet float32

    async def step(self, ctx):
        self.memories.append(self.memory(ctx))
        scores = similarity(self.memories.column("vector"), self.memories[0].vector)
        scores = scores * self.memories.column("weight")
        self.scores = [scores[i] for i in top_k(scores, 3)]


def test_recall_is_the_same_in_a_restored_colony(play):
    assert len(play(World, (Rememberer, 2), ticks=40).agent(1).memories) == 40


def test_what_a_snapshot_adds_follows_what_was_added(start):
    def added_bytes(initial):
        run = start(World, {"kind": Rememberer, "initial": initial})
        before = snapshots.take(run.colony)
        run.step(40)
        after = snapshots.take(run.colony)
        new = [blob for name, blob in after.blobs.items() if name not in before.blobs]
        return len(after.state) + sum(map(len, new))

    assert added_bytes(3200) == pytest.approx(added_bytes(32), abs=8)
