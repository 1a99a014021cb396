import subprocess
import sys
from pathlib import Path

import pytest

import tickwork
from tickwork import Agent, Leak, RunFailed, UsageError, check, effect
from tickwork.app.checks import children
from tickwork.app.checks.findings import Cause
from tickwork.app.config import load
from tickwork.runtime.guard import CLOCK
from tickwork.testing import assert_deterministic


def edit(old, new, head=""):
    model = Path("commons.py")
    assert old in model.read_text()
    model.write_text(head + model.read_text().replace(old, new))


def test_a_clean_model_passes_with_the_digests_of_a_plain_run_and_leaves_nothing(cli, folder):
    before = set(folder.rglob("*"))
    result = cli.json("check", "commons.toml", "--seeds", 2, "--ticks", 9, "--processes", 5)
    assert set(folder.rglob("*")) == before
    assert len(result["processes"]) == 5
    assert result["runs"] == [
        {"seed": n, "tick": 9, "digest": tickwork.run("commons.toml", seed=n, ticks=9).digest}
        for n in (0, 1)
    ]


def test_a_leak_exits_1_and_names_tick_agent_intent_both_values_and_line(cli):
    edit("1 + ctx.rng.below(self.appetite)", "1 + (ctx.tick == 4) * randrange(10**9)")
    edit("class Graze", "from random import randrange\nclass Graze")
    edit("if ctx.view.grass > 0", "if ctx.tick == 4 and ctx.id == 7")
    result = cli.json("check", "commons.toml", "--processes", 1, status=1)
    difference, (cause,) = result["difference"], result["causes"]
    assert (result["diverged_at"], result["seed"], result["agent"]) == (4, 314, 7)
    assert (difference["subject"], difference["field"]) == ("intent Graze of agent 7", "amount")
    assert str(difference["left"]) in result["error"]
    assert str(difference["right"]) in result["error"]
    assert (cause["file"], cause["line"], cause["detail"]) == ("commons.py", 37, "random.randrange")


@pytest.mark.parametrize(
    ("head", "value", "cause"),
    [
        ("from datetime import date\nYEAR = date.today().year\n", "YEAR", "the clock"),
        ("from math import e\nTABLE = [e]\nTABLE[0] **= 7\n", "int(TABLE[0])", "platform maths"),
    ],
)
def test_a_leak_at_import_is_found(folder, head, value, cause):
    edit("self.grass += self.regrowth", f"self.grass += {value}", head)
    with pytest.raises(Leak, match=cause) as found:
        check("commons.toml", ticks=2, processes=2)
    assert found.value.causes[0].line == head.count("\n")


def test_platform_maths_that_changes_nothing_is_a_caution(cli):
    edit("if ctx.view.grass > 0", "if ctx.view.grass ** 0.3 > 0")
    said = cli("check", "commons.toml", "--ticks", 3, "--processes", 2).stdout
    assert "No leak found" in said
    assert "commons.py, line 35" in said


SENT = []


@effect
async def fetch(id: int) -> int:
    SENT.append(id)
    return len(SENT)


class Fetcher(Agent):
    got: int = 0
    by_hash: bool = False

    async def step(self, ctx):
        self.got += await fetch(hash("a") if self.by_hash else ctx.id)
        ctx.start(fetch(-1))


def test_the_helper_performs_each_effect_once_and_in_this_process(folder):
    SENT.clear()
    assert_deterministic({"agents": [{"kind": Fetcher, "count": 2}]}, ticks=4, processes=2)
    assert sorted(id for id in SENT if id >= 0) == [0] * 4 + [1] * 4


def test_the_helper_fails_with_the_report_of_an_effect_that_differs(folder):
    config = {"agents": [{"kind": Fetcher, "by_hash": True}]}
    with pytest.raises(AssertionError, match=r"(?s)tick 1, agent 0.*id was .* and is.*stable_hash"):
        assert_deterministic(config, ticks=2, processes=2)


def test_a_fault_of_the_model_is_not_called_a_leak(folder):
    edit("self.grass += self.regrowth", "self.grass += ctx.tik")
    with pytest.raises(RunFailed, match="did you mean 'tick'"):
        check("commons.toml", processes=2)


def test_a_child_that_dies_is_reported(folder):
    dies = "if 'MALLOC_PERTURB_' in os.environ: sys.exit('no memory')"
    edit("self.grass += self.regrowth", dies, "import os, sys\n")
    with pytest.raises(RunFailed, match=r"vector paths off.* status 1: no memory"):
        check("commons.toml", processes=2)


def test_a_cause_quotes_the_file_as_it_is_after_an_edit(folder):
    for code in ("first = 1", "second = 22"):
        Path("edited.py").write_text(code)
        assert Cause.at(CLOCK, "", str(folder / "edited.py"), 1).code == code


def test_a_dead_child_answers_each_later_question_at_once(folder):
    with children.started(load("commons.toml").scenario, 2) as (child, _):
        child.close()
        for _ in range(2):
            with pytest.raises(RunFailed, match="ended with status"):
                child.hear()


def test_what_cannot_be_checked_is_refused(folder):
    class Local(Agent):
        pass

    with pytest.raises(UsageError, match="top level of a file"):
        check({"agents": [{"kind": Local}]})
    with pytest.raises(UsageError, match="seeds must be from 1"):
        check("commons.toml", seeds=0)
    with pytest.raises(UsageError, match="processes must be from 1"):
        check("commons.toml", processes=0)


def test_a_script_without_a_main_guard_does_not_start_children_for_ever(folder):
    Path("script.py").write_text(
        "import tickwork, tickwork.testing\n"
        "class Ant(tickwork.Agent): pass\n"
        "tickwork.testing.assert_deterministic({'agents': [{'kind': Ant}]}, processes=2)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert 'put that under `if __name__ == "__main__":`' in done.stderr
