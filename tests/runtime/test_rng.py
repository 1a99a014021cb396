import math
from collections import Counter

import numpy as np
import pytest

from tickwork.runtime import hashing, streams
from tickwork.runtime.ahead import Ahead, Crowd
from tickwork.runtime.jit import Kernel, kernel
from tickwork.runtime.rng import Rng
from tickwork.runtime.streams import Streams

# The first outputs of java.util.SplittableRandom.nextLong, as unsigned integers.
SPLITMIX64 = {
    0: [
        16294208416658607535,
        7960286522194355700,
        487617019471545679,
        17909611376780542444,
        1961750202426094747,
    ],
    314: [
        5878044835761123444,
        8568241209322654595,
        8290221340137925018,
        11967071248901385630,
        16390314749769005265,
    ],
    1234567: [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
        4593380528125082431,
        16408922859458223821,
    ],
    18446744073709551615: [
        16490336266968443936,
        16834447057089888969,
        4048727598324417001,
        7862637804313477842,
        13015481187462834606,
    ],
}


@pytest.mark.parametrize("seed", SPLITMIX64)
def test_words_match_the_reference_generator(seed):
    rng = Rng(seed)
    assert [rng.next() for _ in range(5)] == SPLITMIX64[seed]


@kernel
def compiled_fnv(data):
    return hashing.fnv1a(data)


@pytest.mark.parametrize(
    ("data", "expected"),
    [(b"", 0xCBF29CE484222325), (b"a", 0xAF63DC4C8601EC8C), (b"foobar", 0x85944171F73967E8)],
)
def test_fnv1a_matches_the_reference(data, expected):
    assert hashing.fnv1a(data) == compiled_fnv(data) == expected


def test_the_encoding_is_pinned():
    assert hashing.encode((None, True, -129, 0.5, "é", b"\0")).hex(" ", -1) == (
        "74 2c 00 00 00 6e 00 00 00 00 62 01 00 00 00 01 69 02 00 00 00 7f ff "
        "66 08 00 00 00 00 00 00 00 00 00 e0 3f 73 02 00 00 00 c3 a9 79 01 00 00 00 00"
    )
    keys = [(1,), (1.0,), (True,), ("1",), (b"1",), ("a", "b"), ("ab",), (("a", "b"),), (), (None,)]
    assert len({hashing.stable_hash(*key) for key in keys}) == len(keys)


def test_splits_and_draws_are_pinned():
    assert hashing.stable_hash("goat", 7) == 5202043469658873706
    assert Rng(314).split("region", 2).seed == 2137790395684624600
    assert everything(Rng(314)) == (
        (3, 2, 2, [5, 1, 3], [3, 4, 5, 1, 2, 0]),
        (
            0.5268840645372396,
            -1.0565131551545637,
            3.288415792518242,
            0.014707653920091593,
            21.49915769014764,
        ),
        (2, 303, 277),
    )


def test_a_split_does_not_depend_on_earlier_draws():
    used = Rng(5)
    used.normal()
    assert used.split("a", 1).next() == Rng(5).split("a").split(1).next()


def everything(rng):
    deck = np.arange(6)
    rng.shuffle(deck)
    return (
        (rng.below(10), rng.between(-3, 3), rng.choice(deck), rng.sample(deck, 3), list(deck)),
        (rng.random(), rng.normal(), rng.exponential(2.0), rng.gamma(0.3), rng.gamma(4, 2.0)),
        (rng.weighted(np.array([0.0, 1.0, 2.5])), rng.poisson(300.0), rng.binomial(900, 0.3)),
    )


def test_a_kernel_draws_what_python_draws_and_hands_the_state_back():
    compiled = kernel(everything)
    for seed in range(50):
        ours, lent = Rng(seed), Rng(seed)
        assert compiled(lent) == everything(ours)
        assert lent.state == ours.state


N = 40_000
MOMENTS = {
    "below": ((7,), 3, 4),
    "between": ((-2, 2), 0, 2),
    "random": ((), 0.5, 1 / 12),
    "uniform": ((2, 8), 5, 3),
    "chance": ((0.2,), 0.2, 0.16),
    "weighted": ((np.array([1.0, 0.0, 3.0]),), 1.5, 0.75),
    "normal": ((3, 2), 3, 4),
    "exponential": ((2,), 2, 4),
    "gamma": ((0.4, 2), 0.8, 1.6),
    "gamma large": ((30, 0.5), 15, 7.5),
    "poisson": ((3.5,), 3.5, 3.5),
    "poisson large": ((4000,), 4000, 4000),
    "binomial": ((10, 0.3), 3, 2.1),
    "binomial large": ((100_000, 0.01), 1000, 990),
}


@pytest.mark.parametrize("case", MOMENTS)
def test_a_column_of_streams_has_the_right_moments_and_each_row_draws_as_if_alone(
    case, monkeypatch
):
    monkeypatch.setattr(streams._Patience, "draws_left", 0)
    args, mean, variance = MOMENTS[case]
    name = case.split()[0]
    seeds = hashing.derive_all(1, np.arange(N, dtype=np.uint64))
    drawn = getattr(compiled := Streams(seeds), name)(*args)
    assert abs(drawn.mean() - mean) < 4 * math.sqrt(variance / N)
    assert drawn.var() == pytest.approx(variance, rel=0.07)
    alone = [getattr(Rng(1).split(row), name)(*args) for row in range(40)]
    assert drawn[:40].tolist() == alone

    monkeypatch.setattr(streams._Patience, "draws_left", 40)
    monkeypatch.setattr(Kernel, "in_use", False)
    few = Streams(seeds[:40])
    assert getattr(few, name)(*args).tolist() == alone
    assert (streams._Patience.draws_left, Kernel.in_use) == (0, False)
    assert few.random().tolist() == compiled.random()[:40].tolist()


def test_below_has_no_bias_where_a_plain_remainder_would():
    rng, n = Rng(3), 3 << 61
    assert sum(rng.below(n) < 1 << 61 for _ in range(6000)) == pytest.approx(2000, abs=150)


def test_every_order_is_as_likely():
    rng, seen = Rng(9), Counter()
    for _ in range(6000):
        items = [0, 1, 2]
        rng.shuffle(items)
        seen[tuple(items)] += 1
    assert len(seen) == 6
    assert all(abs(count - 1000) < 120 for count in seen.values())
    assert len(set(rng.sample(range(10**12), 50))) == 50


def test_drawing_from_some_streams_leaves_the_others_alone():
    streams = Streams(np.arange(4, dtype=np.uint64))
    streams[np.array([False, True, True, False])][1:].random()
    streams[0].next()
    skipped = [1, 0, 1, 0]
    expected = [[rng.random() for _ in range(2)][skipped[rng.seed]] for rng in map(Rng, range(4))]
    assert streams.random().tolist() == expected


@pytest.mark.parametrize("crowd", [3, 100])
def test_words_made_ahead_are_the_words_of_the_plain_generator(crowd):
    ahead = Ahead(Crowd(np.arange(crowd, dtype=np.uint64)))
    for row in (2, 0):
        ahead.row, ahead.drawn = row, 0
        plain = Rng(row)
        assert everything(ahead) == everything(plain)
        ahead.reclaim(plain.lend())
        assert ahead.next() == plain.next()


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("below", (0,)),
        ("choice", ([],)),
        ("weighted", ([0, 0],)),
        ("weighted", ([2, -1],)),
        ("sample", ([1], 2)),
        ("gamma", (math.nan,)),
        ("poisson", (math.inf,)),
        ("binomial", (3, 1.5)),
    ],
)
def test_impossible_parameters_are_refused(name, args):
    with pytest.raises(ValueError, match=name):
        getattr(Rng(0), name)(*args)


def seed_whose_first_word_is(word):
    """SplitMix64's finaliser, undone."""
    for shift, factor in ((31, 0x94D0_49BB_1331_11EB), (27, 0xBF58_476D_1CE4_E5B9), (30, 1)):
        word ^= (word >> shift) ^ (word >> 2 * shift)
        word = word * pow(factor, -1, 1 << 64) % (1 << 64)
    return (word - hashing.GAMMA) % (1 << 64)


@pytest.mark.parametrize("n", [1, 3, (1 << 29) - 3, 1 << 29, (1 << 62) + 1])
def test_draws_made_ahead_are_the_plain_ones_even_where_a_biased_word_is_passed_over(n):
    tops = [(1 << 64) - 1 - gap for gap in (0, 2, 4, 1 << 29, 1 << 30, 1 << 31)]
    seeds = [*map(seed_whose_first_word_is, tops), *range(40)]
    assert [Rng(seed).next() for seed in seeds[:6]] == tops
    ahead = Ahead(Crowd(np.array(seeds, np.uint64)))
    for ahead.row, seed in enumerate(seeds):
        ahead.drawn, plain = 0, Rng(seed)
        for _ in range(6):
            assert (ahead.below(n), ahead.random()) == (plain.below(n), plain.random())
        assert ahead.state == plain.state


@pytest.mark.parametrize("patience", [0, 100])
def test_a_generator_that_is_picked_twice_draws_twice(patience, monkeypatch):
    monkeypatch.setattr(streams._Patience, "draws_left", patience)
    monkeypatch.setattr(Kernel, "in_use", False)
    column, rows = Streams(np.arange(3, dtype=np.uint64)), np.array([2, 0, -1, 2])
    alone = list(map(Rng, range(3)))
    assert column[rows].random().tolist() == [alone[row].random() for row in rows]
    assert column[rows][1:].below(99).tolist() == [alone[row].below(99) for row in rows[1:]]
    assert column.random().tolist() == [rng.random() for rng in alone]
    with pytest.raises(ValueError, match="one generator twice"):
        kernel(everything)(column[rows][:3])


def test_a_kernel_takes_several_generators_unless_they_overlap():
    @kernel
    def both(some, others):
        return some[0].random(), others[0].random()

    column = Streams(np.arange(3, dtype=np.uint64))
    assert both(column[:1], column[1:]) == (Rng(0).random(), Rng(1).random())
    for other in (column, column[1:], column[-2]):
        with pytest.raises(ValueError, match="given a generator twice"):
            both(column[:2], other)
