"""The bridge to Numba: our functions and generators in kernels, and a cache that is never stale."""

import functools
import logging
import types as pytypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from blake3 import blake3
from numba import extending, types
from numba.core.caching import FunctionCache
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from . import bits, rng
from .jit import BODIES, Kernel

log = logging.getLogger("tickwork")

# No fastmath, ever: it would let LLVM reorder sums and fuse multiplies differently on each CPU.
OPTIONS = {"error_model": "numpy"}
STREAM = numba.from_dtype(rng.RECORD)

_registered: set[Callable[..., Any]] = set()


def dispatcher(function: Callable[..., Any]) -> Any:
    register()
    compiled = numba.njit(function, nogil=True, **OPTIONS)
    # A function typed at a prompt has no file to cache beside.
    if compiled is not function and Path(function.__code__.co_filename).is_file():
        compiled._cache = _Cache(function)
    return compiled


def register() -> None:
    """Teach Numba every portable function so far. Numba also calls this, as an extension."""
    for face in [face for face in BODIES if face not in _registered]:
        _registered.add(face)
        extending.overload(face, jit_options=OPTIONS, strict=False)(_always(BODIES[face]))


def _always(body: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(body)(lambda *args, **kwargs: body)


# In a kernel a generator is a record of one word, so it costs no allocation or reference count.
for _draw in rng.DRAWS:
    extending.overload_method(types.Record, _draw.__name__, jit_options=OPTIONS, strict=False)(
        _always(_draw)
    )


@infer_getattr
class _StreamAttributes(AttributeTemplate):  # type: ignore[misc]
    """Numba takes any attribute of a record for a field. Ours has methods too."""

    key = STREAM

    def generic_resolve(self, stream: object, name: str) -> Any:
        if name == "state":
            return types.uint64
        for template in self.context._attributes[types.Record]:
            if getattr(template, "_attr", None) == name:
                return template.resolve(stream, name)
        return None


@extending.typeof_impl.register(Kernel)  # type: ignore[untyped-decorator]
def _type_of_kernel(value: Kernel[..., Any], context: object) -> Any:
    return types.Dispatcher(value.compiled)


extending.overload(bits.to_bits)(lambda x: lambda x: np.float64(x).view(np.int64))
extending.overload(bits.from_bits)(lambda bits: lambda bits: np.int64(bits).view(np.float64))
extending.overload(bits.to_word)(lambda number: lambda number: np.uint64(number))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba keys its cache on the kernel's own file. Ours adds all that the kernel can reach."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        reached = blake3(repr((OPTIONS, numba.config.BOUNDSCHECK)).encode())
        for part in _reach([function, *rng.DRAWS], set()):
            reached.update(part)
        self._reached = reached.hexdigest()

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple(), self._reached

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded = super().load_overload(signature, context)
        if loaded is None:
            _announce()
        return loaded


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels. This happens once; later runs start at once.")


def _reach(value: object, seen: set[object]) -> Iterator[bytes]:
    """The code and the constants that compiling `value` would bake in."""
    if isinstance(value, Kernel):
        value = value.function
    value = getattr(value, "py_func", value)  # a plain Numba function
    if isinstance(value, pytypes.FunctionType):
        if value not in seen:
            seen.add(value)
            yield from _reach_from(BODIES.get(value, value), seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape)).encode() + value.tobytes()
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _reach(item, seen)
    elif isinstance(value, type):
        members = getattr(value, "__members__", None) or getattr(value, "_fields", None)
        yield repr((value.__name__, members)).encode()
    elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
        yield repr(value).encode() + b";"


def _reach_from(function: Any, seen: set[object]) -> Iterator[bytes]:
    codes = [function.__code__]
    for code in codes:
        codes += [const for const in code.co_consts if isinstance(const, pytypes.CodeType)]
        yield code.co_code + repr(code.co_names).encode()
        yield from _reach(code.co_consts, seen)
    yield from _reach((function.__defaults__, getattr(function, "lowering", None)), seen)
    names = sorted({name for code in codes for name in code.co_names})
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__.get(name) for name in names]
    opened = {"numpy", "numba", "math"}
    for value in values:
        if isinstance(value, pytypes.ModuleType) and value.__name__ not in opened:
            opened.add(value.__name__)
            values += [vars(value).get(name) for name in names]
        yield from _reach(value, seen)
