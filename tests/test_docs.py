"""The manual's examples run beside the README's model, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_APART = ("README.md", "tutorial.md", "trace-format.md", "cluster.md")
#: What a fragment may take for granted.
PRELUDE = """
import numpy as np, tickwork
from numpy.typing import NDArray
from tickwork import *
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


EXAMPLES = [page for page in PAGES if blocks(page, "python") and page.name not in TESTED_APART]


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(folder, page):
    script = folder / f"{page.stem.replace('-', '_')}_page.py"
    script.write_text("\n".join([PRELUDE, *blocks(page, "python")]))
    runpy.run_path(script, run_name=script.stem)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_tutorial_works_as_typed(cli, folder):
    page = ROOT / "docs/tutorial.md"
    (model, broken), (config,) = blocks(page, "python"), blocks(page, "toml")
    (folder / "meadow.toml").write_text(config)
    said = {}
    for line in "".join(blocks(page, "sh")).splitlines():
        _, command, *args = shlex.split(line, comments=True)
        draw = "self.flower = ctx.rng.below(ctx.view.flowers)\n"
        (folder / "meadow.py").write_text(
            model.replace(draw, broken) if command == "check" else model
        )
        done = cli(command, *args, status=int("# exits 1" in line))
        said[command] = done.stdout + done.stderr
    assert "beaten by agent" in said["why"]
    assert "meadow.py, line 31" in said["check"]
    assert "tick 21" in said["diff"]


def test_the_readme_shows_the_example_as_it_is():
    readme, example = ROOT / "README.md", ROOT / "examples/commons"
    assert blocks(readme, "python")[0] == (example / "commons.py").read_text()
    assert blocks(readme, "toml")[0] == (example / "commons.toml").read_text()
