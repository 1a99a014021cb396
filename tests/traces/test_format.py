import contextlib
import re
import sqlite3

import pytest

import tickwork as tw
from tickwork.traces import store
from tickwork.traces.records import Snapshot


def test_the_documented_reader_reads_a_trace_and_checks_its_chain(root, folder):
    (source,) = re.findall(
        r"```python\n(.*?)```", (root / "docs/trace-format.md").read_text(), re.S
    )
    reader = {}
    exec(source, reader)
    run = tw.run("commons.toml", out="a.trace", ticks=100)
    ticks = list(reader["ticks"]("a.trace"))
    tick, digest, inputs, events, measures = ticks[-1]
    assert (len(ticks), tick, digest, inputs) == (101, 100, run.digest, {})
    assert measures["metrics"] == run.metrics
    assert events["intents"][0]["actors"] == [0] + [1] * 19


def test_a_record_that_would_unpack_past_the_limit_is_refused_unopened(monkeypatch):
    row = store.Row.seal(1, 1, bytes(1 << 20))
    monkeypatch.setattr(store, "MAX_RECORD_BYTES", 1000)
    monkeypatch.delattr(store._zstd, "decompress")
    with pytest.raises(store.BadRow, match="impossible size"):
        row.open()


class Diarist(tw.Agent):
    diary: tw.Log[int] = tw.field(default_factory=tw.Log)

    async def step(self, ctx):
        self.diary.extend(range(1000 * ctx.tick, 1000 * ctx.tick + 320))


def test_a_snapshot_names_only_the_newest_blob_of_a_log_and_each_is_stored_once(play, tmp_path):
    path = play(tw.World, (Diarist, 1), ticks=3).path
    tw.resume(path, ticks=6)
    forked = tw.fork(path, at=5, out=tmp_path / "fork.trace").trace
    for each in (path, forked):
        with tw.Trace(each) as trace:
            row = trace.span_row(store.Stream.SNAPSHOT, 6)
            assert len(trace.decode(row, Snapshot, "it").blobs) == 1
            assert len(trace.snapshot(6).blobs) == len(list(trace.rows("blobs"))) == 60
        assert len(tw.show(each, 6, 0).state["diary"]) == 6 * 320


def test_verify_misses_no_blob_in_the_middle_of_a_log(play):
    path = play(tw.World, (Diarist, 1), ticks=1).path
    with tw.Trace(path) as trace:
        names = list(trace.snapshot(1).blobs)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM blobs WHERE id = ?", (store.hashed_id(names[5]),))
    with pytest.raises(tw.Damaged, match="a part of the snapshot of tick 1 is missing"):
        tw.verify(path)
