"""Seeded properties: of random models under kills, resumes and forks, and of damaged traces."""

import functools
import math
import os
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

import tickwork as tw
from tickwork import diff, fork, rewind, show, why
from tickwork.app import snapshotting
from tickwork.traces import writer

pytestmark = pytest.mark.usefixtures("folder")

TICKS = 90


def copy_as_if_killed(run, name):
    """The files as they stand, which is all that a kill would leave."""
    for ending in ("", "-wal"):
        shutil.copy(f"{run.path}{ending}", f"{name}{ending}")
    return Path(name)


def random_model(rng):
    rates = {"births": 0.1, "murders": 0.02, "naps": 0.5, "talk": 0.5}
    peasants = {name: rng.choice([0, top * rng.random()]) for name, top in rates.items()}
    agents = [
        {"kind": "hamlet.py:Peasant", "count": rng.randint(1, 6), **peasants},
        {"kind": "hamlet.py:Geese", "count": rng.choice([1, 3]), "cohort": rng.random() < 0.7},
        {"kind": "hamlet.py:Geese", "count": rng.choice([0, 70]), "lineage": "Flock"},
        {"kind": "hamlet.py:Gossip", "count": rng.randint(0, 2), "last": 1, "chatty": True},
    ]
    world = {"kind": "hamlet.py:Hamlet", "spots": rng.randint(1, 9), "wolf_at": rng.randrange(50)}
    return {"seed": rng.getrandbits(60), "ticks": TICKS, "world": world, "agents": agents}


@pytest.mark.parametrize("seed", range(8))
def test_kills_resumes_and_forks_end_on_the_digest_of_the_straight_run(seed, monkeypatch):
    rng = random.Random(seed)
    config = random_model(rng)
    gifts = {rng.randrange(TICKS): rng.randrange(9) for _ in range(3)}

    def play(run, until, given):
        while run.tick < until:
            if run.tick in gifts and run.tick >= given:
                run.submit({"$": "Gift", "gold": gifts[run.tick]})
                run.set("world.spots", 1 + gifts[run.tick])
            run.step()
        return max(given, until)

    with tw.start(config, out="straight.trace") as straight:
        play(straight, TICKS, 0)
    monkeypatch.setattr(snapshotting, "SNAPSHOT_MIN_SECONDS", rng.choice([0, 1]))
    run, given = tw.start(config, out="0.trace"), 0
    for n in range(1, 8):
        given = play(run, min(TICKS, run.tick + rng.randrange(40)), given)
        name, mishap = f"{n}.trace", rng.choice(["kill", "kill and fork", "rewind", "close"])
        if mishap == "rewind":
            run = rewind(run, rng.randint(0, run.tick), out=name)
            continue
        path = copy_as_if_killed(run, name) if "kill" in mishap else run.path
        run.close()
        last = tw.verify(path).tick
        if "fork" in mishap:
            at = rng.randint(0, last)
            path = fork(path, at=at, out=f"fork-{name}", ticks=rng.randint(at, last)).trace
        run = tw.reopen(path)
    with run:
        play(run, TICKS, given)
    assert run.digest == straight.digest == tw.verify(run.path).digest
    assert tw.replay(run.path).digest == straight.digest


class Specimen:
    """A real trace, and the right answer to each question about it."""

    def __init__(self, killed):
        keys = {"agents.0.count": 2, "agents.0.consults": 0.02}
        with tw.start("hamlet.toml", out="whole.trace", ticks=TICKS, set=keys) as run:
            for _ in range(3):
                run.submit({"$": "Gift", "gold": 5})
                run.step(TICKS // 3 - 1)
                run._snapshot_due = 0
                run.step()
            run.flush()
            source = copy_as_if_killed(run, "killed.trace") if killed else run.path
        self.files = {e: Path(f"{source}{e}").read_bytes() for e in ("", "-wal")[: 1 + killed]}
        with tw.Trace(run.path) as trace:
            self.digests = [record.digests.chain.hex() for record in trace.records()]
            self.provenance = trace.provenance
        self.scene, self.tree = show(run.path, 65, 0), why(run.path, 65, 0, depth=2, lookback=5)

    def spoil(self, rng):
        """Write it with a byte flipped or its end cut off, and say whether in the log."""
        for file in Path().glob("[df].trace*"):
            file.unlink()
        files, ending = dict(self.files), rng.choice([*self.files, *list(self.files)[1:] * 2])
        data = bytearray(files[ending])
        at = rng.randrange(len(data))
        match rng.randrange(5):
            case 0:
                del data[rng.choice([at, at - at % 4096]) :]
            case 1:  # SQLite's headers and pointers are a small target, and the most dangerous
                data[at - at % 4096 + rng.randrange(16)] ^= 1 << rng.randrange(8)
            case 2:
                data[rng.choice([rng.randrange(120), 4095 - rng.randrange(500)])] ^= (
                    1 << rng.randrange(8)
                )
            case _:
                while not data[at]:
                    at = rng.randrange(len(data))
                data[at] ^= rng.randrange(1, 256)
        files[ending] = data
        for end, content in files.items():
            Path(f"d.trace{end}").write_bytes(content)
        return bool(ending)

    def examine(self, rng):
        """Spoil it, and put it through every command. Returns what `verify` made of it."""
        in_log, verdict = self.spoil(rng), "sound"
        try:
            last = self.check(tw.verify("d.trace"))
            assert last == TICKS or in_log  # SQLite drops a log's tail as it does after a crash
        except tw.Damaged as damage:
            verdict, last = "damaged", damage.sound_to
        except tw.UsageError:
            verdict, last = "no trace", -1

        def attempt(call, *args, needs=0, **options):
            try:
                return call("d.trace", *args, **options)
            except (tw.Damaged, tw.UsageError) as error:
                assert verdict != "sound" or last < needs, error
                assert getattr(error, "sound_to", last) == last
                return None

        if found := attempt(tw.info):
            self.check(found)
            assert found.provenance == self.provenance
        self.check(attempt(tw.replay))
        assert attempt(show, 65, 0, needs=65) in (None, self.scene)
        assert attempt(why, 65, 0, depth=2, lookback=5, needs=65) in (None, self.tree)
        if report := attempt(diff, "whole.trace"):
            assert report.same or (in_log and report.difference is None)
        if last >= 0:
            self.check(fork("d.trace", at=last, out="f.trace", ticks=last))
            assert self.check(tw.verify("f.trace")) == last
        if resumed := attempt(tw.resume, ticks=TICKS + 1):
            assert resumed.tick == TICKS + 1
            if verdict == "sound":
                assert tw.verify("d.trace").digest == resumed.digest
        return verdict

    def check(self, summary):
        if summary is not None and summary.tick >= 0:
            assert summary.digest == self.digests[summary.tick]
            assert summary.metrics.get("gold", 0) == summary.tick + 5 * -(-summary.tick // 30)
        return summary and summary.tick


@pytest.fixture
def fixed_layout(monkeypatch):
    """Neither the clock nor chance moves a record, so a seed always spoils the same one."""
    monkeypatch.setattr(snapshotting, "SNAPSHOT_MIN_SECONDS", math.inf)
    monkeypatch.setattr(writer, "GROUP_SECONDS", math.inf)
    monkeypatch.setattr(os, "urandom", random.Random(0).randbytes)


@pytest.mark.usefixtures("fixed_layout")
def test_every_command_gives_the_same_account_of_a_bad_page_or_a_bad_length():
    whole = tw.run("commons.toml", out="a.trace", ticks=300).trace.read_bytes()
    # The header's count of pages, and the first cell pointer of each leaf after the tables' roots.
    leaves = [page for page in range(6 * 4096, len(whole), 4096) if whole[page] == 13]
    assert len(leaves) > 2
    for at in [31, *(page + 8 for page in leaves)]:
        path = Path(f"{at}.trace")
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 128]) + whole[at + 1 :])
        with pytest.raises(tw.Damaged) as verified:
            tw.verify(path)
        command = functools.partial(tw.resume, ticks=301) if at == 31 else tw.replay
        with pytest.raises(tw.Damaged) as met:
            command(path)
        assert met.value.sound_to == verified.value.sound_to


@pytest.mark.usefixtures("fixed_layout")
@pytest.mark.parametrize("killed", [False, True])
def test_damage_is_harmless_or_reported_and_never_gives_a_wrong_answer(killed):
    specimen = Specimen(killed)
    verdicts = [specimen.examine(random.Random(seed)) for seed in range(30)]
    assert verdicts.count("sound" if killed else "damaged") > 10


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM head",
        "UPDATE head SET data = x'00'",
        "DELETE FROM records WHERE id = (SELECT max(id) FROM records)",
        "DELETE FROM records WHERE id >> 4 > 40",
        "DELETE FROM blobs",
        "UPDATE records SET data = zeroblob(9) WHERE id >> 4 > 40 AND id & 15 = 2",
    ],
)
def test_fork_rescues_what_is_sound_and_runs_on_to_the_same_end(statement):
    whole = tw.run("hamlet.toml", out="a.trace", ticks=200)
    with sqlite3.connect("a.trace") as db:
        assert db.execute(statement).rowcount
    db.close()
    with pytest.raises(tw.Damaged) as caught:
        tw.verify("a.trace")
    sound_to = caught.value.sound_to
    assert sound_to >= 31
    assert fork("a.trace", at=sound_to, out="b.trace").digest == whole.digest
    assert tw.verify("b.trace").tick == 200
    with pytest.raises(tw.Damaged, match=f"sound up to tick {sound_to}"):
        fork("a.trace", at=sound_to + 1, out="c.trace")
    assert not list(Path().glob("c.trace*"))


def test_the_commands_report_a_cut_trace_and_rescue_it(cli):
    whole = tw.run("commons.toml", out="a.trace", ticks=1000)
    data = whole.trace.read_bytes()
    whole.trace.write_bytes(data[: len(data) * 3 // 4])
    sound_to = cli.json("verify", "a.trace", status=1)["sound_to"]
    assert 400 < sound_to < 1000
    assert (
        cli.json("fork", "a.trace", "--at", sound_to, "--out", "b.trace")["digest"] == whole.digest
    )
    whole.trace.write_bytes(data[4096:])
    cli("verify", "a.trace", status=2)
