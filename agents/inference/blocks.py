"""Several sums of products side by side, held in vector registers.

Numba's own vectoriser keeps such sums in memory and checks for overlap on every pass.
Here each lane still adds its terms first to last, with no fused multiply.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils


def block(width: int, spread: bool) -> Callable[..., None]:
    """`width` outputs of DOT. With `spread`, one y serves them all."""
    y_width = 1 if spread else width

    def plain(w: Any, out: Any, x: Any, y: Any, dx: Any, dy: Any, terms: Any, adds: Any) -> None:
        total = w[x : x + width] * w[y : y + y_width]
        if adds:
            total = w[out : out + width] + total
        for _ in range(terms - 1):
            x, y = x + dx, y + dy
            total = total + w[x : x + width] * w[y : y + y_width]
        w[out : out + width] = total

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        w, out, x, y, dx, dy, terms, adds = arguments
        data = context.make_array(signature.args[0])(context, builder, w).data
        vector = ir.VectorType(ir.DoubleType(), width)

        def pointer(at: Any) -> Any:
            return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())

        def product(j: Any) -> Any:
            left = builder.load(pointer(builder.add(x, builder.mul(j, dx))), align=8)
            at = builder.add(y, builder.mul(j, dy))
            if not spread:
                return builder.fmul(left, builder.load(pointer(at), align=8))
            one = builder.load(builder.gep(data, [at]))
            first = builder.insert_element(vector(None), one, ir.IntType(32)(0))
            zeros = ir.VectorType(ir.IntType(32), width)(None)
            return builder.fmul(left, builder.shuffle_vector(first, first, zeros))

        total = cgutils.alloca_once_value(builder, product(terms.type(0)))
        with builder.if_then(cgutils.is_true(builder, adds)):
            before = builder.load(pointer(out), align=8)
            builder.store(builder.fadd(before, builder.load(total)), total)
        with cgutils.for_range(builder, terms, start=terms.type(1)) as loop:
            builder.store(builder.fadd(builder.load(total), product(loop.index)), total)
        builder.store(builder.load(total), pointer(out), align=8)
        return context.get_dummy_value()

    words = [types.uint64] * 7
    extending.type_callable(plain)(
        lambda context: lambda w, out, x, y, dx, dy, terms, adds: types.none(w, *words)
    )
    extending.lower_builtin(plain, types.Array, *words)(generate)
    vars(plain)["lowering"] = generate  # so that the kernel cache notices an edit to it
    return plain
