"""The stable hash, and the integer mixing that derives streams and tie-breaks from it."""

import functools
import operator
from typing import Any, TypeAlias, overload

import numpy as np

from .arrays import Words
from .bits import MASK, to_bits, to_word
from .jit import Kernel, portable

Key: TypeAlias = "bool | int | float | str | bytes | tuple[Key, ...] | None"

GAMMA = 0x9E37_79B9_7F4A_7C15
_FNV_OFFSET = 0xCBF2_9CE4_8422_2325
_FNV_PRIME = 0x0000_0100_0000_01B3
_FEW = 24  # below this many words, Python's integers beat NumPy's overhead


@portable
def fnv1a(data: bytes) -> int:
    """FNV-1a, 64 bits."""
    state = _FNV_OFFSET
    for byte in data:
        state = ((state ^ to_word(byte)) * to_word(_FNV_PRIME)) & MASK
    return state


def encode(key: Key) -> bytes:
    """A type letter, a little-endian 32-bit length, and the value, so that no two keys collide."""
    if isinstance(key, np.generic):
        key = key.item()
    match key:
        case None:
            letter, body = b"n", b""
        case bool():
            letter, body = b"b", bytes([key])
        case int():
            letter, body = b"i", key.to_bytes(key.bit_length() // 8 + 1, "little", signed=True)
        case float() if key == key:
            letter, body = b"f", to_bits(key).to_bytes(8, "little", signed=True)
        case str():
            letter, body = b"s", key.encode()
        case bytes():
            letter, body = b"y", key
        case tuple():
            letter, body = b"t", b"".join(map(encode, key))
        case _:
            raise TypeError(f"cannot hash {key!r}: use numbers, text, bytes or tuples of them")
    return letter + len(body).to_bytes(4, "little") + body


def stable_hash(*parts: Key) -> int:
    """A 64-bit hash that is the same in every process. Use it in place of `hash()`."""
    return fnv1a(b"".join(map(encode, parts)))


@overload
def mix(z: int) -> int: ...
@overload
def mix(z: Words) -> Words: ...
@portable
def mix(z: Any) -> Any:
    """SplitMix64's finaliser: a bijection on words in which every bit moves every other."""
    z = ((z ^ (z >> 30)) * 0xBF58_476D_1CE4_E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D0_49BB_1331_11EB) & MASK
    return z ^ (z >> 31)


@portable
def _salt(seed: Any) -> Any:
    return mix((seed + GAMMA) & MASK)


@portable
def derive(seed: int, word: int) -> int:
    """The seed of the child numbered `word`. Different words give different seeds."""
    child: int = mix(_salt(to_word(seed)) ^ to_word(word))
    return child


@Kernel
def _mix_each(words: Words) -> None:
    for i in range(len(words)):
        words[i] = mix(words[i])


def mix_all(words: Words) -> Words:
    """`mix`, by the quickest way at hand. It may overwrite `words`."""
    if Kernel.in_use:
        _mix_each.compiled(words)
        return words
    if len(words) < _FEW:
        return np.array([mix(word) for word in words.tolist()], np.uint64)
    return mix(words)


def derive_all(seeds: int | Words, words: int | Words) -> Words:
    """`derive`, where either side or both are arrays."""
    if isinstance(seeds, int):
        return mix_all(_salt(seeds) ^ words)
    stepped: Any = seeds + GAMMA
    return mix_all(np.bitwise_xor(mix_all(stepped), words))


@functools.lru_cache(maxsize=4096)
def _name_word(name: str) -> int:
    return stable_hash(name)


def word_of(name: str | int) -> int:
    return _name_word(name) if isinstance(name, str) else operator.index(name) & MASK


@functools.lru_cache(maxsize=4096)  # every tick walks the same names from the same seed
def _by_name(seed: int, name: str) -> int:
    return derive(seed, _name_word(name))


def split(seed: int, *names: str | int) -> int:
    """The seed at the end of a path of names and numbers."""
    for name in names:
        seed = _by_name(seed, name) if isinstance(name, str) else derive(seed, operator.index(name))
    return seed


@functools.lru_cache(maxsize=1)
def _turn_salt(seed: int, tick: int) -> Any:
    return np.uint64(_salt(split(seed, "turn", tick)))


def ranks(seed: int, tick: int, keys: Words) -> Words:
    """Each agent's place in this tick's queue. It orders intents, mail and asks alike."""
    return mix_all(keys ^ _turn_salt(seed, tick))
