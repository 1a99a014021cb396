"""The colours of a map, which the page and films share."""

from typing import NamedTuple


class Theme(NamedTuple):
    paper: str
    ground: str
    text: str
    outline: str


THEMES = {
    "light": Theme("#f6f5f1", "#e8e4d8", "#3c4250", "#2a2114"),
    "dark": Theme("#0d1117", "#171e29", "#c3ccda", "#0a0d12"),
}
LINEAGE_COLOURS = ("#ffb938", "#ff6b9d", "#4dd8ec", "#a78bfa", "#ff7a45", "#b5e04a", "#e8ecf2")
LAYER_COLOURS = ("#35b56a", "#2f8fe8", "#b455f0", "#f0703c", "#c9a45c")
#: From 0 to 1. Lightness rises throughout, so that it reads without telling hues apart.
SHADE_COLOURS = (
    *("#7a1f6e", "#a82a68", "#d13c58", "#ee5f44"),
    *("#fb8a38", "#ffb43f", "#ffdb6b", "#fff7c2"),
)
LAYER_OPACITY = 0.85  # at its high end


def for_the_page() -> dict[str, object]:
    return {"themes": {n: theme._asdict() for n, theme in THEMES.items()}, "shades": SHADE_COLOURS}
