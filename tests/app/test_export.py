import csv
import json
import sys
import tracemalloc

import duckdb
import numpy as np
import pandas
import polars
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickwork
from tickwork import export, tables
from tickwork.runtime.colony import Colony
from tickwork.traces import arrow, events


@pytest.fixture
def fair(folder):
    return tickwork.run("fair.toml", out="fair.trace").trace


def rows(table, *names):
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


def test_the_command_writes_what_the_python_call_returns(cli, fair):
    written = cli.json("export", fair, "--out", "data")["tables"]
    held = tables(fair)
    assert set(written) == set(held) == {
        *("metrics", "births", "deaths", "tables____sales", "agents_Hawker"),
        *("intents_Buy", "messages_Cry", "asks_Cry"),
    }  # fmt: skip
    for name, table in held.items():
        assert pyarrow.parquet.read_table(written[name]["file"]).to_pylist() == table.to_pylist()
        assert written[name]["rows"] == len(table) > 0


@pytest.mark.parametrize("held_bytes", [1, 1 << 20])
def test_a_column_takes_the_type_that_holds_all_its_values(fair, monkeypatch, held_bytes):
    monkeypatch.setattr(arrow, "HELD_BYTES", held_bytes)
    found = tables(fair, only="metrics,tables")
    assert rows(found["metrics"], "tick", "level", "=late")[1:4] == [
        (2, 2.0, None),
        (3, 3.0, 1),
        (4, 4.5, 1),
    ]
    sales = rows(found["tables____sales"], "tick", "tick_", "item", "extra")
    assert sales[1:3] == [(2, -2, "2", None), (3, -3, "cloth", None)]
    assert sales[5] == (5, None, None, [1.0, 2.5])


def test_events_keep_their_outcomes_and_addresses(fair):
    found = tables(fair)
    first = rows(found["intents_Buy"], "actor", "applied", "winner", "result", "tick_")[:3]
    (winner,) = [actor for actor, applied, *_ in first if applied]
    assert first == [
        (a, True, None, 3.0, 7) if a == winner else (a, False, winner, None, 7) for a in range(3)
    ]
    assert rows(found["messages_Cry"], "sender", "to", "topic", "where")[2:4] == [
        (1, None, "square", [1, 1]),
        (1, 1, None, [0, 0]),
    ]
    assert sorted(rows(found["asks_Cry"], "asker", "reply")[:3]) == [(0, 10), (1, 11), (2, 12)]
    assert rows(found["deaths"], "tick", "agent", "reason") == [(5, 0, "went home")]


def test_state_is_sampled_and_a_log_is_written_once(fair):
    state = tables(fair, only="agents", every=4)["agents_Hawker"].to_pylist()
    last = [row for row in state if row["agent"] == 2]
    assert [(row["tick"], row["cries"]) for row in last] == [(0, 0), (4, 4), (8, 8), (9, 9)]
    assert [day for row in last for day in row["diary"]] == [f"day {n}" for n in range(1, 10)]
    assert last[1]["weights"] == [[0, 2], [0, 0]]
    assert json.loads(last[1]["stock"]) == {f"day {n}": 2 for n in range(1, 5)}
    assert [row["tick"] for row in state if row["agent"] == 0] == [0, 4]


class Scribe(tickwork.Agent):
    pages: tickwork.Log[int] = tickwork.field(default_factory=tickwork.Log)

    async def step(self, ctx):
        if ctx.tick == 3:
            self.pages = tickwork.Log([10, 20, 30])
        else:
            self.pages.append(ctx.tick)


def test_a_log_that_was_replaced_is_written_from_its_start(play):
    found = tables(play(tickwork.World, (Scribe, 1), ticks=4).path)["agents_Scribe"]
    assert found["pages"].to_pylist() == [[], [1], [2], [10, 20, 30], [4]]


@pytest.mark.parametrize("count", [20, 300])
def test_a_cohort_exports_as_its_actors_do(folder, count):
    def exported(config, **more):
        given = {"agents.0.count": count, **more}
        return tables(tickwork.run(config, ticks=6, set=given).trace)

    actors, cohort = exported("commons.toml"), exported("herd.toml")
    assert actors["agents_Goat"].equals(cohort["agents_Goats"])
    assert actors["intents_Graze"].equals(cohort["intents_Graze"])
    solo = exported("herd.toml", **{"agents.0.cohort": False})
    assert solo["agents_Goats"].equals(cohort["agents_Goats"])


def test_strata_exports_its_intents_and_its_bodies(folder):
    with tickwork.start("colony", set={"agents.0.count": 300, "agents.0.kind": "random"}) as run:
        run.step(3)
        body, recorded = run.world.describe(7), events.intents(run.record.events().intents[0])
    found = tables(run.path, only="intents,descriptions")
    assert rows(found["intents_Act"], "actor", "action", "reason")[-300:] == [
        (row["actor"], row["intent"]["action"], row["reason"]) for row in recorded
    ]
    row = found["descriptions"].to_pylist()[-300 + 7]
    assert (row["tick"], row["agent"], row["place_x"]) == (3, 7, body["place"]["x"])


def test_pandas_polars_and_duckdb_take_every_table_and_file(fair, folder):
    parquet, text = export(fair, "p").tables, export(fair, "c", format="csv").tables
    for name, table in tables(fair).items():
        frames = [
            pandas.DataFrame.from_arrow(table),
            polars.DataFrame(table),
            duckdb.from_arrow(table).fetchall(),
            pandas.read_parquet(parquet[name].file),
            polars.read_parquet(parquet[name].file),
            duckdb.read_parquet(str(parquet[name].file)).fetchall(),
            pandas.read_csv(text[name].file),
            polars.read_csv(text[name].file),
        ]
        assert set(map(len, frames)) == {len(table)}


def test_text_stays_text_in_a_spreadsheet_and_exact_in_parquet(fair, folder):
    export(fair, "data", format="csv")
    with (folder / "data/messages_Cry.csv").open(newline="", encoding="utf-8") as file:
        cried = [r["text"] for r in csv.DictReader(file) if r["topic"] and r["sender"] == "2"]
    exact = [t for t, by in rows(tables(fair)["messages_Cry"], "text", "sender") if by == 2][::2]
    assert exact == sys.modules["fair"].TEXTS
    assert cried == [f"'{text}" for text in exact[:5]] + exact[5:]
    assert (folder / "data/metrics.csv").read_text().startswith('"tick","level","\'=late"')


def test_records_export_without_the_model_and_state_says_that_it_needs_it(fair, folder):
    (folder / "fair.py").unlink()
    with pytest.raises(tickwork.UsageError, match=r"no model file fair\.py.*--only metrics"):
        export(fair, "data")
    assert not list((folder / "data").iterdir())
    assert export(fair, "data", only="messages").tables["messages_Cry"].rows == 44


def test_a_compacted_trace_is_computed_once_and_only_for_what_it_dropped(fair, folder, monkeypatch):
    whole, steps, step = tables(fair), [], Colony.step
    tickwork.compact(fair, keep=0)
    monkeypatch.setattr(Colony, "step", lambda *args: steps.append(1) or step(*args))
    assert tables(fair) == whole
    assert len(steps) == 9
    (folder / "fair.py").unlink()
    kept = tables(fair, only="metrics,births,deaths")
    assert kept == {name: whole[name] for name in ("metrics", "births", "deaths")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "parket"}, "did you mean 'parquet'"),
        ({"only": "metric"}, "did you mean 'metrics'"),
        ({"every": 0}, "every must be from 1"),
        ({"fields": "crys"}, "did you mean 'cries'"),
        ({"only": "descriptions"}, "Fair has no describe"),
        ({}, "metrics.parquet exists"),
        ({"only": "births,deaths"}, "deaths.parquet exists"),
    ],
)
def test_a_bad_request_is_named_and_overwrites_nothing(fair, folder, options, message):
    (folder / "data").mkdir()
    existing = "metrics" if not options else "deaths"
    (folder / f"data/{existing}.parquet").write_text("mine")
    with pytest.raises(tickwork.UsageError, match=message):
        export(fair, "data", **options)
    assert [file.read_text() for file in (folder / "data").iterdir()] == ["mine"]


def test_a_missing_extra_is_one_message(fair, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(tickwork.UsageError, match=r"pip install '\.\[data\]'"):
        export(fair, "data")


def test_memory_does_not_grow_with_the_run(folder, monkeypatch):
    monkeypatch.setattr(arrow, "HELD_BYTES", 1 << 18)

    def peak(ticks):
        trace = tickwork.run("herd.toml", ticks=ticks, set={"agents.0.count": 1000}).trace
        tracemalloc.start()
        export(trace, f"data-{ticks}")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(200) - peak(20) < 180 * 1000 * 8  # less than one column of the added rows


def _same(written, read):
    if isinstance(read, str) and not isinstance(written, str):
        read = json.loads(read)
    if isinstance(written, list):
        return len(written) == len(read) and all(map(_same, written, read))
    return written == read or (isinstance(read, float) and float(written) == read)


@settings(max_examples=150)
@given(
    st.lists(
        st.lists(
            st.recursive(
                st.none()
                | st.booleans()
                | st.integers(-(1 << 63), (1 << 64) - 1)
                | st.floats(allow_nan=False)
                | st.text(max_size=3),
                lambda inner: st.lists(inner, max_size=3),
                max_leaves=4,
            ),
            min_size=1,
            max_size=3,
        ),
        min_size=1,
        max_size=3,
    )
)
def test_any_mix_of_values_comes_back(tmp_path_factory, batches):
    table = arrow.Table(tmp_path_factory.mktemp("spool") / "table")
    for cells in batches:
        table.add({"tick": np.arange(len(cells))}, {"value": cells})
        table.flush()
    assert _same([cell for cells in batches for cell in cells], table.read()["value"].to_pylist())
