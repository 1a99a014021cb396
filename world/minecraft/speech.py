"""Turning any text into chat lines that a server takes as words, and does not kick for."""

import re

MAX_TEXT = 1000
LINE_UNITS = 256  # of UTF-16, in which Java counts

# Control characters and the mark of a formatting code; then the controls that turn text round,
# and could make one speaker's words look like another's.
_UNSPEAKABLE = re.compile("[\x00-\x1f\x7f-\x9f\xa7\u202a-\u202e\u2066-\u2069]")


def lines(text: str) -> list[str]:
    """No line is empty or too long, or begins with a slash: such a one gets a full stop first."""
    rest, found = " ".join(_UNSPEAKABLE.sub(" ", text).split()), []
    while rest:
        if rest[0] == "/":
            rest = f".{rest}"
        line = rest.encode("utf-16-le")[: 2 * LINE_UNITS].decode("utf-16-le", "ignore")
        if line != rest and (space := rest.rfind(" ", LINE_UNITS // 2, len(line) + 1)) > 0:
            line = line[:space]
        found.append(line.rstrip())
        rest = rest[len(line) :].lstrip()
    return found
