import contextlib
import json
import random
import shlex
import signal
import sqlite3
import subprocess
import sys
import time

import pytest

import tickwork


def test_a_run_prints_its_digest_and_a_replay_command_that_works(cli, folder):
    (folder / "elsewhere").mkdir()
    ran = cli("run", folder / "commons.toml", cwd="elsewhere")
    assert "200/200" in ran.stderr
    (trace,) = (folder / "elsewhere/runs").iterdir()
    digest = tickwork.info(trace).digest
    assert digest in ran.stdout
    command = shlex.split(ran.stdout.partition("Replay it with: tickwork ")[2])
    assert digest in cli(*command, cwd="elsewhere").stdout
    assert "--code" in cli(*command[:2], cwd="elsewhere", status=2).stderr


def test_every_command_gives_the_tick_and_the_digest_as_json(cli):
    ran = cli.json("run", "post.toml", "--out", "a", "--ticks", 20, env={"PYTHONHASHSEED": "1"})
    assert ran["metrics"]["stamped"] > 0
    for command in ("replay", "verify", "info"):
        said = cli.json(command, "a", env={"PYTHONHASHSEED": "2"})
        assert (said["tick"], said["digest"]) == (20, ran["digest"])
    further = cli.json("resume", "a", "--ticks", 30, env={"PYTHONHASHSEED": "3"})
    assert further["digest"] == tickwork.run("post.toml", ticks=30).digest
    assert further["digest"] != tickwork.run("post.toml", ticks=30, seed=6).digest
    assert tickwork.replay("a", to=20).digest == ran["digest"]


def test_a_summary_stands_for_its_trace(folder):
    ran = tickwork.run("commons.toml", ticks=3)
    assert tickwork.replay(ran).digest == tickwork.run(ran).digest == ran.digest
    assert tickwork.resume(ran, ticks=4).tick == tickwork.show(ran, 4).tick == 4


def test_a_model_that_exits_is_a_failed_run_with_a_sound_trace(cli, folder):
    model = folder / "commons.py"
    model.write_text(model.read_text().replace("self.eaten += ", "raise SystemExit(0)  # "))
    assert "ctx.end" in cli.json("run", "commons.toml", "--out", "a", status=1)["error"]
    assert tickwork.verify("a").tick == 1


def test_what_a_model_prints_stays_out_of_the_json(cli, folder):
    model = folder / "commons.py"
    model.write_text(model.read_text() + "\nprint('loading')\n")
    assert cli.json("run", "commons.toml", "--ticks", 1)["tick"] == 1


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["run", "commons.toml", "--set", "world.regrowt=1"], 2, "did you mean 'regrowth'"),
        (["run", "--ticks", "many"], 2, "--ticks"),
        (["show", "a"], 2, "see tickwork show --help"),
        (["info", "commons.toml"], 2, "not a Tickwork trace"),
        (["run", "commons.toml", "--set", "agents.0.appetite=0"], 1, "tick 1, agent 0 (Goat)"),
    ],
)
def test_a_failure_is_one_message_and_one_json_object(cli, args, status, words):
    done = cli(*args, "--json", status=status)
    assert words in json.loads(done.stdout)["error"]
    assert done.stderr.count("\n") == 1


def test_help_and_a_model_without_kernels_never_load_numba(cli):
    assert "numpy" not in cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imports = cli("run", "commons.toml", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "numpy" in imports
    assert "numba" not in imports


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def last_tick(path):
    with contextlib.suppress(tickwork.UsageError):
        return tickwork.info(path).tick
    return -2


def test_kills_at_any_moment_lose_nothing_that_resume_cannot_recompute(cli, folder):
    moments = random.Random(1)
    process = cli.start("run", "post.toml", "--out", "a", "--ticks", 10**9)
    wait_for((folder / "a").exists)
    for _ in range(3):
        process.kill()
        process.communicate()
        reached = tickwork.verify("a").tick
        process = cli.start("resume", "a")
        wait_for(lambda reached=reached: last_tick("a") > max(reached, 0))
        time.sleep(moments.uniform(0, 0.3))
    process.kill()
    process.communicate()
    end = last_tick("a") + 10
    assert tickwork.resume("a", ticks=end).digest == tickwork.run("post.toml", ticks=end).digest
    assert [file.name for file in folder.glob("a*")] == ["a"]


def test_a_kill_during_set_up_resumes_too(cli, folder):
    model = folder / "post.py"
    hook = "import os\ndef die(self, ctx):\n    if os.getenv('DIE'): os.kill(os.getpid(), 9)\n"
    model.write_text(model.read_text() + hook + "Office.setup = die\n")
    cli("run", "post.toml", "--out", "a", env={"DIE": "1"}, status=-9)
    assert tickwork.resume("a").digest == tickwork.run("post.toml").digest


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_cleanly_and_a_second_writer_is_refused(cli, folder, how):
    default = (
        "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)"  # a shell's & ignores it
    )
    process = cli.start(
        "run", "post.toml", "--out", "a", "--ticks", 10**9, "--json", before=default
    )
    wait_for(lambda: last_tick("a") >= 0)
    with pytest.raises(tickwork.UsageError, match="being written by another run"):
        tickwork.resume("a")
    process.send_signal(how)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    said = json.loads(out)
    assert said["status"] == "interrupted"
    assert said["digest"] == tickwork.replay("a").digest
    assert [file.name for file in folder.glob("a*")] == ["a"]


def test_a_full_disk_is_a_clear_error_and_the_trace_resumes(cli):
    small_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (150_000, 150_000))"
    failed = cli("run", "post.toml", "--out", "a", "--ticks", 10**9, status=1, before=small_disk)
    assert "disk" in failed.stderr
    assert f"whole up to tick {tickwork.verify('a').tick}" in failed.stderr
    end = last_tick("a") + 10
    assert tickwork.resume("a", ticks=end).digest == tickwork.run("post.toml", ticks=end).digest


def test_a_trace_is_never_overwritten_and_a_finished_one_is_left_alone(folder):
    first = tickwork.run("post.toml", out="a")
    before = (folder / "a").read_bytes()
    with pytest.raises(tickwork.UsageError, match="never overwritten"):
        tickwork.run("post.toml", out="a", seed=1)
    with pytest.raises(tickwork.UsageError, match="never overwritten"):
        tickwork.run("post.toml", out=".")
    assert tickwork.resume("a") == tickwork.resume("a", ticks=3) == first
    assert (folder / "a").read_bytes() == before


def test_a_log_left_by_a_deleted_trace_does_not_leak_into_a_new_one(folder):
    with tickwork.start("post.toml", out="a") as run:
        run.step(9)
        run.flush()
        stale = (folder / "a-wal").read_bytes()
    (folder / "a").unlink()
    (folder / "a-wal").write_bytes(stale)
    assert tickwork.run("commons.toml", out="a").digest == tickwork.replay("a").digest


def test_a_run_repeats_from_its_provenance_alone_which_names_no_absolute_path(folder):
    first = tickwork.run(
        folder / "post.toml", seed=9, set=["agents.0.count=3", "agents.0.last=word"]
    )
    provenance = tickwork.info(first.trace).provenance
    assert str(folder) not in repr(provenance)
    (folder / "post.toml").unlink()
    assert (
        tickwork.run(provenance.config).digest == tickwork.run(first.trace).digest == first.digest
    )


def test_other_files_and_newer_formats_are_refused(folder):
    (folder / "empty").touch()
    with contextlib.closing(sqlite3.connect("other")) as db:
        db.execute("CREATE TABLE t (x)")
    tickwork.run("post.toml", out="newer", ticks=1)
    with contextlib.closing(sqlite3.connect("newer")) as db:
        db.execute("PRAGMA user_version = 99")
    refusals = {
        "missing": "no such file",
        ".": "folder",
        "empty": "not a T",
        "other": "not a T",
        "newer": "format 99",
    }
    for call in tickwork.info, tickwork.verify, tickwork.replay, tickwork.resume:
        for name, why in refusals.items():
            with pytest.raises(tickwork.UsageError, match=why):
                call(name)
    assert not list(folder.glob("*-lock")) + list(folder.glob("missing*"))


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("Stamp", "Seal", "has no Stamp"),
        ("mood", "temper", "recorded with the fields"),
        ("last: str", "last: str | int", "recorded with"),
    ],
)
def test_a_renamed_type_is_an_error_and_never_a_default(folder, old, new, why):
    tickwork.run("post.toml", out="a")
    (folder / "post.py").write_text((folder / "post.py").read_text().replace(old, new))
    with pytest.raises(tickwork.UsageError, match=why):
        tickwork.replay("a")
    with pytest.raises(tickwork.UsageError, match=why):
        tickwork.resume("a", ticks=99)


def test_edited_code_resumes_only_if_it_still_gives_the_past(folder):
    model = folder / "commons.py"
    source = model.read_text()
    tickwork.run("commons.toml", out="a", ticks=20)
    model.write_text(source.replace("+= self.regrowth", "+= self.regrowth + (ctx.tick == 7)"))
    with pytest.raises(tickwork.Diverged, match=r"commons\.py") as caught:
        tickwork.resume("a", ticks=30)
    assert caught.value.tick == 7
    model.write_text(source + "# a comment\n")
    assert tickwork.resume("a", ticks=30).tick == 30


def test_a_trace_from_other_rules_names_the_version_that_it_needs(folder):
    model = folder / "commons.py"
    source = model.read_text()
    model.write_text(source + "Goat.behaviour = 1\n")
    tickwork.run("commons.toml", out="a", ticks=2)
    model.write_text(source + "Goat.behaviour = 2\n")
    with pytest.raises(tickwork.UsageError, match="needs version 1"):
        tickwork.replay("a")


def test_a_model_may_span_files_and_folders_but_a_trace_loads_none_outside_its_fence(cli, folder):
    for name in ("src", "conf"):
        (folder / name).mkdir()
    (folder / "commons.py").rename(folder / "src/commons.py")
    (folder / "src/agents.py").write_text("from commons import Goat\nclass Kid(Goat): pass\n")
    config = (folder / "commons.toml").read_text().replace("commons.py:Goat", "agents.py:Kid")
    (folder / "conf/a.toml").write_text(config.replace('kind = "', 'kind = "../src/'))
    digest = tickwork.run("conf/a.toml", out="conf/a", ticks=5).digest
    assert cli.json("replay", "conf/a")["digest"] == digest
    with pytest.raises(tickwork.UsageError, match="outside"):
        tickwork.replay("conf/a", code="conf")


def test_a_script_runs_its_own_classes_and_the_command_line_replays_them(cli, folder):
    script = (folder / "commons.py").read_text() + (
        "\nif __name__ == '__main__':\n    import tickwork\n"
        "    config = {'world': {'kind': Pasture}, 'agents': [{'kind': Goat}], 'ticks': 9}\n"
        "    print(tickwork.replay(tickwork.run(config, out='a').trace).digest)\n"
    )
    (folder / "script.py").write_text(script)
    printed = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=True
    )
    assert cli.json("replay", "a")["digest"] == printed.stdout.strip()


def test_publishers_run_after_each_commit_in_order_and_only_read(folder):
    seen = []
    publishers = [
        tickwork.Publisher(name, lambda run, name=name: seen.append((run.tick, name)), priority)
        for name, priority in [("a", 1), ("c", 0), ("b", 0)]
    ]
    tickwork.run("commons.toml", ticks=2, publishers=publishers)
    assert seen == [(1, "b"), (1, "c"), (1, "a"), (2, "b"), (2, "c"), (2, "a")]
    vandal = tickwork.Publisher("vandal", lambda run: setattr(run.world, "grass", 0))
    with pytest.raises(
        tickwork.RunFailed, match=r"publisher vandal: it wrote to run\.world\.grass"
    ):
        tickwork.run("commons.toml", publishers=[vandal])


def test_a_data_file_is_recorded_so_that_a_replay_does_not_need_it(folder):
    model = folder / "commons.py"
    model.write_text(
        model.read_text()
        + "def load(self, ctx):\n    self.grass = int(ctx.read('grass.txt'))\n"
        + "Pasture.setup = load\n"
    )
    with pytest.raises(tickwork.UsageError, match=r"cannot read grass\.txt"):
        tickwork.run("commons.toml", out="a")
    (folder / "grass.txt").write_text("5000")
    ran = tickwork.run("commons.toml", out="a", ticks=1)
    (folder / "grass.txt").unlink()
    assert ran.metrics == {"grass": 5030}
    assert tickwork.replay("a").digest == ran.digest


def test_the_example_applies_the_same_intents_as_a_cohort(folder):
    def events(config):
        with tickwork.Trace(
            tickwork.run(config, ticks=30, set={"agents.0.count": 300}).trace
        ) as trace:
            return [record.digests.events for record in trace.records()]

    assert events("herd.toml") == events("commons.toml")


def test_the_provenance_names_the_commit_and_is_dirty_if_it_lacks_the_model(folder):
    def git(*args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *args], text=True).strip()

    def made(config):
        provenance = tickwork.info(tickwork.run(config, ticks=0).trace).provenance
        return provenance.commit, provenance.dirty

    git("init", "-q")
    git("add", "post.py")
    git("commit", "-qm", "Add a model")
    assert made("post.toml") == (git("rev-parse", "HEAD"), False)
    assert made("commons.toml") == (git("rev-parse", "HEAD"), True)
