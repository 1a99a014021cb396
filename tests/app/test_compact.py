import contextlib
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tickwork
from tickwork import UsageError
from tickwork.app.service.budget import parse_size
from tickwork.traces.errors import WriteFailed
from tickwork.traces.store import Stream


@pytest.fixture
def snapshots_often(monkeypatch):
    """At every fifth tick, whatever the machine's speed."""
    take = tickwork.Run._snapshot

    def snapshot(run):
        if run.tick % 5 == 0:
            take(run)
        run._snapshot_due = 0

    monkeypatch.setattr(tickwork.Run, "_snapshot", snapshot)


@pytest.fixture
def twins(folder, snapshots_often):
    """Two copies of one trace of 100 ticks."""
    summary = tickwork.run("post.toml", ticks=100, out="whole", set={"agents.0.count": 60})
    shutil.copy("whole", "thin")
    return summary


def stream(path, which):
    with tickwork.Trace(path) as trace:
        return list(trace.rows("records", "id & 15 = ?", (which,)))


def change_rules():
    Path("post.py").write_text(Path("post.py").read_text().replace("below(4)", "below(5)"))


def test_the_space_comes_back_and_every_answer_stays(twins):
    done = tickwork.compact("thin")
    assert done.bytes == Path("thin").stat().st_size < Path("whole").stat().st_size / 2
    assert done.compacted == {0: 90}
    for kept in (Stream.DIGESTS, Stream.INPUTS, Stream.MEASURES):
        assert stream("thin", kept) == stream("whole", kept)
    assert [row.first for row in stream("thin", Stream.SNAPSHOT)] == [0, 40, 80, 95, 100]
    assert tickwork.verify("thin").digest == tickwork.replay("thin").digest == twins.digest
    with tickwork.Trace("thin") as thin, tickwork.Trace("whole") as whole:
        births = [record.events().births for record in whole.records()]
        assert [thin.stored(tick).events().births for tick in range(101)] == births
        with pytest.raises(UsageError, match="compacted"):
            thin.record(5)
    with tickwork.Timeline("thin") as thin, tickwork.Timeline("whole") as whole:
        assert list(thin.trace.records()) == list(whole.trace.records())
    for tick in (1, 40, 41, 77):
        agent = next(iter(sender_ids(tick)))
        assert tickwork.show("thin", tick) == tickwork.show("whole", tick)
        assert tickwork.show("thin", tick, agent) == tickwork.show("whole", tick, agent)
        assert tickwork.why("thin", tick, agent) == tickwork.why("whole", tick, agent)
    assert tickwork.fork("thin", at=57, out="same").digest == tickwork.verify("same").digest
    assert tickwork.diff("same", "whole").same
    assert tickwork.resume("thin", ticks=110).digest == tickwork.resume("whole", ticks=110).digest


def sender_ids(tick):
    with tickwork.Trace("whole") as trace:
        return trace.record(tick).events().messages[0].senders


def test_an_export_recomputes_what_was_dropped(twins):
    tickwork.compact("thin", keep=0)
    assert tickwork.tables("thin", only="intents") == tickwork.tables("whole", only="intents")


def test_diff_recomputes_if_it_can_and_else_still_names_the_tick(twins):
    change_rules()
    tickwork.run("whole", out="other")
    Path("post.py").write_text(Path("post.py").read_text().replace("below(5)", "below(4)"))
    expected = tickwork.diff("whole", "other")
    tickwork.compact("thin")
    assert tickwork.diff("thin", "other").difference == expected.difference is not None
    Path("post.py").unlink()
    blind = tickwork.diff("thin", "other")
    assert blind.diverged_at == expected.diverged_at
    assert "compacted" in blind.note
    assert tickwork.verify("thin").digest == twins.digest


def test_nothing_is_dropped_that_the_code_does_not_give(twins):
    change_rules()
    with pytest.raises(tickwork.Diverged):
        tickwork.compact("thin")
    assert stream("thin", Stream.EVENTS) == stream("whole", Stream.EVENTS)
    tickwork.resume("thin", ticks=150, upgrade=True)
    done = tickwork.compact("thin", keep=0)
    assert (done.compacted, done.skipped) == ({1: 150}, [0])
    for kept in (Stream.EVENTS, Stream.SNAPSHOT):
        assert set(stream("whole", kept)) < set(stream("thin", kept))
    assert tickwork.verify("thin").digest == tickwork.replay("thin").digest


def test_verify_notices_any_missing_record(twins):
    tickwork.compact("thin")
    with tickwork.Trace("thin") as trace:
        ids = [row.id for row in trace.rows("records")]
    for id in ids:
        shutil.copy("thin", "hurt")
        with contextlib.closing(sqlite3.connect("hurt")) as db, db:
            db.execute("DELETE FROM records WHERE id = ?", (id,))
        with pytest.raises(tickwork.Damaged):
            tickwork.verify("hurt")


INTERRUPTED = """
import os, resource, signal, sys
import tickwork
from tickwork.app import compaction
from tickwork.traces import store

compaction.BATCH_ROWS, swap, calls = 1, store.swap, []

def swap_and_suffer(*args):
    change = swap(*args)
    calls.append(1)
    if len(calls) == 2 and sys.argv[1] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if len(calls) == 2:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
    return change

store.swap = swap_and_suffer
tickwork.compact("thin")
"""


@pytest.mark.parametrize("fate", ["kill", "full"])
def test_a_kill_or_a_full_disk_leaves_a_sound_trace_to_go_on_with(twins, fate):
    command = [sys.executable, "-P", "-c", INTERRUPTED, fate]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == -9 if fate == "kill" else WriteFailed.__name__ in ended.stderr
    assert tickwork.verify("thin").digest == twins.digest
    assert 0 < tickwork.info("thin").compacted[0] < 90
    tickwork.compact("thin")
    tickwork.compact("whole")
    for each in (Stream.EVENTS, Stream.SNAPSHOT):
        assert stream("thin", each) == stream("whole", each)


def test_a_live_trace_is_refused(folder):
    with tickwork.start("post.toml", out="a"), pytest.raises(UsageError, match="being written"):
        tickwork.compact("a")


def test_a_budget_shrinks_a_served_trace_while_it_runs(twins, served):
    limit = Path("whole").stat().st_size * 2 // 3
    service = served(tickwork.serve, out="thin", max_size=limit, paused=True)
    service.post("step", ticks=10)
    deadline = time.monotonic() + 60
    while Path("thin").stat().st_size > limit:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert service.get("state", tick=33)["messages"] == tickwork.show("whole", 33).messages
    end = service.post("step", ticks=10)
    followed = tickwork.follow(service.link, ticks=120)
    assert followed.digest == end["digest"]
    assert followed.checked >= 5
    service.stop()
    assert tickwork.verify("thin").digest == tickwork.resume("whole", ticks=120).digest


def test_receipts_outlast_compaction(folder, served):
    actions = {"yes": {"$": "Deposit", "amount": 5}, "no": {"$": "Deposit", "amount": -5}}
    service = served(tickwork.serve, "bank.toml", out="a", rate=200)
    first = {key: service.post("actions", action=a, key=key) for key, a in actions.items()}
    service.stop()
    tickwork.compact("a", keep=0)
    service = served(tickwork.serve, "bank.toml", out="a", paused=True)
    for key, action in actions.items():
        assert service.post("actions", action=action, key=key) == first[key] | {"repeat": True}


def test_sizes_take_units_and_refuse_nonsense():
    assert [parse_size(s) for s in (7, "2kB", "1.5 GB", "3MiB")] == [
        7,
        2000,
        1_500_000_000,
        3 << 20,
    ]
    for bad in ("", "0", "-1GB", "big", "1e9", 0):
        with pytest.raises(UsageError, match="--max-size"):
            parse_size(bad)


def test_the_viewer_shows_a_compacted_trace_as_it_was(twins, served):
    tickwork.compact("thin")
    thin, whole = (served(tickwork.view, name) for name in ("thin", "whole"))
    for page in ("about", "frame", "tables"):
        assert thin.get(f"viewer/{page}", tick=33) == whole.get(f"viewer/{page}", tick=33)
    marks = thin.get("viewer/overview")["marks"]
    assert marks == whole.get("viewer/overview")["marks"]
    assert marks["births"]
