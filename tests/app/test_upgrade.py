import contextlib
import shutil
import sqlite3
import threading
from pathlib import Path

import pytest
from msgspec.structs import replace

import tickwork
from tickwork import UsageError
from tickwork.app.viewer.frames import frame_at
from tickwork.app.viewer.tables import dossier, tables_at


def edit(file, *pairs):
    text = Path(file).read_text()
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    Path(file).write_text(text)


def migration(*lines):
    body = "".join(f"        {line}\n" for line in (*lines, "return old"))
    return f"\n    @classmethod\n    def migrate(cls, old):\n{body}"


def rename(old, new):
    return migration(f'old["{new}"] = old.pop("{old}")')


def rename_everything():
    """Fields of the world, an agent, a message and an intent, and a message's class."""
    edit(
        "post.py",
        *("Letter", "Note", "words", "text", ".counter", ".desk", "mood", "cheer"),
        *("self.stamped", "self.done"),
        "text: tuple[str, ...]\n",
        'text: tuple[str, ...]\n    formerly = "Letter"\n' + rename("words", "text"),
        *("counter: int\n", "desk: int\n" + rename("counter", "desk")),
        *(
            "stamped: dict[int, int] = {}\n",
            "done: dict[int, int] = {}\n" + rename("stamped", "done"),
        ),
        *('last: str = ""\n', 'last: str = ""\n' + rename("mood", "cheer")),
    )


def kill_after(config, ticks, out):
    """What `kill -9` leaves: committed ticks past the last snapshot."""
    run = tickwork.start(config, out=out)
    run.step(ticks)
    run.flush()
    run.writer.close()


@pytest.fixture
def office(folder, monkeypatch):
    """A trace `a` of 20 ticks, and a copy of its code in `../old`."""
    monkeypatch.setattr("tickwork.app.snapshotting.SNAPSHOT_MIN_SECONDS", 1e9)
    tickwork.run("post.toml", ticks=20, out="a")
    old = folder.with_name(folder.name + "-old")
    old.mkdir()
    shutil.copy("post.py", old)
    return old


def test_renamed_fields_go_on_as_if_nothing_had_changed(office):
    unbroken = tickwork.run("post.toml", ticks=40, out="b")
    with tickwork.Trace("a") as trace:
        assert trace.record(20).events().messages and trace.record(20).events().intents
    before = [tickwork.show("b", 21, id) for id in range(5)]
    moods = [tickwork.show("b", 40, id).state["mood"] for id in living("b", 40)]
    rename_everything()
    upgraded = tickwork.resume("a", ticks=40, upgrade=True)
    assert upgraded.metrics == unbroken.metrics
    assert [tickwork.show("a", 40, id).state["cheer"] for id in living("a", 40)] == moods
    for was in before:
        mail = [item["message"]["text"] for item in tickwork.show("a", 21, was.agent).mail]
        assert mail == [item["message"]["words"] for item in was.mail]
    assert any(was.mail for was in before)
    replayed = tickwork.replay("a")
    assert (replayed.digest, replayed.replayed_from) == (tickwork.verify("a").digest, 20)
    assert tickwork.diff("a", "b").diverged_at == 21
    first, second = tickwork.info("a").epochs
    assert (first.after, second.after) == (-1, 20)
    assert sorted(second.migrated) == ["Clerk", "Note", "Office", "Stamp"]


def living(path, tick):
    with tickwork.Timeline(path) as timeline:
        return list(timeline.seeker.colony(tick).census.actors.slots)


def test_each_epoch_needs_its_own_code_and_says_so(office):
    shown = tickwork.show("a", 20)
    rename_everything()
    tickwork.resume("a", ticks=30, upgrade=True)
    for call in (
        lambda: tickwork.show("a", 20),
        lambda: tickwork.replay("a", to=5),
        lambda: tickwork.fork("a", at=10, out="f"),
    ):
        with pytest.raises(UsageError, match=r"ticks 0 to 20 of a are epoch 0.*post\.py.*--code"):
            call()
    with pytest.raises(UsageError, match="ticks 21 to 30 of a are epoch 1"):
        tickwork.show("a", 21, code=office)
    assert tickwork.show("a", 20, code=office) == shown
    assert tickwork.replay("a", to=20, code=office).digest == shown.digest
    assert tickwork.why("a", 22, 1).causes
    (clerks,) = tickwork.tables("a", only="agents").values()
    assert set(clerks["tick"].to_pylist()) == set(range(21, 31))
    end = tickwork.info("a").digest
    for at in (20, 25):
        assert tickwork.fork("a", at=at, out=f"new{at}").digest == end
        assert tickwork.verify(f"new{at}").digest == tickwork.replay(f"new{at}").digest == end
    for at in (10, 20):
        tickwork.fork("a", at=at, out=f"old{at}", code=office)
        assert len(tickwork.info(f"old{at}").epochs) == 1
        assert tickwork.replay(f"old{at}", code=office).digest == tickwork.verify(f"old{at}").digest


@pytest.mark.parametrize(
    ("model", "keys"),
    [("post", {"agents.0.count": 30}), ("flock", {}), ("flock", {"agents.0.cohort": False})],
)
def test_without_an_epoch_s_code_the_viewer_shows_what_its_records_hold(office, model, keys):
    tickwork.run(f"{model}.toml", ticks=6, set=keys, out="b")
    tickwork.resume("b", ticks=15)  # which leaves snapshots of ticks 0, 6 and 15
    shutil.copy("flock.py", office)
    rename_everything()
    field = "sized: int = 0\n"
    edit("flock.py", "weighed", "sized", field, field + rename("weighed", "sized"))
    tickwork.resume("b", ticks=16, upgrade=True)
    with tickwork.Timeline("b") as bare, tickwork.Timeline("b", code=office) as full:
        assert frame_at(bare.seeker, 16).note == ""
        assert "ticks 16 to 16 of b are epoch 1" in frame_at(full.seeker, 16).note
        intents = [tables_at(each.seeker, 16, 0)["tables"][1] for each in (bare, full)]
        assert intents[0] == intents[1]
        stored = tables_at(full.seeker, 6, 0)
        assert tables_at(bare.seeker, 6, 0) == stored
        for tick in (0, 5, 14):
            frame = frame_at(bare.seeker, tick)
            assert "ticks 0 to 15 of b are epoch 0" in frame.note
            assert replace(frame, note="") == frame_at(full.seeker, tick)
        shown, true = (tables_at(each.seeker, 14, 0) for each in (bare, full))
        assert shown["tables"] == [
            stored["tables"][0] | {"title": "World as of tick 6"},
            true["tables"][1],
        ]
        ids = [row[0] for row in shown["agents"]["rows"]]
        assert ids == [row[0] for row in true["agents"]["rows"]]
        assert ids != [row[0] for row in stored["agents"]["rows"]]
        for id in ids:
            shown, true = (dossier(each, 14, id) for each in (bare, full))
            if mail := [line for line in true["events"].pop("Mail", []) if "topic" not in line[0]]:
                assert sorted(shown["events"].pop("Mail")) == sorted(mail)
            assert shown | {"values": 0} == true | {"values": 0}
        state = dossier(full, 6, ids[0])["values"]["State"]
        assert dossier(bare, 14, ids[0])["values"] == {"State as of tick 6": state}
        with pytest.raises(UsageError, match="agent 999 is not alive at tick 14"):
            dossier(bare, 14, 999)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            'last: str = ""\n',
            'last: str = ""\n    age: int = 0\n',
            "Clerk have changed .age is new",
        ),
        ("mood: float = 0.0", "mood: float | None = 0.0", "mood was float and is float . None"),
        ("counter: int\n", "counter: int\n    ink: int = 0\n", "Stamp have changed"),
        ("Letter", "Note", "holds a Letter.*formerly"),
        ('last: str = ""\n', 'last: str = ""\n    age: int = 0\n' + migration(), "age is new in"),
        ('last: str = ""\n', 'note: str = ""\n' + migration(), "last is no longer in Clerk"),
        ('last: str = ""\n', "note: int = 0\n" + rename("last", "note"), "must be int"),
        (
            'last: str = ""\n',
            'note: str = ""\n' + rename("lost", "note"),
            "migrate raised KeyError",
        ),
    ],
)
def test_a_change_without_its_migration_is_refused_and_changes_nothing(office, old, new, message):
    edit("post.py", old, new)
    was = Path("a").read_bytes()
    with pytest.raises(UsageError, match=message):
        tickwork.resume("a", ticks=30, upgrade=True)
    assert Path("a").read_bytes() == was
    assert [path.name for path in Path().glob("a*")] == ["a"]


def test_changed_code_goes_on_without_upgrade_only_if_resume_proves_it(office, served):
    edit("post.py", '"""A model', '"""The model')
    with pytest.raises(UsageError, match=r"has changed \(post\.py\); add --upgrade"):
        served(tickwork.serve, "post.toml", out="a")
    assert tickwork.resume("a", ticks=25).tick == 25
    edit("post.py", "below(4)", "below(5)")
    with pytest.raises(tickwork.Diverged, match="add --upgrade"):
        tickwork.resume("a", ticks=30)
    for _ in range(2):  # a unit file may keep the flag
        served(tickwork.serve, "post.toml", out="a", upgrade=True, paused=True).stop()
    assert tickwork.resume("a", ticks=30).digest == tickwork.replay("a").digest
    assert [epoch.changed for epoch in tickwork.info("a").epochs] == [[], ["post.py"]]


def test_changed_settings_act_as_in_a_fork_and_the_whole_trace_replays(folder):
    tickwork.run("commons.toml", ticks=10, out="a")
    change = {"world.regrowth": 1, "seed": 9}
    forked = tickwork.fork("a", at=10, ticks=20, set=change)
    with pytest.raises(UsageError, match=r"agents\.0\.count only affects set-up"):
        tickwork.resume("a", upgrade=True, set={"agents.0.count": 3})
    upgraded = tickwork.resume("a", ticks=20, upgrade=True, set=change)
    assert upgraded.metrics == forked.metrics != tickwork.run("commons.toml", ticks=20).metrics
    replayed = tickwork.replay("a")
    assert (replayed.replayed_from, replayed.digest) == (0, upgraded.digest)
    with tickwork.Timeline("a") as timeline:
        assert [timeline.show(t).world["regrowth"] == 1 for t in (10, 11, 10)] == [
            False,
            True,
            False,
        ]


def test_a_new_default_reaches_a_setting_and_leaves_state_alone(folder):
    tickwork.run("bank.toml", ticks=3, out="a", actions=[(2, {"$": "Deposit", "amount": 7})])
    edit("bank.py", "balance: int = 0", "balance: int = 100", "fee: int = 0", "fee: int = 1")
    done = tickwork.resume("a", ticks=5, upgrade=True, config="bank.toml")
    assert done.metrics["balance"] == 7 - 2


@pytest.mark.parametrize("cohort", [True, False])
def test_a_cohort_gains_loses_and_renames_columns(folder, cohort):
    keys = {"agents.0.cohort": cohort, "agents.0.boldness": 0.9}
    tickwork.run("flock.toml", ticks=6, out="a", set=keys)
    tickwork.run("flock.toml", ticks=12, out="b", set=keys)
    with tickwork.reopen("b") as run:
        ids = run.colony.census.ids_of([0]).tolist()
        expected = [run.agent(id).memory.tolist() for id in ids]
    edit(
        "flock.py",
        *("boldness", "nerve"),
        "nerve: float = 0.7\n",
        "nerve: float = 0.7\n    age: Ints = column(0)\n"
        + migration('old["nerve"] = old.pop("boldness")', 'old["age"] = 3'),
    )
    tickwork.resume("a", ticks=12, upgrade=True)
    with tickwork.reopen("a") as run:
        assert [run.agent(id).memory.tolist() for id in ids] == expected
        assert {int(run.agent(id).age[0]) for id in ids} == {0, 3}
        assert run.provenance.config["agents"][0]["nerve"] == 0.9


DIARY = """
from typing import NamedTuple
import tickwork as tw

class Entry(tw.Value):
    tick: int

class Spot(NamedTuple):
    x: int

class Diarist(tw.Agent):
    on_failure = "restart"
    behaviour = 1
    pages: tw.Log[Entry] = tw.field(default_factory=tw.Log)
    spots: dict[str, Spot | None] = {}

    async def step(self, ctx):
        assert ctx.tick != 45
        self.pages.append(Entry(ctx.tick))
        self.spots["home"] = Spot(ctx.tick)
"""


def test_records_inside_state_migrate_themselves_and_so_does_the_state_at_birth(folder):
    Path("diary.py").write_text(DIARY)
    tickwork.run({"agents": [{"kind": "diary.py:Diarist"}]}, ticks=40, out="a")
    edit("diary.py", "    tick: int\n", "    day: int\n" + rename("tick", "day"))
    edit("diary.py", "    x: int\n", "    x: int\n    y: int = 0\n")
    with pytest.raises(UsageError, match=r"Spot have changed \(y is new"):
        tickwork.resume("a", upgrade=True)
    edit("diary.py", "y: int = 0\n", "y: int = 0\n" + migration('old["y"] = 5'))
    tickwork.resume("a", upgrade=True)
    edit(
        "diary.py",
        *("behaviour = 1", "behaviour = 2"),
        *("= {}\n", "= {}\n    since: int = 0\n" + migration('old["since"] = old.behaviour')),
    )
    tickwork.resume("a", upgrade=True)
    with tickwork.reopen("a") as run:
        assert [entry.day for entry in run.agent(0).pages] == list(range(1, 41))
        assert tuple(run.agent(0).spots["home"]) == (40, 5)
        run.step(6)
        assert (len(run.agent(0).pages), run.agent(0).since) == (1, 1)
    assert len(tickwork.info("a").epochs) == 2
    assert tickwork.replay("a").digest == tickwork.verify("a").digest


def test_a_failed_run_leaves_a_snapshot_for_its_upgrade(office):
    edit(
        "post.py", "        ctx.subscribe(", "        assert ctx.tick != 7\n        ctx.subscribe("
    )
    with pytest.raises(tickwork.RunFailed):
        tickwork.run("post.toml", ticks=10, out="b")
    edit("post.py", "!= 7", "> 0")
    rename_everything()
    assert tickwork.resume("b", upgrade=True).digest == tickwork.replay("b").digest


def test_a_killed_run_upgrades_in_place_if_it_can_and_else_by_a_fork(office):
    for name in "bc":
        kill_after("post.toml", 9, name)
    edit("post.py", '"""A model', '"""The model')
    assert tickwork.resume("b", ticks=20, upgrade=True).digest == tickwork.info("a").digest
    assert tickwork.verify("b").tick == 20
    rename_everything()
    with pytest.raises(UsageError, match=r"no snapshot of tick 9.*fork c --at 0 --upgrade"):
        tickwork.resume("c", upgrade=True)
    forked = tickwork.fork("c", at=0, ticks=20, upgrade=True, out="d")
    assert forked.metrics == tickwork.info("a").metrics
    assert tickwork.verify("d").digest == tickwork.replay("d").digest == forked.digest


def test_actions_that_were_planned_are_migrated(folder):
    tickwork.run("bank.toml", ticks=2, out="a", actions=[(4, {"$": "Deposit", "amount": 7})])
    edit("bank.py", ".amount", ".sum", "amount: int\n", "sum: int\n" + rename("amount", "sum"))
    assert tickwork.resume("a", ticks=5, upgrade=True).metrics["balance"] == 7


@pytest.mark.parametrize("id", [-21, 20 * 16 + 5, 20 * 16 + 6])
def test_verify_notices_each_missing_record_of_an_upgrade(office, id):
    tickwork.resume("a", ticks=25, upgrade=True, set={"seed": 5})
    with contextlib.closing(sqlite3.connect("a")) as db, db:
        assert db.execute("DELETE FROM records WHERE id = ?", (id,)).rowcount == 1
    with pytest.raises(tickwork.Damaged, match="missing") as caught:
        tickwork.verify("a")
    assert caught.value.sound_to == 19


def test_a_peer_joins_a_service_that_was_just_upgraded(office, served):
    rename_everything()
    service = served(tickwork.serve, out="a", upgrade=True, paused=True)
    end = service.post("step", ticks=4)
    followed = tickwork.follow(service.link, ticks=24, stop=threading.Event())
    assert (followed.checked, followed.digest) == (4, end["digest"])


def test_heirs_start_with_what_was_learned_and_need_no_source_afterwards(office):
    moods = [tickwork.show("a", 20, id).state["mood"] for id in living("a", 20)]
    with pytest.raises(UsageError, match=r"no kind here \(Clerk\) says what it learns"):
        tickwork.run("post.toml", inherit="a", out="b")
    assert not Path("b").exists()
    rename_everything()
    edit("post.py", "class Clerk(Agent):\n", 'class Clerk(Agent):\n    heritable = ("cheer",)\n')
    more = {"agents.0.count": len(moods) + 2}
    heirs = tickwork.run("post.toml", inherit="a", out="b", ticks=5, set=more)
    Path("a").unlink()
    born = [tickwork.show("b", 0, id).state for id in living("b", 0)]
    assert [state["cheer"] for state in born] == moods + moods[:2]
    assert {state["last"] for state in born} == {""}
    assert tickwork.replay("b").digest == tickwork.run("b").digest == heirs.digest
    assert tickwork.info("b").provenance.inherited.tick == 20


@pytest.mark.parametrize(("donors", "heirs"), [(True, True), (True, False), (False, True)])
def test_a_cohort_inherits_rows_whichever_way_it_is_run(folder, donors, heirs):
    edit("flock.py", "    spreads = True\n", '    spreads = True\n    heritable = ("memory",)\n')
    with tickwork.start("flock.toml", out="a", set={"agents.0.cohort": donors}) as run:
        run.step(4)
        learned = [run.agent(id).memory.tolist() for id in run.colony.census.ids_of([0]).tolist()]
    keys = {"agents.0.cohort": heirs, "agents.0.count": 3}
    with tickwork.start("flock.toml", out="b", inherit="a", set=keys) as run:
        assert [run.agent(id).memory.tolist() for id in range(3)] == learned[:3]
        run.step(2)
    assert tickwork.replay("b").tick == 2


def test_the_command_line_upgrades_and_lists_the_epochs(office, cli):
    rename_everything()
    cli("resume", "a", "--ticks", 22, "--upgrade")
    listed = " ".join(cli("info", "a").stdout.split())
    assert "ticks 0 to 20" in listed
    assert "ticks 21 to 22" in listed


def test_a_renamed_kind_keeps_its_agents(office):
    unbroken = tickwork.run("post.toml", ticks=25)
    edit("post.py", "Clerk", "Scribe", "(Agent):\n", '(Agent):\n    formerly = "Clerk"\n')
    assert tickwork.resume("a", ticks=25, upgrade=True).metrics == unbroken.metrics
    assert tickwork.replay("a").tick == 25


def test_an_installed_kind_with_new_rules_needs_an_upgrade_too(folder, monkeypatch):
    class Tally(tickwork.Agent):
        behaviour = 1
        metres: int = 2

        @classmethod
        def migrate(cls, old):
            return {"metres": old["metres"] * 100}

    tickwork.run({"agents": [{"kind": Tally}]}, ticks=2, out="a")
    monkeypatch.setattr(Tally, "behaviour", 2)
    with pytest.raises(UsageError, match=r"needs version 1.*add --upgrade"):
        tickwork.resume("a", ticks=3)
    for ticks in (3, 4):
        tickwork.resume("a", ticks=ticks, upgrade=True)
    assert tickwork.show("a", 4, 0).state == {"metres": 200}
