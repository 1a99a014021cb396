"""diff, and the report of a replay that diverges."""

import math

import pytest

import tickwork as tw
from tickwork import diff, fork
from tickwork.app import snapshotting

pytestmark = pytest.mark.usefixtures("folder")


def edit(folder, file, old, new):
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))


def hamlet(out, **options):
    return tw.run("hamlet.toml", out=out, **options).trace


def test_diff_tells_the_same_from_a_prefix_and_from_a_changed_input(cli):
    hamlet("a.trace"), hamlet("b.trace"), hamlet("short.trace", ticks=10)
    assert cli.json("diff", "a.trace", "b.trace")["same"]
    prefix = diff("a.trace", "short.trace")
    assert (prefix.same, prefix.diverged_at, prefix.difference) == (False, 11, None)
    fork("a.trace", at=20, out="c.trace", set=["world.wage=3"])
    report = cli.json("diff", "a.trace", "c.trace", status=1)
    assert report["diverged_at"] == 21
    assert report["difference"]["right"] == {"type": "setting", "key": "world.wage", "value": 3}
    assert report["metrics"]["gold"][0] == {"tick": 21, "left": 21, "right": 23}
    assert report["metrics"]["gold"][-1] == {"tick": 60, "left": 60, "right": 140}


def test_diff_lists_the_config_keys_that_differ():
    report = diff(hamlet("a.trace"), hamlet("b.trace", set=["agents.0.talk=0.9"]))
    assert (report.diverged_at, report.config) == (0, {"agents.0.talk": (0.3, 0.9)})
    assert (report.difference.agent, report.difference.field) == (0, "talk")


def test_diff_and_replay_name_the_first_intent_in_resolution_order(folder, cli):
    tw.run("commons.toml", out="a.trace")
    edit(folder, "commons.py", "Graze(1 + ", "Graze(1 + (ctx.tick > 70) + ")
    edit(
        folder,
        "commons.py",
        "        if intent.amount >",
        "        ctx.row('turns', actor=actor)\n        if intent.amount >",
    )
    tw.run("commons.toml", out="b.trace")
    with tw.Trace("b.trace") as trace:
        first = trace.measures(71).tables["turns"][0]["actor"]
    report = diff("a.trace", "b.trace")
    found = report.difference
    assert (found.tick, found.what, found.agent, found.field) == (71, "intent", first, "amount")
    assert found.right == found.left + 1
    assert "The source hash changed: commons.py" in str(report)
    with pytest.raises(tw.Diverged, match=r"source hash changed: commons\.py") as caught:
        tw.replay("a.trace")
    assert caught.value.comparison.difference == found
    printed = cli.json("replay", "a.trace", status=1)
    assert (printed["diverged_at"], printed["difference"]["agent"]) == (71, first)


def test_a_state_with_no_snapshot_is_recomputed_or_else_taken_from_the_nearest(folder, monkeypatch):
    monkeypatch.setattr(snapshotting, "SNAPSHOT_MIN_SECONDS", math.inf)  # only the two ends
    edit(folder, "hamlet.py", "+= self.wage", "+= self.wage + (ctx.tick == self.bonus_at())")
    edit(
        folder,
        "hamlet.py",
        "    def describe(",
        "    def bonus_at(self):\n        return BONUS\n\n    def describe(",
    )
    edit(folder, "hamlet.py", "class Grab(", "BONUS = -1\n\n\nclass Grab(")
    hamlet("a.trace", ticks=20)
    edit(folder, "hamlet.py", "BONUS = -1", "BONUS = 7")
    hamlet("b.trace", ticks=20)

    report = diff("a.trace", "b.trace")  # today's code cannot give a's tick 7
    found = report.difference
    assert (report.diverged_at, found.field, found.right - found.left) == (7, "gold", 1)
    assert "snapshot of tick 20" in report.note
    assert "was not recomputed" in report.note
    with pytest.raises(tw.Diverged, match=r"the world \(Hamlet\), field gold") as caught:
        tw.replay("a.trace")
    assert caught.value.comparison.metrics["gold"][0] == report.metrics["gold"][0]

    edit(folder, "hamlet.py", "BONUS = 7", "BONUS = -1")
    hamlet("c.trace", ticks=7)
    edit(folder, "hamlet.py", "BONUS = -1", "BONUS = 7")
    exact = diff("c.trace", "b.trace")  # one from its snapshot, and the other recomputed
    assert (exact.difference.left, exact.difference.right, exact.note) == (7, 8, "")
    assert "ticks 7 and " in diff("c.trace", "b.trace", recompute=False).note
    (folder / "hamlet.py").unlink()
    assert diff("a.trace", "b.trace").difference == found


def test_diff_bisects(monkeypatch):
    tw.run("commons.toml", out="a.trace", ticks=2000, set=["agents.0.count=1"])
    fork("a.trace", at=1500, out="b.trace", set=["world.regrowth=1"])
    read, digests = [], tw.Trace.digests
    monkeypatch.setattr(tw.Trace, "digests", lambda *a: read.append(a) or digests(*a))
    assert diff("a.trace", "b.trace").diverged_at == 1501
    assert len(read) < 30
