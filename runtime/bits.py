"""Casts between numbers and their bits. Kernels replace each with a free machine cast."""

import struct

MASK = 0xFFFF_FFFF_FFFF_FFFF

_FLOAT = struct.Struct("<d")
_BITS = struct.Struct("<q")


def to_bits(x: float) -> int:
    bits: int = _BITS.unpack(_FLOAT.pack(x))[0]
    return bits


def from_bits(bits: int) -> float:
    x: float = _FLOAT.unpack(_BITS.pack(bits))[0]
    return x


def to_word(number: int) -> int:
    """Any integer as an unsigned 64-bit word."""
    return int(number) & MASK
