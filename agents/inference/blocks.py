"""Inner loops that Numba's own vectoriser does badly, each in plain Python and in LLVM's terms.

It keeps sums in memory and checks for overlap on every pass, and it works on one vector at a time,
which leaves the processor waiting. Here each sum still runs first to last, with no fused multiply.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

_INT = ir.IntType(32)
_FOUR_VECTORS = {"vectorize.width": 4, "interleave.count": 4}
_AS_WRITTEN = {"unroll.count": 1}  # sums are short, and setting up an unrolled one costs more


def block(width: int, spread: bool, rows: int = 1) -> Callable[..., None]:
    """Outputs of DOT, in rows of `width`. With `spread`, one y serves a whole row.

    `at` is the first place in out, x and y, and `down` how far each moves from row to row.
    """
    y_width = 1 if spread else width

    def plain(w: Any, at: Any, down: Any, summing: Any) -> None:
        dx, dy, terms, adds = summing
        for row in range(rows):
            out, x, y = (start + row * step for start, step in zip(at, down, strict=True))
            total = w[x : x + width] * w[y : y + y_width]
            if adds:
                total = w[out : out + width] + total
            for _ in range(terms - 1):
                x, y = x + dx, y + dy
                total = total + w[x : x + width] * w[y : y + y_width]
            w[out : out + width] = total

    def generate(context: Any, builder: Any, w: Any, *tuples: Any) -> None:
        at, down, (dx, dy, terms, adds) = (cgutils.unpack_tuple(builder, t) for t in tuples)

        def product(x: Any, y: Any) -> Any:
            right = builder.load(y, align=8)
            if spread:
                right = builder.shuffle_vector(right, right, ir.VectorType(_INT, width)(None))
            return builder.fmul(builder.load(x, align=8), right)

        sums = []
        for row in map(terms.type, range(rows)):
            out, x, y = (
                _vectors(builder, w, builder.add(start, builder.mul(row, step)), apart, size)
                for start, step, apart, size in zip(
                    at, down, (dx, dx, dy), (width, width, y_width), strict=True
                )
            )
            sums.append((cgutils.alloca_once_value(builder, product(x(), y())), out(), x, y))
        with builder.if_then(cgutils.is_true(builder, adds)):
            for total, out, _, _ in sums:
                builder.store(builder.fadd(builder.load(out, align=8), builder.load(total)), total)
        with _loop(builder, 1, terms, _AS_WRITTEN) as j:
            for total, _, x, y in sums:
                builder.store(builder.fadd(builder.load(total), product(x(j), y(j))), total)
        for total, out, _, _ in sums:
            builder.store(builder.load(total), out, align=8)

    return _lowered(plain, generate)


def sweep(width: int, shares: bool) -> Callable[..., None]:
    """Terms `step` apart, each less the largest, or with `shares` each over their sum."""

    def plain(w: Any, at: Any, step: Any, terms: Any) -> None:
        places = np.add.outer(range(0, terms * step, step), range(width))
        outs, xs = (int(start) + places for start in at)
        total = functools.reduce(np.add if shares else np.maximum, w[xs])
        w[outs] = w[xs] * (1.0 / total) if shares else w[xs] - total

    def generate(context: Any, builder: Any, w: Any, at: Any, step: Any, terms: Any) -> None:
        out, x = (_vectors(builder, w, a, step, width) for a in cgutils.unpack_tuple(builder, at))
        folded = cgutils.alloca_once_value(builder, builder.load(x(), align=8))
        with _loop(builder, 1, terms, _AS_WRITTEN) as j:
            a, b = builder.load(folded), builder.load(x(j), align=8)
            larger = builder.select(builder.fcmp_ordered(">", a, b), a, b)
            builder.store(builder.fadd(a, b) if shares else larger, folded)
        total = builder.load(folded)
        finish, by = builder.fsub, total
        if shares:
            finish, by = builder.fmul, builder.fdiv(total.type([1.0] * width), total)
        with _loop(builder, 0, terms, _AS_WRITTEN) as j:
            builder.store(finish(builder.load(x(j), align=8), by), out(j), align=8)

    return _lowered(plain, generate)


def mapping(function: Callable[[float], float]) -> Callable[..., None]:
    """A portable function of `size` numbers from x on, with four vectors under way at once."""

    def plain(w: Any, out: Any, x: Any, size: Any) -> None:
        for c in range(size):
            w[out + c] = function(w[x + c])

    def generate(context: Any, builder: Any, w: Any, out: Any, x: Any, size: Any) -> None:
        typing = context.typing_context
        callee = typing.resolve_value_type(function)
        call = context.get_function(callee, callee.get_call_type(typing, (types.float64,), {}))
        with _loop(builder, 0, size, _FOUR_VECTORS) as c:
            value = call(builder, [builder.load(builder.gep(w, [builder.add(x, c)]))])
            builder.store(value, builder.gep(w, [builder.add(out, c)]))

    return _lowered(plain, generate)


def _vectors(builder: Any, w: Any, start: Any, step: Any, width: int) -> Callable[..., Any]:
    """Gives the address of the first vector of a series, or of the one that an index numbers."""

    def address(index: Any = None) -> Any:
        place = start if index is None else builder.add(start, builder.mul(index, step))
        vector = ir.VectorType(ir.DoubleType(), width)
        return builder.bitcast(builder.gep(w, [place]), vector.as_pointer())

    return address


@contextlib.contextmanager
def _loop(builder: Any, start: int, stop: Any, hints: dict[str, int]) -> Iterator[Any]:
    with cgutils.for_range(builder, stop, start=stop.type(start)) as loop:
        yield loop.index
        last, module = builder.block, builder.module
    nodes = [module.add_metadata([f"llvm.loop.{name}", _INT(n)]) for name, n in hints.items()]
    whole = ir.MDValue(module, [], name=str(len(module.metadata)))
    whole.operands = (whole, *nodes)  # LLVM knows a loop's hints by this reference to themselves
    last.terminator.set_metadata("llvm.loop", whole)


def _lowered(plain: Callable[..., None], generate: Callable[..., None]) -> Callable[..., None]:
    """`plain`, which in a kernel becomes what `generate` emits, given the workspace's address."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        w = context.make_array(signature.args[0])(context, builder, arguments[0])
        generate(context, builder, w.data, *arguments[1:])
        return context.get_dummy_value()

    extending.type_callable(plain)(lambda context: lambda w, a, b, c: types.none(w, a, b, c))
    extending.lower_builtin(plain, types.Array, types.VarArg(types.Any))(lower)
    vars(plain)["lowering"] = lower  # so that the kernel cache notices an edit to it
    return plain
