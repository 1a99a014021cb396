import csv
import html.parser
import json
import runpy
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickwork
from tickwork import UsageError, sweep
from tickwork.app.config import parse_overrides
from tickwork.app.experiments import intervals, plots, pools, sweeps
from tickwork.app.experiments.experiment import parse_grid
from tickwork.app.experiments.plan import spell

TESTS = Path(__file__).parents[1]
StandIn = runpy.run_path(TESTS / "standin.py")["StandIn"]
until, lingering, gone = map(
    runpy.run_path(TESTS / "sweeping.py").get, ("until", "lingering", "gone")
)


def table(out, name="runs.csv"):
    with Path(out, name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_row_is_the_run_that_its_command_makes_with_any_number_of_workers(cli):
    options = [
        "--seeds",
        3,
        "--ticks",
        8,
        "--grid",
        "world.regrowth=10,50",
        "--set",
        "world.grass=9",
    ]
    runs = cli.json("sweep", "commons.toml", *options, "--workers", 2, "--out", "two")["runs"]
    assert [run["seed"] for run in runs] == [0, 0, 1, 1, 2, 2]
    grid, fixed = {"world.regrowth": np.array([10, 50])}, {"world.grass": 9}
    one = sweep("commons.toml", seeds=3, ticks=8, grid=grid, set=fixed, workers=1, out="one")
    assert Path("one/means.csv").read_text() == Path("two/means.csv").read_text()
    for run, other, row in zip(runs, one.runs, table("two"), strict=True):
        alone = tickwork.run("commons.toml", seed=run["seed"], ticks=8, set=fixed | other.settings)
        assert run["digest"] == other.digest == row["digest"] == alone.digest
        assert run["metrics"] == alone.metrics == {"grass": int(row["grass"])}
        assert tickwork.replay(row["trace"]).digest == alone.digest
    assert cli.json(*shlex.split(row["command"])[1:])["digest"] == row["digest"]


def test_a_run_that_fails_or_kills_its_process_is_a_marked_row(cli):
    grid = ["--grid", "world.trouble=raise,kill,end,none"]
    done = cli.json(
        "sweep", "lab.toml", "--seeds", 1, *grid, "--workers", 1, "--out", "s", status=1
    )
    assert [run["status"] for run in done["runs"]] == ["failed", "crashed", "ended", "complete"]
    failed, crashed, ended, _ = table("s")
    assert "tick 3, system grow: ValueError: <b>spilt</b> (lab.py, line" in failed["note"]
    assert (failed["tick"], failed["total"]) == ("2", "")
    assert crashed["note"] == "its process died twice, last of Killed"
    assert (ended["tick"], ended["note"]) == ("3", "done")
    assert [mean["world.trouble"] for mean in table("s", "means.csv")] == ["end", "none"]


def test_a_run_that_hangs_is_a_marked_row_and_goes_on_when_the_sweep_does(cli, folder):
    (folder / "mark").touch()
    fixed = ["world.trouble=hang", "world.mark=mark"]
    options = ["--seeds", 2, "--set", fixed[0], "--set", fixed[1], "--workers", 1, "--out", "s"]
    cli("sweep", "lab.toml", *options, "--timeout", 0.15, status=1)
    marked = [(row["status"], row["note"]) for row in table("s")]
    assert marked == [("timeout", "it took more than 0.15 s")] * 2
    (folder / "mark").unlink()
    done = sweep("lab.toml", seeds=2, set=fixed, workers=1, out="s", timeout=600)
    assert [run.digest for run in done.runs] == [
        tickwork.run("lab.toml", seed=seed, set=fixed).digest for seed in range(2)
    ]


def test_a_sweep_survives_a_killed_worker_an_interrupt_and_its_own_death(cli, folder):
    mark = folder / "mark"
    args = ["sweep", "lab.toml", "--seeds", 1, "--grid", "world.trouble=none,linger,end", "--json"]
    args += ["--set", f"world.mark={mark}", "--workers", 1, "--out", "s"]

    first = cli.start(*args)
    worker = lingering(mark)
    first.kill()
    first.communicate()
    until(lambda: gone(worker))
    mark.unlink()
    (kept,) = Path("s/traces").glob("none*")
    written = kept.stat().st_mtime_ns

    second = cli.start(*args)
    worker = lingering(mark)
    worker.kill()
    until(lambda: mark.read_text() != str(worker.pid))
    with pytest.raises(UsageError, match="being written by another"):
        sweep("lab.toml", seeds=1, out="s")
    children = psutil.Process(second.pid).children()
    second.send_signal(signal.SIGINT)
    mark.unlink()
    second.communicate(timeout=120)
    assert all(map(gone, children))
    assert len(table("s")) == 3

    runs = cli.json(*args)["runs"]
    assert [run["tick"] for run in runs] == [10, 10, 3]
    assert kept.stat().st_mtime_ns == written
    assert tickwork.replay(runs[1]["trace"]).digest == runs[1]["digest"]


@pytest.fixture
def notebook(folder):
    """A class in no file is swept in this process, which is also quick."""

    class Cell(tickwork.World):
        rate: float = 1.0
        label: str = ""
        data: str = ""

        @tickwork.system(tickwork.Phase.WORLD)
        def grow(self, ctx):
            ctx.metric("seed", self.rate * ctx.tick + ctx.rng.random())
            ctx.metric("<i>read", len(ctx.read(self.data)) if self.data else 0)

    return {"world": {"kind": Cell}, "ticks": 5}


def test_an_interrupted_sweep_marks_what_is_pending_and_goes_on(notebook):
    def stop(done, total):
        if done == 2:
            raise KeyError

    with pytest.raises(KeyError):
        sweep(notebook, seeds=4, out="s", progress=stop)
    assert [row["status"] for row in table("s")] == ["complete"] * 2 + ["pending"] * 2
    with Path("s/journal.jsonl").open("a") as journal:
        journal.write('{"type": "resu')
    grown = sweep(notebook, seeds=5, out="s", traces=False)
    assert [bool(run.trace) for run in grown.runs] == [True] * 2 + [False] * 3
    whole = sweep(notebook, seeds=5)
    assert [run.digest for run in grown.runs] == [run.digest for run in whole.runs]


def test_a_timeout_that_could_end_no_run_is_refused(notebook):
    with pytest.raises(UsageError, match="a timeout could not end one"):
        sweep(notebook, seeds=1, timeout=5)


def test_a_folder_never_mixes_unlike_runs(notebook, folder):
    asked = {"seeds": 2, "out": "s", "set": {"world.data": "lab.toml"}}
    sweep(notebook, **asked)
    before = Path("s/runs.csv").read_text()
    for change in ({"ticks": 6}, {"seeds": 1}, {"set": {}}):
        with pytest.raises(UsageError, match="holds a sweep with other settings"):
            sweep(notebook, **asked | change)
    Path("lab.toml").write_text("edited")
    with pytest.raises(UsageError, match=r"before a change to lab\.toml"):
        sweep(notebook, **asked)
    assert Path("s/runs.csv").read_text() == before

    sweep("commons.toml", seeds=1, ticks=1, out="t")
    Path("commons.py").write_text(Path("commons.py").read_text() + "# edited\n")
    with pytest.raises(UsageError, match=r"before a change to commons\.py"):
        sweep("commons.toml", seeds=2, ticks=1, out="t")
    Path("report.html").write_text("mine")
    with pytest.raises(UsageError, match="is no sweep's"):
        sweep(notebook, seeds=1, out=".")


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_text_stays_text(notebook):
    labels = ["<script>alert(1)</script>", '=1+"1"']
    done = sweep(notebook, seeds=3, grid={"world.rate": [1, 2, 4], "world.label": labels}, out="s")
    page = Tags(Path("s/report.html").read_text())
    assert not any(tag == "script" or {"src", "href"} & set(more) for tag, more in page.tags)
    assert labels[0] in page.text
    assert "<i>read" in page.text
    kinds = [more.get("class") for _, more in page.tags]
    assert (kinds.count("run"), kinds.count("interval")) == (2 * 18, 2 * 6)
    assert kinds.count("band") == 2 * (6 + 2)
    row = table("s")[1]
    assert row["world.label"] == "'" + labels[1]
    assert (row["seed"], float(row["seed_"])) == ("0", done.runs[1].metrics["seed"])
    sample = [run.metrics["seed"] for run in done.runs if run.cell == 0]
    half = 4.302652729749 * np.std(sample, ddof=1) / np.sqrt(3)
    assert done.means[0].high == pytest.approx(np.mean(sample) + half)


def test_the_report_shows_a_narrow_interval_and_how_many_runs_are_behind_a_mean(folder):
    class Gauge(tickwork.World):
        def setup(self, ctx):
            ctx.metric("level", 5000 + ctx.rng.random() / 100)
            if ctx.rng.chance(0.5):
                ctx.metric("rare", 1)

    level, rare = sweep({"world": {"kind": Gauge}, "ticks": 0}, seeds=6, out="s").means
    text = Tags(Path("s/report.html").read_text()).text
    assert f"{level.low:,.4f} to {level.high:,.4f}" in text
    assert f"recorded by {rare.runs} of the runs" in text


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_any_finite_metrics_can_be_plotted(values):
    estimate = intervals.mean(values)
    strips = plots.strips("", [plots.Strip("", 0, estimate, values)])
    assert strips.count("<circle") == len(values) + 1
    assert "<polyline" in plots.curves("", "", [plots.Curve(0, [(v, estimate) for v in values])])


def test_a_script_that_sweeps_when_imported_is_told_to_guard_it(folder):
    Path("study.py").write_text(
        "import tickwork\nfrom tickwork import sweep\n"
        "class Still(tickwork.World): pass\nsweep({'world': {'kind': Still}}, seeds=1)"
    )
    done = subprocess.run([sys.executable, "study.py"], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert '`if __name__ == "__main__":`' in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": None}, "--seeds N"),
        ({"seeds": 0}, "seeds must be from 1"),
        ({"seeds": [1, 1]}, "none twice"),
        ({"timeout": 0}, "timeout must be above 0"),
        ({"timeout": float("nan")}, "timeout must be above 0"),
        ({"workers": 0}, "workers must be from 1"),
        ({"workers": 1, "cluster": "tcp://127.0.0.1:1"}, "drop one"),
        ({"grid": "world.rat=1,2"}, "with world.rat=1: lab.toml: .*did you mean 'rate'"),
        ({"grid": "world.rate=1,x"}, "with world.rate=x: .*must be float"),
        ({"grid": "world.rate=1,1"}, "a value twice"),
        ({"grid": "world.rate"}, "KEY=A,B,C"),
        ({"grid": {"world.rate": 1}}, "must be a list"),
        ({"grid": "seed=1,2"}, "gives each run its seed"),
        ({"grid": "world.rate=1,2", "set": "world.rate=3"}, "both in the grid and in"),
        ({"grid": {"world.rate": range(999), "world.noise": range(999)}}, "past the limit"),
        ({"ship": "."}, "ship takes files"),
        ({"ship": "**.csv"}, "ship takes files"),
        ({"ship": "*.csv"}, "no file in .* matches"),
    ],
)
def test_a_bad_request_is_named_before_anything_is_written(folder, options, message):
    with pytest.raises(UsageError, match=message):
        sweep("lab.toml", out="s", **{"seeds": 2} | options)
    assert not Path("s").exists()


@pytest.mark.parametrize(
    "value", [1, 1e-7, True, "word", "1", "true", " a", "", 'a"\n🐐', [1, "x"], {"a b": [0.5]}]
)
def test_a_setting_is_spelt_as_the_command_line_reads_it(value):
    assert repr(parse_overrides(f"key={spell(value)}")["key"]) == repr(value)
    assert parse_grid(f"key={spell(value, True)},2")["key"] == [value, 2]


@pytest.fixture
def server():
    with StandIn() as standin:
        yield standin


def asking(server, **more):
    """Runs that need 1 and 10 calls."""
    config = {"agents": [{"kind": "lab.py:Asker"}], "oracle": server.table(**more), "ticks": 10}
    return {"config": config, "seeds": 2, "grid": {"agents.0.until": [1, 10]}}


@pytest.fixture
def one_worker_here(monkeypatch):
    """A lone worker is this process, which has the oracle's client loaded already."""
    monkeypatch.setattr(
        sweeps, "Processes", lambda n: pools.ThisProcess() if n == 1 else pools.Processes(n)
    )


@pytest.mark.usefixtures("one_worker_here")
def test_one_budget_covers_the_sweep_with_any_number_of_workers_and_can_be_raised(server, folder):
    def outcome(done):
        return [(run.status, run.tick, run.digest) for run in done.runs]

    two = sweep(asking(server, budget_calls=15), workers=2, out="two")
    assert len(server.bodies) == two.usage["oracle.calls"] == 15
    assert [run.tick for run in two.runs] == [10, 7, 10, 6]
    assert "the sweep's budget of 15 calls is spent" in two.runs[1].note
    assert outcome(sweep(asking(server, budget_calls=15), workers=1, out="one")) == outcome(two)
    server.bodies.clear()
    raised = sweep(
        asking(server, budget_calls=15), set="oracle.budget_calls=22", workers=1, out="two"
    )
    assert (raised.finished, raised.usage["oracle.calls"], len(server.bodies)) == (4, 22, 7)


@pytest.mark.usefixtures("one_worker_here")
def test_a_budget_of_tokens_is_passed_by_no_more_than_the_calls_under_way(server, folder):
    done = sweep(asking(server, budget_tokens=25) | {"seeds": 10}, workers=1)
    assert done.usage["oracle.prompt_tokens"] + done.usage["oracle.completion_tokens"] == 30
    assert len(server.bodies) == 3


def test_a_budget_holds_across_a_kill_and_no_password_is_written(server, cli):
    Path("ask.toml").write_text(
        'ticks = 10\n[oracle]\nmodel = "m"\n[[agents]]\nkind = "lab.py:Asker"'
    )
    url = server.url.replace("//", "//me:hunter2hunter2@")
    args = ["sweep", "ask.toml", "--seeds", 2, "--workers", 1, "--out", "s"]
    args += ["--set", f"oracle.base_url={url}", "--set", "oracle.budget_calls=12"]
    server.delay = lambda body: 60 * (len(server.bodies) == 4)
    first = cli.start(*args)
    until(lambda: len(server.bodies) == 4)
    workers = psutil.Process(first.pid).children()
    first.kill()
    first.communicate()
    until(lambda: all(map(gone, workers)))
    done = cli.json(*args, status=1)
    assert len(server.bodies) == done["usage"]["oracle.calls"] == 12
    assert all(headers["authorization"].startswith("Basic") for headers in server.headers)
    assert "hunter2" not in json.dumps(done)
    assert not [f for f in Path("s").rglob("*.*") if b"hunter2" in f.read_bytes()]


def test_a_budget_cannot_vary_within_a_sweep(server, folder):
    with pytest.raises(UsageError, match="covers the whole sweep"):
        sweep(asking(server), grid="oracle.budget_calls=1,2")


async def test_a_sweep_can_be_awaited(notebook):
    done = await tickwork.aio.sweep(notebook, seeds=2)
    assert done.finished == 2
