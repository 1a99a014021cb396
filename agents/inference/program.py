"""From a tape's steps to instructions: drop the unused, lay out the workspace, choose the loops."""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array, Floats
from ...traces.errors import UsageError
from . import kernels
from .tensors import Axis, Buffer, Step, Tape, Tensor

MAX_WORKSPACE = 1 << 26  # floats
_VECTOR = 4  # floats in the narrowest, and rows in a tile
_VECTOR_LOOPS: dict[tuple[int, ...], int] = {
    (1, 1, 1): kernels.DOT_LANES,
    (1, 1, 0): kernels.DOT_SPREAD,
}


class Loop(NamedTuple):
    size: int
    strides: tuple[int, ...]  # in out, x and y


_ONCE = Loop(1, (0, 0, 0))


class Program(NamedTuple):
    instructions: Array
    starts: Array
    literals: Floats
    shared: int  # how many instructions, at the front, do not depend on the agent
    lanes: int
    room: int  # floats of workspace
    width: int  # of each agent's result


def assemble(tape: Tape, width: int) -> Program:
    steps = sorted(_needed(tape.steps), key=lambda step: not _is_shared(step))
    places, room = _lay_out(steps)
    if room > MAX_WORKSPACE:
        raise UsageError(
            f"a step of this model needs {room:,} numbers at once, and the limit is "
            f"{MAX_WORKSPACE:,}; lower `policy_len`, set `beam`, or give sparser dependencies"
        )
    instructions, starts, count = np.zeros(len(steps), kernels.INSTRUCTION), [], 0
    for instruction, step in zip(instructions, steps, strict=True):
        step = _spread_second(step)
        fields, offsets = _encode(step, tape.agents)
        starts.append(offsets + [places[t.buffer] if t else 0 for t in _operands(step)])
        fields |= {"first": count, "last": (count := count + len(offsets))}
        for name, value in fields.items():
            instruction[name] = value
    return Program(
        instructions,
        np.concatenate(starts).astype(np.uint64),
        np.array([tape.literals], np.float64),
        sum(map(_is_shared, steps)),
        tape.agents.size,
        room + kernels.LINE,
        width,
    )


def _operands(step: Step) -> tuple[Tensor | None, ...]:
    return step.out, step.x, step.y


def _is_shared(step: Step) -> bool:
    return step.out is not None and step.out.buffer.shared


def _needed(steps: list[Step]) -> list[Step]:
    read: set[Buffer] = set()
    kept = []
    for step in reversed(steps):
        if step.out is None or step.out.buffer in read:
            kept.append(step)
            read.update(t.buffer for t in (step.x, step.y) if t)
    return kept[::-1]


def _lay_out(steps: list[Step]) -> tuple[dict[Buffer, int], int]:
    """Each buffer takes the lowest gap that fits, so that the workspace stays in the cache."""
    last = {t.buffer: i for i, step in enumerate(steps) for t in _operands(step) if t}
    places: dict[Buffer, int] = {}
    live: list[Buffer] = []
    room = 0
    for i, step in enumerate(steps):
        for buffer in dict.fromkeys(t.buffer for t in _operands(step) if t):
            if buffer not in places:
                place = at = 0
                while at < len(live) and places[live[at]] - place < buffer.size:
                    place = -(-(places[live[at]] + live[at].size) // kernels.LINE) * kernels.LINE
                    at += 1
                live.insert(at, buffer)
                places[buffer], room = place, max(room, place + buffer.size)
        live = [buffer for buffer in live if buffer.shared or last[buffer] > i]
    return places, room


def _spread_second(step: Step) -> Step:
    """Products commute, so one loop serves whichever operand lacks the innermost axis."""
    if step.code == kernels.DOT and step.out and step.x:
        inner = [axis for axis in step.out.axes if axis.size > 1][-1:]
        if inner and inner[0] not in step.x.axes:
            return step._replace(x=step.y, y=step.x)
    return step


def _encode(step: Step, agents: Axis) -> tuple[dict[str, int], Array]:
    """An instruction's fields, and where each of its runs starts within its operands."""
    code, out, x, y, along, option, column = step
    fields, one = {"code": code, "option": option}, np.zeros((1, 3), np.int64)
    whole = out or x
    assert whole
    if code in (kernels.LOAD, kernels.STORE):
        lanes = agents.size if agents in whole.axes else 1
        fields |= {"run": lanes, "terms": whole.buffer.size // lanes}
        steps = {"out_step": column, "x_step": column, "y_step": y.stride(agents) if y else 0}
        return fields | steps, one
    terms = along.size if along else 1
    if code >= kernels.SOFTMAX:
        return fields | {"run": whole.buffer.size // terms, "terms": terms}, one

    axes = [axis for axis in whole.axes[code == kernels.RANK :] if axis != along]
    loops = _loops(axes, _operands(step))
    if code == kernels.DOT:
        fields |= _arrange_dot(loops, terms)
    else:  # the longest run has least overhead, but one that copies must keep to one index
        indexed = code in (kernels.TAKE, kernels.PUT)
        loops.append(_ONCE)
        loops.sort(key=lambda loop: (not (indexed and loop.strides[2]), loop.size))
    (run, strides), offsets = loops.pop(), one
    for size, outer in loops:
        offsets = (offsets[:, None] + np.multiply.outer(np.arange(size), outer)).reshape(-1, 3)
    apart = [t.stride(along) if t else 0 for t in _operands(step)]
    if code == kernels.RANK:
        apart[0] = whole.stride(whole.axes[0])
    fields |= dict(zip(("out_step", "x_step", "y_step"), strides, strict=True))
    fields |= dict(zip(("out_term", "x_term", "y_term"), apart, strict=True))
    return fields | {"run": run, "terms": terms}, offsets


def _arrange_dot(loops: list[Loop], terms: int) -> dict[str, int]:
    """The fields that choose a product's kernel. Its run is left last among the loops."""
    run, strides = loops[-1]
    if run < _VECTOR:
        loops.sort(key=lambda loop: loop.size)
    if run < _VECTOR or strides not in _VECTOR_LOOPS:
        return {}
    sharing = [loop for loop in loops[:-1] if loop.size >= _VECTOR and not loop.strides[1]]
    if _VECTOR_LOOPS[strides] == kernels.DOT_LANES or terms == 1 or not sharing:
        return {"code": _VECTOR_LOOPS[strides]}
    rows, (out_row, _, y_row) = loops.pop(loops.index(max(sharing)))
    return {"code": kernels.DOT_TILES, "rows": rows, "out_row": out_row, "y_row": y_row}


def _loops(axes: list[Axis], operands: tuple[Tensor | None, ...]) -> list[Loop]:
    """Axes that follow on in all the operands make one loop."""
    loops: list[Loop] = []
    for axis in axes:
        if axis.size > 1:
            size, strides = axis.size, tuple(t.stride(axis) if t else 0 for t in operands)
            if loops and loops[-1].strides == tuple(size * stride for stride in strides):
                size *= loops.pop().size
            loops.append(Loop(size, strides))
    return loops or [_ONCE]
