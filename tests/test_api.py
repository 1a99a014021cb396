"""The public names are those that the manual shows, and the manual and examples use no others."""

import importlib
import re
from pathlib import Path

import pytest

import tickwork
from tickwork import api

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/**/*.py"))
#: The longest first, so that the package itself comes last.
MODULES = [
    "tickwork.agents.inference",
    "tickwork.world.minecraft",
    "tickwork.world.village",
    "tickwork.testing",
    "tickwork.aio",
    "tickwork",
]
#: An entry-point group, and a file in the systemd unit.
NOT_PYTHON = {"tickwork.kinds", "tickwork.env"}


def used_in(text):
    """Each dotted name that is imported or spelled out."""
    yield from re.findall(r"\btickwork(?:\.\w+)+", text)
    for module, names in re.findall(r"from (tickwork[\w.]*) import (\([^)]*\)|.*)", text):
        yield from (f"{module}.{name}" for name in re.findall(r"(?:^|[(,])\s*(\w+)", names))


def is_public(dotted):
    if dotted in MODULES:
        return True
    home = next(module for module in MODULES if dotted.startswith(f"{module}."))
    module, name = importlib.import_module(home), dotted.removeprefix(f"{home}.").split(".")[0]
    return name in getattr(module, "__all__", vars(module))


def test_type_checkers_and_the_package_offer_the_same_names():
    assert sorted(api.__all__) == sorted(tickwork.__all__)
    assert all(getattr(tickwork, name) is getattr(api, name) for name in api.__all__)


def test_the_manual_shows_every_public_name():
    text = "\n".join(page.read_text() for page in PAGES)
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    assert set(api.__all__) - set(re.findall(r"\w+", code)) == set()


@pytest.mark.parametrize("file", PAGES + EXAMPLES, ids=lambda file: file.name)
def test_only_public_names_are_used(file):
    used = set(used_in(file.read_text())) - NOT_PYTHON
    assert [name for name in sorted(used) if not is_public(name)] == []


def test_a_private_name_would_be_noticed():
    text = "from tickwork import (\nAgent,\nGuard as G)\ntickwork.runtime.guard, tickwork.maths.exp"
    private = {name for name in used_in(text) if not is_public(name)}
    assert private == {"tickwork.Guard", "tickwork.runtime.guard"}
