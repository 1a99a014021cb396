import re

import pytest
import zstandard

import tickwork as tw
from tickwork.traces import store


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
    monkeypatch.delattr(zstandard, "decompress")
    with pytest.raises(store.BadRow, match="impossible size"):
        row.open()
