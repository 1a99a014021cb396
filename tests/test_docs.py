"""The manual's examples run beside the README's model, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_HERE = ["models", "running"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", RUN_HERE)
def test_the_examples_run(folder, name, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    found = blocks(ROOT / f"docs/{name}.md", "python")
    assert found
    for number, block in enumerate(found):
        script = folder / f"{name.replace('-', '_')}_{number}.py"
        script.write_text(block)
        runpy.run_path(script, run_name=script.stem)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
