"""The compiled part: a few loops over one workspace, which a table of instructions drives.

No loop knows a model's shape, so one compilation serves every model. Each sum runs from its first
term to its last, whichever loop computes it, and vector lanes only ever hold separate sums. So an
agent gets the same bits alone as in any batch.
"""

from typing import Any, cast

import numpy as np

from ...runtime.arrays import Array, Floats
from ...runtime.jit import kernel, portable
from .blocks import block, mapping, sweep
from .series import SHIFT, decay, digamma_gap, ln

#: Probabilities are raised to this before a logarithm, as in pymdp, so the impossible stays finite.
TINY = 2.220446049250313e-16

#: Floats to a cache line. A workspace has this many to spare, so that it can start on one.
LINE = 8

LOAD, STORE, DOT, DOT_LANES, DOT_SPREAD, DOT_TILES, TAKE, PUT, RANK, DRAW, SOFTMAX = range(11)
LOG, X_LOG_X, RECIPROCAL, POSITIVE, NOVELTY = range(11, 16)

#: An instruction works through `starts[first:last]`, each a place in its output and in its operands
#: x and y. From each it makes `run` outputs, `*_step` apart, out of `terms` terms, `*_term` apart.
#: DOT_TILES makes `rows` such runs, `*_row` apart.
#: All are unsigned, since a check for negative indices would stop a loop from vectorising.
INSTRUCTION = np.dtype(
    [
        (name, np.uint64)
        for name in (
            *("code", "first", "last", "run", "out_step", "x_step", "y_step"),
            *("terms", "out_term", "x_term", "y_term", "option", "rows", "out_row", "y_row"),
        )
    ]
)
_0, _1, _2, _3, _4, _8, _16 = cast(Any, np.array([0, 1, 2, 3, 4, 8, 16], np.uint64))
_ONE_ROW = (_0, _0, _0)


@portable
def _place(index: float) -> Any:
    return np.uint64(max(index, 0.0))


@portable
def _load(w: Floats, op: Any, starts: Array, port: Any, agent: int) -> None:
    """Rows of agents become lanes. Lanes past the last row repeat it, so one row serves all."""
    out, column, lanes, size = starts[op["first"], 0], op["x_step"], op["run"], op["terms"]
    last = len(port) - 1
    if lanes == 1:
        for k in range(size):
            w[out + k] = port[min(agent, last), column + k]
        return
    for lane in range(_0, lanes, _4):
        a = min(agent + int(lane), last)
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        at = out + lane
        for k in range(column, column + size):
            w[at], w[at + _1], w[at + _2], w[at + _3] = (
                port[a, k],
                port[b, k],
                port[c, k],
                port[d, k],
            )
            at += lanes


@portable
def _store(w: Floats, op: Any, starts: Array, port: Floats, agent: int) -> None:
    """Lanes go back to rows, each to the slice that y numbers."""
    x, y, lanes, size = starts[op["first"], 1], starts[op["first"], 2], op["run"], op["terms"]
    for lane in range(min(lanes, np.uint64(len(port) - agent))):
        row, column = agent + np.int64(lane), op["out_step"]
        column += _place(w[y + lane * op["y_step"]]) * size
        for k in range(size):
            port[row, column + k] = w[x + k * lanes + lane]


_SIXTEEN, _FOUR = block(16, spread=False), block(4, spread=False)
_SIXTEEN_SPREAD, _FOUR_SPREAD = block(16, spread=True), block(4, spread=True)
_WIDE_TILE, _NARROW_TILE = block(8, spread=True, rows=4), block(4, spread=True, rows=4)
_FOUR_APART, _SINGLE = block(1, spread=False, rows=4), block(1, spread=False)


@portable
def _dot(w: Floats, op: Any, starts: Array) -> None:
    """out = the sum of x * y, or with `option` out += it.

    DOT_LANES promises that out, x and y lie side by side along the run, and DOT_SPREAD that out and
    x do while y stays put. Those go in vectors as far as they can.
    """
    code, summing = op["code"], (op["x_term"], op["y_term"], op["terms"], op["option"])
    run, out_step, x_step, y_step = op["run"], op["out_step"], op["x_step"], op["y_step"]
    for r in range(op["first"], op["last"]):
        out, x, y, left = starts[r, 0], starts[r, 1], starts[r, 2], run
        if code == DOT_LANES:
            while left >= _16:
                _SIXTEEN(w, (out, x, y), _ONE_ROW, summing)
                out, x, y, left = out + _16, x + _16, y + _16, left - _16
            while left >= _4:
                _FOUR(w, (out, x, y), _ONE_ROW, summing)
                out, x, y, left = out + _4, x + _4, y + _4, left - _4
        elif code == DOT_SPREAD:
            while left >= _16:
                _SIXTEEN_SPREAD(w, (out, x, y), _ONE_ROW, summing)
                out, x, left = out + _16, x + _16, left - _16
            while left >= _4:
                _FOUR_SPREAD(w, (out, x, y), _ONE_ROW, summing)
                out, x, left = out + _4, x + _4, left - _4
        while left:
            _SINGLE(w, (out, x, y), _ONE_ROW, summing)
            out, x, y, left = out + out_step, x + x_step, y + y_step, left - _1


@portable
def _dot_apart(w: Floats, op: Any, starts: Array) -> None:
    """The same where no vector fits. Four sums at once still keep the processor from waiting."""
    summing = op["x_term"], op["y_term"], op["terms"], op["option"]
    steps = out_step, x_step, y_step = op["out_step"], op["x_step"], op["y_step"]
    for r in range(op["first"], op["last"]):
        out, x, y, left = starts[r, 0], starts[r, 1], starts[r, 2], op["run"]
        while left >= _4:
            _FOUR_APART(w, (out, x, y), steps, summing)
            out, x, y, left = out + _4 * out_step, x + _4 * x_step, y + _4 * y_step, left - _4
        while left:
            _SINGLE(w, (out, x, y), _ONE_ROW, summing)
            out, x, y, left = out + out_step, x + x_step, y + y_step, left - _1


@portable
def _dot_tiles(w: Floats, op: Any, starts: Array) -> None:
    """DOT_SPREAD for rows that share their x: a product of matrices, of at least 4 by 4.

    A tile at an edge steps back to fit and repeats some sums, so this cannot add to out.
    """
    summing, down = (op["x_term"], op["y_term"], op["terms"], _0), (op["out_row"], _0, op["y_row"])
    run, rows = op["run"], op["rows"]
    for r in range(op["first"], op["last"]):
        done = _0
        while done < run:
            wide, c = done + _8 <= run, min(done, run - _4)
            for top in range(_0, rows, _4):
                row = min(top, rows - _4)
                at = (
                    starts[r, 0] + row * down[0] + c,
                    starts[r, 1] + c,
                    starts[r, 2] + row * down[2],
                )
                if wide:
                    _WIDE_TILE(w, at, down, summing)
                else:
                    _NARROW_TILE(w, at, down, summing)
            done += _8 if wide else _4


@portable
def _index(w: Floats, op: Any, starts: Array) -> None:
    """TAKE reads the term of x that y numbers, and PUT writes that term of out. y stays put."""
    run, out_step, x_step = op["run"], op["out_step"], op["x_step"]
    for r in range(op["first"], op["last"]):
        j = _place(w[starts[r, 2]])
        out, x = starts[r, 0] + j * op["out_term"], starts[r, 1] + j * op["x_term"]
        if out_step == x_step == 1:
            for c in range(run):
                w[out + c] = w[x + c]
        else:
            for c in range(run):
                w[out + c * out_step] = w[x + c * x_step]


@portable
def _rank(w: Floats, op: Any, out: Any, x: Any) -> None:
    """The numbers of the `option` largest terms, largest first, and the earlier of equals."""
    wanted, dx, do = op["option"], op["x_term"], op["out_term"]
    for j in range(op["terms"]):
        place, value = min(j, wanted), w[x + j * dx]
        while place > 0 and value > w[x + _place(w[out + (place - _1) * do]) * dx]:
            if place < wanted:
                w[out + place * do] = w[out + (place - _1) * do]
            place -= _1
        if place < wanted:
            w[out + place * do] = j


@portable
def _draw(w: Floats, op: Any, out: Any, x: Any, y: Any) -> None:
    """The term in which the running sum passes y. A term of zero is never drawn."""
    reached, chosen = 0.0, _0
    for j in range(op["terms"]):
        share = w[x + j * op["x_term"]]
        if share > 0.0:
            reached, chosen = reached + share, j
            if w[y] < reached:
                break
    w[out] = chosen


@portable
def _log(x: float) -> float:
    return ln(max(x, TINY))


@portable
def _x_log_x(x: float) -> float:
    return x * _log(x)


@portable
def _novelty(x: float) -> float:
    """digamma(x + 1) - ln(x)."""
    return ln(1.0 + SHIFT / max(x, TINY)) - digamma_gap(x)


_DECAYS, _LOGS, _X_LOG_XS, _NOVELTIES = map(mapping, (decay, _log, _x_log_x, _novelty))
_LESS_TOP, _SHARES = sweep(1, shares=False), sweep(1, shares=True)
_SIXTEEN_LESS_TOP, _SIXTEEN_SHARES = sweep(16, shares=False), sweep(16, shares=True)


@portable
def _softmax(w: Floats, op: Any, starts: Array) -> None:
    """Over the first axis of x."""
    out, x, run, terms = starts[op["first"], 0], starts[op["first"], 1], op["run"], op["terms"]
    if run == _16:
        _SIXTEEN_LESS_TOP(w, (out, x), run, terms)
        _DECAYS(w, out, out, terms * run)
        _SIXTEEN_SHARES(w, (out, out), run, terms)
        return
    for c in range(run):
        _LESS_TOP(w, (out + c, x + c), run, terms)
    _DECAYS(w, out, out, terms * run)
    for c in range(run):
        _SHARES(w, (out + c, out + c), run, terms)


@portable
def _each(w: Floats, op: Any, starts: Array) -> None:
    out, x, size, code = starts[op["first"], 0], starts[op["first"], 1], op["run"], op["code"]
    if code == RECIPROCAL:
        for c in range(size):
            w[out + c] = 1.0 / w[x + c]
    elif code == POSITIVE:
        for c in range(size):
            w[out + c] = 1.0 if w[x + c] > 0.0 else 0.0
    elif code == LOG:
        _LOGS(w, out, x, size)
    elif code == X_LOG_X:
        _X_LOG_XS(w, out, x, size)
    else:
        _NOVELTIES(w, out, x, size)


@kernel
def execute(
    program: Array,
    starts: Array,
    w: Floats,
    shared: int,
    lanes: int,
    first: int,
    last: int,
    ports: tuple[Floats, ...],
    limits: Floats,
) -> int:
    """Run the first `shared` instructions once, and the rest for each `lanes` agents from
    `first` to before `last`.

    Port 0 has a row for each agent, which begins with indices: each must be whole, from -1 to below
    its limit. Otherwise nothing is run, and the result is the first bad one's place instead of -1.
    """
    given, w = ports[0], w[(LINE - int(w.ctypes.data) // 8 % LINE) % LINE :]
    for agent in range(first, len(given)):
        for k in range(len(limits)):
            index = given[agent, k]
            if not (-1.0 <= index < limits[k] and index == np.floor(index)):
                return agent * len(limits) + k
    for agent in range(first, last, lanes):
        for i in range(shared if agent > first else 0, len(program)):
            op = program[i]
            code = op["code"]
            if DOT_LANES <= code <= DOT_SPREAD:
                _dot(w, op, starts)
            elif code == DOT:
                _dot_apart(w, op, starts)
            elif code == DOT_TILES:
                _dot_tiles(w, op, starts)
            elif code >= LOG:
                _each(w, op, starts)
            elif code == SOFTMAX:
                _softmax(w, op, starts)
            elif code == LOAD:
                _load(w, op, starts, ports[np.int64(op["option"])], agent)
            elif code == STORE:
                _store(w, op, starts, ports[np.int64(op["option"])], agent)
            elif code <= PUT:
                _index(w, op, starts)
            else:
                for r in range(op["first"], op["last"]):
                    for c in range(op["run"]):
                        out, x = starts[r, 0] + c * op["out_step"], starts[r, 1] + c * op["x_step"]
                        if code == RANK:
                            _rank(w, op, out, x)
                        else:
                            _draw(w, op, out, x, starts[r, 2] + c * op["y_step"])
    return -1
