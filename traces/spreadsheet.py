"""What a table needs before a spreadsheet opens it."""

import re
from collections.abc import Iterable

#: Text that a spreadsheet would run. Python and Arrow both read this pattern.
FORMULA = "^([\t\r\n]|\\s*[-=+@\uff1d\uff0b\uff0d\uff20])"


def as_text(cell: str) -> str:
    return re.sub(FORMULA, r"'\1", cell, flags=re.ASCII)


def distinct(names: Iterable[str]) -> list[str]:
    """The names in order, with `_` added to any that repeats. SQL and some disks ignore case."""
    taken: dict[str, str] = {}
    for name in names:
        while name.casefold() in taken:
            name += "_"
        taken[name.casefold()] = name
    return list(taken.values())
