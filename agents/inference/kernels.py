"""The compiled part: a few loops over one workspace, which a table of instructions drives.

No loop knows a model's shape, so one compilation serves every model. Each sum runs from its first
term to its last, whichever loop computes it, and vector lanes only ever hold separate sums. So an
agent gets the same bits alone as in any batch.
"""

from typing import Any

import numpy as np

from ...runtime.arrays import Array, Floats
from ...runtime.jit import kernel, portable
from .blocks import block
from .series import SHIFT, decay, digamma_gap, ln

#: Probabilities are raised to this before a logarithm, as in pymdp, so the impossible stays finite.
TINY = 2.220446049250313e-16

#: Floats to a cache line. A workspace has this many to spare, so that it can start on one.
LINE = 8

LOAD, STORE, DOT, DOT_LANES, DOT_SPREAD, TAKE, PUT, RANK, DRAW, SOFTMAX = range(10)
LOG, X_LOG_X, RECIPROCAL, POSITIVE, NOVELTY = range(10, 15)

#: An instruction works through `starts[first:last]`, each a place in its output and in its operands
#: x and y. From each it makes `run` outputs, `*_step` apart, out of `terms` terms, `*_term` apart.
#: All are unsigned, since a check for negative indices would stop a loop from vectorising.
INSTRUCTION = np.dtype(
    [
        (name, np.uint64)
        for name in (
            *("code", "first", "last", "run", "out_step", "x_step", "y_step"),
            *("terms", "out_term", "x_term", "y_term", "option"),
        )
    ]
)
_0: Any = np.uint64(0)
_1: Any = np.uint64(1)
_4: Any = np.uint64(4)
_16: Any = np.uint64(16)


@portable
def _place(index: float) -> Any:
    return np.uint64(max(index, 0.0))


@portable
def _load(w: Floats, op: Any, starts: Array, port: Any, agent: int) -> None:
    """Rows of agents become lanes. Lanes past the last agent repeat it."""
    out, column, lanes, size = starts[op["first"], 0], op["x_step"], op["run"], op["terms"]
    if lanes == 1:
        for k in range(size):
            w[out + k] = port[agent, column + k]
        return
    for tile in range(_0, size, _16):
        for lane in range(lanes):
            row = min(agent + np.int64(lane), len(port) - 1)
            for k in range(tile, min(tile + _16, size)):
                w[out + k * lanes + lane] = port[row, column + k]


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


@portable
def _dot(w: Floats, op: Any, starts: Array) -> None:
    """out = the sum of x * y, or with `option` out += it.

    DOT_LANES promises that out, x and y lie side by side along the run, and DOT_SPREAD that out and
    x do while y stays put. Those go in blocks as far as they can.
    """
    code, terms, dx, dy, adds = op["code"], op["terms"], op["x_term"], op["y_term"], op["option"]
    run, out_step, x_step, y_step = op["run"], op["out_step"], op["x_step"], op["y_step"]
    for r in range(op["first"], op["last"]):
        out, x, y, left = starts[r, 0], starts[r, 1], starts[r, 2], run
        if code == DOT_LANES:
            while left >= _16:
                _SIXTEEN(w, out, x, y, dx, dy, terms, adds)
                out, x, y, left = out + _16, x + _16, y + _16, left - _16
            while left >= _4:
                _FOUR(w, out, x, y, dx, dy, terms, adds)
                out, x, y, left = out + _4, x + _4, y + _4, left - _4
        elif code == DOT_SPREAD:
            while left >= _16:
                _SIXTEEN_SPREAD(w, out, x, y, dx, dy, terms, adds)
                out, x, left = out + _16, x + _16, left - _16
            while left >= _4:
                _FOUR_SPREAD(w, out, x, y, dx, dy, terms, adds)
                out, x, left = out + _4, x + _4, left - _4
        while left:
            total = w[out] + w[x] * w[y] if adds else w[x] * w[y]
            j = _1
            while j < terms:
                total, j = total + w[x + j * dx] * w[y + j * dy], j + _1
            w[out] = total
            out, x, y, left = out + out_step, x + x_step, y + y_step, left - _1


@portable
def _index(w: Floats, op: Any, starts: Array) -> None:
    """TAKE reads the term of x that y numbers, and PUT writes that term of out."""
    out_step, x_step, y_step = op["out_step"], op["x_step"], op["y_step"]
    run, out_term, x_term = op["run"], op["out_term"], op["x_term"]
    for r in range(op["first"], op["last"]):
        out, x, y = starts[r, 0], starts[r, 1], starts[r, 2]
        for _ in range(run):
            j = np.uint64(max(int(w[y]), 0))
            w[out + j * out_term] = w[x + j * x_term]
            out, x, y = out + out_step, x + x_step, y + y_step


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
def _softmax(w: Floats, op: Any, starts: Array) -> None:
    """Over the first axis of x. y is one term's worth of spare room."""
    out, x, y = starts[op["first"], 0], starts[op["first"], 1], starts[op["first"], 2]
    run, terms = op["run"], op["terms"]
    if run == 1:
        top = w[x]
        for j in range(terms):
            top = max(top, w[x + j])
        for j in range(terms):
            w[out + j] = w[x + j] - top
    else:
        for c in range(run):
            w[y + c] = w[x + c]
        for j in range(_1, terms):
            for c in range(run):
                w[y + c] = max(w[y + c], w[x + j * run + c])
        for j in range(terms):
            for c in range(run):
                w[out + j * run + c] = w[x + j * run + c] - w[y + c]
    for c in range(terms * run):
        w[out + c] = decay(w[out + c])
    for c in range(run):
        total = w[out + c]
        for j in range(_1, terms):
            total += w[out + j * run + c]
        w[y + c] = 1.0 / total
    if run == 1:
        for j in range(terms):
            w[out + j] *= w[y]
    else:
        for j in range(terms):
            for c in range(run):
                w[out + j * run + c] *= w[y + c]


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
        for c in range(size):
            w[out + c] = ln(max(w[x + c], TINY))
    elif code == X_LOG_X:
        for c in range(size):
            w[out + c] = w[x + c] * ln(max(w[x + c], TINY))
    else:  # NOVELTY is digamma(x + 1) - ln(x). In one loop it would be too long to vectorise.
        for c in range(size):
            w[out + c] = ln(1.0 + SHIFT / max(w[x + c], TINY))
        for c in range(size):
            w[out + c] -= digamma_gap(w[x + c])


@kernel
def execute(
    program: Array,
    starts: Array,
    w: Floats,
    shared: int,
    lanes: int,
    ports: tuple[Floats, ...],
    limits: Floats,
) -> int:
    """Run the first `shared` instructions once, and the rest for each `lanes` agents.

    Port 0 has a row for each agent, which begins with indices: each must be whole, from -1 to below
    its limit. Otherwise nothing is run, and the result is the first bad one's place instead of -1.
    """
    given, w = ports[0], w[(LINE - int(w.ctypes.data) // 8 % LINE) % LINE :]
    for agent in range(len(given)):
        for k in range(len(limits)):
            if not (-1.0 <= given[agent, k] < limits[k] and given[agent, k] % 1.0 == 0.0):
                return agent * len(limits) + k
    for agent in range(0, len(given), lanes):
        for i in range(shared if agent else 0, len(program)):
            op = program[i]
            code = op["code"]
            if DOT <= code <= DOT_SPREAD:
                _dot(w, op, starts)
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
