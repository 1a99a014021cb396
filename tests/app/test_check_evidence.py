import subprocess
import sys
from pathlib import Path

import pytest

import tickwork
from tickwork import Diverged
from tickwork.app.checks import evidence, golden


@pytest.fixture
def recorded(folder):
    return tickwork.run("commons.toml", ticks=5, out="commons.trace").trace


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("1 + ctx.rng", "2 + ctx.rng", "tick 1, in intent Graze of agent 0, field amount"),
        ('"grass", self.grass', '"grass", 0', "tick 1, in metric grass"),
        ("grass: int = 100", "grass: int = 100\n    def setup(s, ctx): s.grass = 1", "tick 0"),
    ],
)
def test_a_golden_shows_a_change_of_rules_metrics_or_set_up(recorded, old, new, report):
    assert golden.main(".") == 0
    model = Path("commons.py")
    model.write_text(model.read_text().replace(old, new))
    with pytest.raises(Diverged, match=report):
        golden.recompute(recorded)
    assert golden.main(".") == 1


def test_a_folder_without_goldens_does_not_pass(tmp_path):
    assert golden.main(tmp_path) == 1


def test_evidence_tries_each_claim_and_shows_one_that_fails(recorded, monkeypatch):
    monkeypatch.setattr(evidence, "BUNDLED", ())  # their kernels take long to compile twice
    Path("cut.trace").write_bytes(recorded.read_bytes()[:5000])
    findings = list(evidence.gather("."))
    assert len(findings) == 17
    assert [finding.claim for finding in findings if not finding.holds] == [
        "golden cut matches",
        "the goldens match with the JIT off",
    ]


@pytest.mark.parametrize(("place", "banned"), [("world", 3), ("agents", 3), ("app", 0)])
def test_the_linter_bans_unsafe_calls_in_outcome_code_alone(root, place, banned):
    source = "import random\nimport numpy as np\nfrom math import sin\nnp.exp(np.sqrt(2))\n"
    command = [sys.executable, "-m", "ruff", "check", "--stdin-filename", f"{place}/new.py"]
    done = subprocess.run(command, cwd=root, input=source, capture_output=True, text=True)
    assert "F401" in done.stdout
    assert done.stdout.count("TID251") == banned
