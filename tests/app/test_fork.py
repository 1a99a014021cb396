import time
from pathlib import Path

import pytest

import tickwork as tw
from tickwork import diff, fork, rewind, show
from tickwork.runtime import effect_loop

pytestmark = pytest.mark.usefixtures("folder")


def parent(ticks=60, **keys):
    return tw.run("hamlet.toml", out="a.trace", ticks=ticks, set=keys)


def played():
    """A parent with a gift at tick 21, mail at 31 and a new wage at 41."""
    with tw.start("hamlet.toml", out="a.trace") as run:
        run.step(20)
        run.submit({"$": "Gift", "gold": 1000})
        run.step(10)
        run.submit({"$": "Chat", "mood": 1}, to=0)
        run.step(10)
        run.set("world.wage", 2)
        run.step(20)
    return run.close()


def calls():
    return len(Path("calls.log").read_text().splitlines())


@pytest.mark.parametrize("at", [0, 20, 32, 45, 60])
def test_an_unchanged_fork_has_its_parents_digests_and_needs_no_parent(at):
    a = played()
    b = fork(a.trace, at=at, out="sub/b.trace")
    with tw.Trace(a.trace) as trace:
        expected = "a.trace", at, trace.digests(at).chain.hex()
    a.trace.unlink()
    named = tw.info(b.trace).provenance.parent
    assert (named.file, named.tick, named.digest) == expected
    assert (b.tick, b.digest, b.metrics, b.status) == (60, a.digest, a.metrics, "complete")
    assert tw.verify(b.trace).digest == tw.replay(b.trace).digest == a.digest


def test_changes_enter_at_the_next_tick_and_forks_of_forks_keep_them(prove):
    played()
    gift, chat = {"$": "Gift", "gold": 5}, {"$": "Chat", "mood": 9}
    b = fork("a.trace", at=10, out="b.trace", set=["world.wage=0"], inputs=[gift, (chat, 1)])
    assert b.metrics == {"gold": 10 + 5 + 1000 + 2 * 20}
    assert diff("a.trace", "b.trace").diverged_at == 11
    assert chat in [mail["message"] for mail in show("b.trace", 12, 1).mail]
    assert fork("b.trace", at=5, out="c.trace").digest == b.digest
    d = fork("c.trace", at=10, out="d.trace", set={"world.wage": 3}, ticks=15)
    assert d.metrics == {"gold": 10 + 5 + 3 * 5}
    assert fork("d.trace", at=12, out="e.trace", ticks=60).metrics == {"gold": 1015 + 90 + 40}
    prove("e.trace")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": ["world.size=9"]}, "only affects set-up"),
        ({"set": ["agents.0.count=9"]}, "only affects set-up"),
        ({"set": ["world.wage=high"]}, "must be int"),
        ({"set": ["world.wages=1"]}, "did you mean 'wage'"),
        ({"inputs": [{"$": "Gift"}]}, "gold is missing"),
        ({"inputs": [({"$": "Chat", "mood": 1}, 99)]}, "to"),
        ({"at": 61}, "ticks 0 to 60"),
        ({"at": -1}, "tick to fork at"),
        ({"ticks": 5}, "cannot stop at tick 5"),
        ({"out": "a.trace"}, "never overwritten"),
    ],
)
def test_a_refused_fork_leaves_no_file(folder, options, message):
    parent()
    before = {file: file.read_bytes() for file in folder.glob("*.trace*")}
    with pytest.raises(tw.UsageError, match=message):
        fork("a.trace", **{"at": 10, "out": "b.trace"} | options)
    assert {file: file.read_bytes() for file in folder.glob("*.trace*")} == before


def test_effects_are_recalled_while_their_requests_are_the_same():
    a = parent(20, **{"agents.0.consults": 0.5})
    made = calls()
    assert fork(a.trace, at=3, out="b.trace", ticks=8).tick == 8
    assert fork("b.trace", at=5, out="c.trace", ticks=20).digest == a.digest
    assert tw.resume("b.trace", ticks=20).digest == a.digest
    assert calls() == made
    fork(a.trace, at=10, out="d.trace", set=["world.wage=2"])
    assert set(Path("calls.log").read_text().splitlines()[made:]) == {"2"}


def test_late_replies_come_at_their_recorded_ticks_or_stay_out_as_they_did(monkeypatch):
    monkeypatch.setattr(effect_loop, "GRACE_SECONDS", 0)
    keys = {"agents.0.consults": 0.3, "agents.0.delay": 0.01}
    with tw.start("hamlet.toml", out="a.trace", ticks=40, set=keys) as run:
        run.step(10)
        while not run.record.inputs().admitted:
            time.sleep(0.002)
            run.step()
        run.set("agents.0.delay", 20.0)
        run.step(20)
        assert run.colony.deferred.pending
    made = calls()
    for at in (0, 5, 10, run.tick - 5):
        fork("a.trace", at=at, out=f"{at}.trace", ticks=at + 2)
        assert tw.resume(f"{at}.trace", ticks=run.tick).digest == run.digest
    assert calls() == made
    changed = fork("a.trace", at=1, out="b.trace", set=["agents.0.consults=0"], ticks=run.tick)
    assert tw.replay("b.trace").digest == changed.digest != run.digest


def test_mail_for_an_agent_that_the_fork_never_bore_is_refused():
    with tw.start("hamlet.toml", out="a.trace", set={"agents.0.births": 0.5}) as run:
        run.step(5)
        run.submit({"$": "Chat", "mood": 1}, to=8)
        run.step()
    fork("a.trace", at=0, out="b.trace", set=["agents.0.births=0"], ticks=6)
    assert show("b.trace", 6).inputs[0]["refused"] == "no such agent"


def test_edited_code_may_fork_only_a_past_that_it_reproduces(folder):
    parent()
    model = folder / "hamlet.py"
    model.write_text(model.read_text().replace("+= self.wage", "+= self.wage * (ctx.tick <= 30)"))
    with pytest.raises(tw.Diverged, match=r"a\.trace does not replay at tick 31"):
        fork("a.trace", at=60, out="b.trace")
    assert fork("a.trace", at=30, out="b.trace").metrics == {"gold": 30}
    assert tw.replay("b.trace").tick == 60
    assert diff("a.trace", "b.trace").changed_code == ["hamlet.py"]


@pytest.mark.parametrize("ring", [True, False])
def test_rewinding_a_live_run_goes_on_as_a_fork_and_keeps_the_future(ring):
    run = tw.start("hamlet.toml", out="a.trace")
    run.step(10)
    then = run.digest
    run.submit({"$": "Gift", "gold": 1000})
    run.step(10)
    if not ring:
        run.recent.clear()
    with pytest.raises(tw.UsageError):
        rewind(run, 99, out="b.trace")
    run.step()
    with rewind(run, 10, out="b.trace") as again:
        assert (again.tick, again.digest, again.loader) == (10, then, run.loader)
        again.step(11)
        assert again.digest == run.digest == tw.verify("a.trace").digest
        with rewind(again, 10, out="c.trace", carry=False) as other:
            other.step(11)
            assert other.metrics == {"gold": 21}


def test_the_command_forks_and_a_killed_fork_resumes(cli):
    parent()
    options = ["--at", 9, "--set", "world.wage=0", "--input", '{"$": "Gift", "gold": 7}']
    options += [
        "--input",
        '0={"$": "Chat", "mood": 1}',
    ]
    process = cli.start("fork", "a.trace", "--out", "killed.trace", "--ticks", 10**9, *options)
    while not Path("killed.trace-wal").exists() and process.poll() is None:
        time.sleep(0.002)
    process.kill()
    process.communicate()
    end = tw.verify("killed.trace").tick + 20
    assert tw.info("killed.trace").target == 10**9
    whole = cli.json("fork", "a.trace", "--out", "b.trace", "--ticks", end, *options)
    assert (whole["tick"], whole["metrics"]) == (end, {"gold": 16})
    assert tw.resume("killed.trace", ticks=end).digest == whole["digest"]
    assert "JSON" in cli.json("fork", "a.trace", "--at", 1, "--input", "{", status=2)["error"]
