"""Real bodies on a real server, which confirms from its own side what they did."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import pytest

import tickwork
from tickwork.app.puppets import Puppet, Remote, trial
from tickwork.world import minecraft as mc
from tickwork.world.minecraft.process import SCRIPTS

PATIENCE = 400  # ticks, which is 20 s or more; only a failing test waits that long


class Probe:
    def __init__(self, node, folder):
        options = json.dumps({"port": 0, "seed": "1", "size": 48, "folder": str(folder)})
        command = [node.program, Path(__file__).with_name("minecraft_probe.js"), SCRIPTS, options]
        self.process = subprocess.Popen(
            command, cwd=node.packages, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.port = self._read()
        self.table = {"host": "127.0.0.1", "port": self.port, "ticks_per_second": 20}

    def _read(self):
        return next(json.loads(line[1:]) for line in self.process.stdout if line[0] == "@")

    def __call__(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        value = self._read()
        assert not (isinstance(value, dict) and "error" in value), value["error"]
        return value


@pytest.fixture(scope="module")
def server(node, tmp_path_factory):
    probe = Probe(node, tmp_path_factory.mktemp("terrain"))
    with probe.process:
        yield probe


def colony(server, *names, **table):
    return {
        "world": {"kind": "minecraft", "names": names},
        "server": server.table | table,
        "agents": [{"kind": Puppet, "count": len(names)}],
    }


@pytest.fixture(scope="module")
def run(server, tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "bodies.trace"
    with tickwork.start(colony(server, "Ada", "Bob"), out=out) as run:
        run.step()
        yield run
    assert tickwork.replay(out).digest == run.digest


@pytest.fixture
def bob(run):
    return Remote(run, 1)


@pytest.fixture
def ada(run, server, bob):
    """Ada faces north from the middle of a lawn, and Bob stands five blocks to the east."""
    ada = Remote(run, 0)
    for body in (ada, bob):
        wait(body, lambda s: s.status == "alive" and not s.doing)
    server("stage({Ada: [0, 0], Bob: [5, 0]})")
    run.step()
    wait(bob, lambda s: s.position == (5.5, 5, 0.5))
    wait(
        ada,
        lambda s: (
            (s.position, s.heading, s.inventory) == ((0.5, 5, 0.5), 0, ())
            and [kin.position for kin in s.kin] == [(5.5, 5, 0.5)]
            and {block.name for block in s.blocks} == {"grass_block", "dirt"}
        ),
    )
    return ada


def wait(body, holds):
    assert body.until(holds, PATIENCE), body.senses


def done(body, action):
    result = body.do(action)
    assert result.done, result.reason


def resting_place(server, body):
    """Where the server has Ada, once she has slid to a halt and it has heard of her last step."""
    for _ in range(PATIENCE):
        before = body.senses.position
        done(body, mc.Turn())  # it takes a tick of her own physics, however late that comes
        place = server("player('Ada').position.toArray()")
        if body.senses.position == before == pytest.approx(place, abs=0.01):
            return place
    pytest.fail(f"she is at {body.senses.position}, and the server has her at {place}")


def slow_down(server, body):
    """To a fifth of her pace, so that she is still on the lawn however long a tick takes."""
    server("pace('Ada', 0.02)")
    give(server, body, "apple")  # which arrives after it


def give(server, body, name, count=1):
    server(f"player('Ada').give('{name}', {count})")
    wait(body, lambda s: s.carries(name) == count)


def put(server, body, name, *cells):
    server(", ".join(f"put('{name}', {x}, {y}, {z})" for x, y, z in cells))
    wait(body, lambda s: name in [block.name for block in s.blocks])


def events(run, since):
    run.flush()
    with tickwork.Trace(run.path) as trace:
        tables = [record.measures().tables for record in trace.records(since + 1)]
    rows = [row for table in tables for row in table.get("minecraft", [])]
    return [(row["agent"], row["event"], row["detail"]) for row in rows]


def test_the_embedded_server_is_on_loopback_and_offline_with_no_operators(ada, server):
    assert server("serv._server.socketServer.address().address") == "127.0.0.1"
    assert server("serv._server.options['online-mode']") is False
    assert server("serv.players.map((one) => one.op)") == [False, False]


def test_a_body_takes_one_action_a_tick_and_only_so_much_to_say(ada):
    for action in (mc.Wait(), mc.Jump(), mc.Say("\n§"), mc.Say("x" * 1001), mc.Walk(-1)):
        ada.begin(action)
    wait(ada, lambda _: ada.run.agent(0).rejected)
    assert sorted(result.reason for result in ada.run.agent(0).rejected) == [
        "blocks must be from 0 to 10000",
        "it has another action this tick",
        "the text is past the limit of 1000 characters",
        "there is nothing to say",
    ]
    wait(ada, lambda s: not s.doing)


def test_a_body_senses_what_the_server_holds(ada, bob, server):
    server("put('oak_log', 0, 6, -2), put('melon', -3, 5, 0), serv.setTime(18000)")
    server("summon('zombie', 0.5, 5, 4.5)")
    give(server, ada, "apple", 3)
    wait(ada, lambda s: s.hostiles and s.light == 4)
    senses = ada.senses
    assert (senses.in_view.name, senses.in_view.at) == ("oak_log", (0, 6, -2))
    assert senses.ahead == senses.in_view
    melon = next(block for block in senses.blocks if block.name == "melon")
    assert (melon.at, melon.distance, melon.bearing) == ((-3, 5, 0), 3, -90)
    assert [(e.name, e.agent, e.distance, e.bearing) for e in senses.kin] == [("Bob", 1, 5, 90)]
    assert [(e.name, round(e.distance), abs(e.bearing)) for e in senses.hostiles] == [
        ("zombie", 4, 180)
    ]
    assert [e.name for e in bob.senses.kin] == ["Ada"]
    assert senses.inventory == (mc.Item("apple", 3, 4, False),)
    assert 18000 <= senses.time < 19500
    ground = senses.ground
    row, column = 0 - ground.corner[2], -3 - ground.corner[0]
    assert ground.legend[ord(ground.rows[row][column]) - ord("a")] == "melon"
    assert ground.corner[1] + int(ground.heights[row][column]) == 5

    server("serv.setTime(6000), player('Ada').updateFood(10), player('Ada').updateHealth(17)")
    wait(ada, lambda s: s.hurt == 3)
    assert (ada.senses.health, ada.senses.light) == (17, 15)
    described = ada.run.world.describe(0)
    assert json.loads(json.dumps(described))["kin"][0]["name"] == "Bob"
    assert "$" not in json.dumps(described)


def test_it_turns_walks_and_jumps(ada, server):
    done(ada, mc.Turn(-90, pitch=-30))
    assert (ada.senses.heading, ada.senses.pitch) == pytest.approx((270, -30), abs=0.2)
    done(ada, mc.Walk(2))
    done(ada, mc.Jump())
    x, _, z = resting_place(server, ada)
    assert (x, z) == (pytest.approx(-2.5, abs=1), pytest.approx(0.5, abs=0.1))
    assert server("player('Ada').yaw") == pytest.approx(64, abs=1)  # west, in 256ths from south
    assert server("player('Ada').highest") > 6


def test_the_trial_of_a_server_steps_out_from_under_a_roof_before_it_blames_the_jump(ada, server):
    put(server, ada, "oak_leaves", *((x, 7, z) for x in (0, 1, 2) for z in (-1, 0)))
    *_, jump = itertools.islice(trial(ada.run, PATIENCE), 4)
    assert jump == ("jump", "worked", "")
    assert ada.senses.position[2] > 1


def test_it_goes_round_a_wall_that_it_cannot_walk_through(ada, server):
    put(server, ada, "stone", *((x, y, -1) for x in (-1, 0, 1) for y in (5, 6)))
    assert ada.do(mc.Walk(3)).reason == "blocked"
    done(ada, mc.GoTo((0, 5, -3), within=0))
    assert mc.cell_of(resting_place(server, ada)) == (0, 5, -3)
    assert server("block(0, 5, -1)") == "stone"


def test_a_body_that_is_boxed_in_finds_no_path_and_holds_nobody_up(ada, bob, server):
    ring = [(x, y, z) for x in (-1, 0, 1) for z in (-1, 0, 1) for y in (5, 6) if x or z]
    put(server, ada, "stone", *ring)
    bob.begin(mc.Walk(1))
    assert ada.do(mc.GoTo((0, 5, -8))).reason == "no path"
    wait(bob, lambda s: s.position[2] < -0.4 and not s.doing)


def test_it_digs_but_not_bedrock_nor_what_the_server_keeps(ada, server):
    put(server, ada, "sweet_berry_bush", (0, 5, -1))
    done(ada, mc.Dig())
    done(ada, mc.Dig((1, 4, 0)))
    assert server("[block(0, 5, -1), block(1, 4, 0)]") == ["air", "air"]
    assert server("items('Ada')") == {"sweet_berries": 1, "dirt": 1}
    assert (ada.senses.heading + 180) % 360 == pytest.approx(180, abs=0.2)
    put(server, ada, "bedrock", (0, 5, -1))
    assert ada.do(mc.Dig()).reason == "bedrock cannot be dug"
    assert ada.do(mc.Dig((9, 4, 0))).reason == "out of reach"

    put(server, ada, "poppy", (0, 5, 1))
    server("globalThis.dig = player('Ada')._client.listeners('block_dig')[0], 0")
    server("player('Ada')._client.off('block_dig', dig), 0")  # as a protected area would
    assert ada.do(mc.Dig((0, 5, 1))).reason == "the server kept the block"
    server("player('Ada')._client.on('block_dig', dig), 0")
    assert "poppy" in [block.name for block in ada.senses.blocks]


def test_it_crafts_and_places(ada, server):
    assert "lacks the ingredients" in ada.do(mc.Craft("oak_planks")).reason
    assert ada.do(mc.Craft("constructor")).reason == "there is no such item"
    assert ada.do(mc.Place()).reason == "it carries no block"
    give(server, ada, "oak_log", 3)
    done(ada, mc.Craft("oak_planks", 8))
    assert server("items('Ada')") == {"oak_log": 1, "oak_planks": 8}
    done(ada, mc.Craft("stick"))
    done(ada, mc.Place("oak_planks"))
    done(ada, mc.Place("oak_log", at=(0, 6, -1)))
    assert server("[block(0, 5, -1), block(0, 6, -1)]") == ["oak_planks", "oak_log"]
    assert server("items('Ada')") == {"oak_planks": 5, "stick": 4}
    assert ada.do(mc.Place(at=(0, 5, -1))).reason == "the place is taken"
    assert ada.do(mc.Place(at=(0, 5, 0))).reason == "someone stands there"


def test_it_eats_and_hunger_comes_back(ada, server):
    assert ada.do(mc.Eat()).reason == "it carries no food"
    server("player('Ada').updateFood(10)")
    give(server, ada, "apple", 2)
    done(ada, mc.Eat())
    fed = server("player('Ada').food")
    assert fed > 10
    wait(ada, lambda s: s.carries("apple") == 1 and s.food < fed)
    assert server("items('Ada')") == {"apple": 1}


def test_it_strikes_a_player_only_when_told_which(ada, bob, server):
    target = ada.senses.kin[0].entity
    assert ada.do(mc.Attack(target)).reason == "out of reach"
    done(ada, mc.GoTo((3, 5, 0), within=0))
    assert ada.do(mc.Attack()).reason == "nothing to attack"
    server("player('Bob').updateFood(10)")  # too hungry to heal
    done(ada, mc.Attack(target))
    assert server("player('Bob').health") == 19
    cow = server("summon('cow', 3, 5, 2)")
    wait(ada, lambda s: s.others)
    done(ada, mc.Attack())
    assert server(f"serv.entities[{cow}].health") == 19


def test_an_action_spans_ticks_until_its_deadline_or_the_next_action(ada, server):
    assert ada.do(mc.Wait(60, deadline=0.1)).reason == "the deadline passed"
    walk = mc.Walk(100)
    slow_down(server, ada)
    ada.begin(walk)
    wait(ada, lambda s: s.position[2] < 0.4)
    done(ada, mc.Say("still walking"))
    assert ada.senses.doing == (walk,)
    ada.begin(mc.Wait(0.6))
    assert ada.finish(walk).reason == "interrupted"
    stopped = ada.senses.position
    wait(ada, lambda s: not s.doing)
    assert resting_place(server, ada) == pytest.approx(stopped, abs=0.1)


def test_words_stay_words_and_bring_no_kick(ada, bob, server):
    since, heard = ada.run.tick, {}

    def heard_all(senses):
        heard[ada.run.tick] = senses.chat
        return sum(map(len, heard.values())) == 4

    texts = ["/kill Bob\n/kill Ada §cR&D\x00 <Bob> hi", "x" * 256 + "/kill Bob", " \t/me 🙂"]
    for text in texts:
        ada.begin(mc.Say(text))
    wait(bob, heard_all)
    lines = ["./kill Bob /kill Ada cR&D <Bob> hi", "x" * 256, "./kill Bob", "./me 🙂"]
    assert server("said") == lines
    assert sum(heard.values(), ()) == tuple(mc.Chat("Ada", 0, line) for line in lines)
    assert events(ada.run, since) == []


def test_the_dead_respawn_and_can_walk(ada, bob, server):
    since, rest = ada.run.tick, mc.Wait(60, deadline=60)
    ada.begin(rest)
    wait(ada, lambda s: s.doing)
    server("player('Ada').takeDamage({damage: 20})")
    assert ada.finish(rest).reason == "died"
    wait(ada, lambda s: s.status == "alive")
    assert events(ada.run, since) == [(0, "died", ""), (0, "respawned", "")]
    done(ada, mc.GoTo((3, 5, 0)))
    assert resting_place(server, ada)[0] == pytest.approx(3.5, abs=2)
    wait(bob, lambda s: s.kin and s.kin[0].distance < 4)


def test_the_kicked_keep_trying_while_the_others_go_on(ada, bob, server):
    since, trip = ada.run.tick, mc.GoTo((0, 5, -20))
    slow_down(server, ada)
    ada.begin(trip)
    wait(ada, lambda s: s.doing)
    server("banned.add('Ada'), player('Ada').kick('Out!')")
    assert ada.finish(trip).reason == "kicked"
    assert ada.do(mc.Jump()).reason == "the body is away"
    done(bob, mc.Jump())
    refused = (0, "refused", "the server said: You are banned")
    wait(bob, lambda _: refused in events(ada.run, since))
    server("banned.clear()")
    wait(ada, lambda s: s.status == "alive" and s.carries("apple") and s.kin)
    happened = events(ada.run, since)
    assert (happened[0], happened[-1]) == ((0, "kicked", "Out!"), (0, "joined", ""))


class Guest(mc.Player):
    greeted: bool = False

    async def step(self, ctx):
        if len(ctx.observation.strangers) == 2 and not self.greeted:
            ctx.intend(mc.Say("hello"))
            self.greeted = True
        if ctx.observation.results:
            ctx.stop()


def test_another_colony_meets_strangers_and_logs_out_when_its_agent_stops(ada, server, tmp_path):
    config = colony(server, "Guest") | {"agents": [{"kind": Guest}]}
    with tickwork.start(config, out=tmp_path / "guest.trace") as other:
        while other.world.roll and other.tick < PATIENCE:
            other.step()
        wait(ada, lambda s: mc.Chat("Guest", None, "hello") in s.chat)
        other.step(2)
        wait(ada, lambda s: not s.strangers)
        assert server("serv.players.length") == 2
    with tickwork.Trace(other.path) as trace:
        recorded = "".join(repr(record) for record in trace.records(0))
    assert "Guest" in recorded
    assert "127.0.0.1" not in recorded


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        ("Eve", {}, "Eve could not join: the server said: You are banned"),
        ("Cyd", {"version": "1.15.2"}, "version is wrong (it runs 1.16.5, and server.version is"),
        ("Cyd", {"version": "9.9"}, "the version is wrong (9.9 is not among 1.13 to"),
    ],
)
def test_a_refused_login_fails_the_run_with_its_cause(server, tmp_path, name, table, cause):
    server("banned.add('Eve'), 0")
    with pytest.raises(tickwork.RunFailed, match=re.escape(cause)):
        tickwork.run(colony(server, name, **table), ticks=1, out=tmp_path / "run.trace")


def test_an_address_from_a_trace_is_used_only_once_this_user_has_named_it(server, tmp_path):
    mine = tickwork.run(colony(server, "Cyd"), ticks=1, out=tmp_path / "mine.trace").trace
    theirs = tmp_path / "theirs.trace"
    theirs.write_bytes(mine.read_bytes())
    logins = server("logins.length")
    for named in ({}, {"server.host": "127.0.0.1"}):
        wanted = f"--set server.host=127.0.0.1 --set server.port={server.port}"
        with pytest.raises(tickwork.UsageError, match=wanted):
            tickwork.resume(theirs, ticks=2, set=named)
    assert server("logins.length") == logins
    named = {"server.host": "127.0.0.1", "server.port": server.port}
    assert tickwork.resume(theirs, ticks=2, set=named).metrics["alive"] == 1
    assert tickwork.resume(mine, ticks=2).metrics["alive"] == 1
