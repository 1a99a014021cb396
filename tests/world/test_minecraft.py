"""What needs no server: speech, settings, channels, and the install with a stand-in for npm."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
import types

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickwork
from tickwork.world import minecraft as mc
from tickwork.world.minecraft import install, link, numbered, speech
from tickwork.world.minecraft.actions import flaw
from tickwork.world.minecraft.process import SCRIPTS
from tickwork.world.minecraft.server import Server

AWKWARD = st.sampled_from(["/", " /", "\n/", "§", "\x7f", "\u2028", "🙂" * 127, "x" * 255, " "])


@given(st.lists(AWKWARD | st.text(max_size=40), max_size=12).map("".join))
def test_no_line_is_a_command_or_earns_a_kick_and_no_letter_is_lost(text):
    lines = speech.lines(text)
    for line in lines:
        assert line == line.strip() != ""
        assert not line.startswith("/")
        assert len(line.encode("utf-16-le")) <= 512
        assert all(c >= " " and c not in "\x7f§" for c in line)
    assert list(filter(str.isalnum, "".join(lines))) == list(filter(str.isalnum, text))


def test_a_long_text_is_split_between_words():
    assert [line.split() for line in speech.lines("word " * 60)] == [["word"] * 51, ["word"] * 9]


@pytest.mark.parametrize(
    ("key", "value", "why"),
    [
        ("world.names", ["Al"], "a name is 3 to 16 letters"),
        ("world.names", ["Ada\n"], "a name is 3 to 16 letters"),
        ("world.names", ["Ada", "ADA"], "another body would have too"),
        ("world.names", ["tick2"], "another body would have too"),
        ("world.prefix", "no way", "prefix must be"),
        ("server.host", "example.test:25565", "a port goes in server.port"),
        ("server.host", "user:hunter2@example.test", "a host's name"),
        ("server.password", "hunter2", "unknown key 'server.password'"),
        ("server.port", 0, "server.port"),
        ("server.auth", "hunter2", "offline or microsoft"),
        ("server.auth", "microsoft", "set server.host too"),
        ("server.version", 1.20, "in quotes"),
        ("server.ticks_per_second", float("nan"), "server.ticks_per_second"),
        ("agents.0.count", 201, "past the limit of 200"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_starts(tmp_path, key, value, why):
    with pytest.raises(tickwork.UsageError, match=why) as refusal:
        tickwork.start("minecraft", set={key: value}, out=tmp_path / "run.trace")
    assert "hunter2" not in str(refusal.value)
    assert not any(tmp_path.iterdir())


def test_the_address_the_account_and_the_pace_enter_no_digest(start):
    world, agents = {"kind": "minecraft"}, {"kind": "random", "count": 2}
    far = {"host": "example.test", "port": 1, "auth": "microsoft", "ticks_per_second": 1}
    assert start(world, agents).digest == start(world, agents, server=far).digest  # no tick is run


def test_a_world_without_a_server_refuses_the_table(start):
    with pytest.raises(tickwork.UsageError, match=r"server\.host is set, but World has no server"):
        start(server={"host": "embedded"})


def test_logins_are_spaced_for_all_but_loopback():
    hosts = ["embedded", "localhost", "127.0.0.1", "::1", "example.test", "192.0.2.1"]
    assert [Server.of({"host": h}).seconds_between_logins > 4 for h in hosts] == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    "action",
    [mc.Wait(deadline=0), mc.Turn(float("inf")), mc.GoTo((1 << 40, 0, 0)), mc.Craft("stick", 0)],
)
def test_an_action_out_of_range_has_a_flaw(action):
    assert flaw(action)


def test_channels_and_numbered_actions_follow_the_legend():
    bush = mc.Block("sweet_berry_bush", (1, 5, 0), False, 3.0, 90.0)
    log = mc.Item("birch_log", 2, 0.0, True)
    senses = mc.Senses("Ada", "alive", health=10.0, food=5.0, blocks=(bush,), inventory=(log,))
    shown = dict(zip(numbered.CHANNELS, numbered.channels(senses, False), strict=True))
    assert {name: value for name, value in shown.items() if value and "side" not in name} == {
        "health": 0.5,
        "food": 0.25,
        "present": 1,
        "blocks held": 0.5,
        "food near": 0.75,
    }
    assert (shown["food side"], shown["kin side"]) == (0.75, 0.5)
    meant = {name: numbered.action(n, senses) for n, name in enumerate(numbered.ACTIONS)}
    assert {type(action) for action in meant.values()} == set(mc.Action.__args__)
    assert (meant["go to food"].at, meant["craft"].item) == (bush.at, "birch_planks")
    assert not any(map(flaw, meant.values()))
    assert numbered.action(-1, senses) == "no such action"


def test_the_lock_file_pins_every_package_and_names_no_registry():
    packages = json.loads((SCRIPTS / "package-lock.json").read_text())["packages"]
    assert all("integrity" in p and "resolved" not in p for name, p in packages.items() if name)
    wanted = json.loads((SCRIPTS / "package.json").read_text())["dependencies"]
    assert {name: packages[f"node_modules/{name}"]["version"] for name in wanted} == wanted


def javascript(node, script, *arguments):
    command = [node.program, "-e", script, *arguments]
    return subprocess.check_output(command, cwd=node.packages, text=True)


def test_a_body_waits_ever_longer_between_logins_up_to_a_minute_and_then_forgives(node):
    script = """
        let now = 0
        const waits = []
        performance.now = () => now
        require('node:timers/promises').setTimeout = async (ms) => {
          now += ms
          if (waits.push(ms / 1000) === 12) body.leave()
        }
        async function enter () {
          if (waits.length === 10) now += 31_000 // as if it had played for a while
          throw new Error('ECONNREFUSED')
        }
        const body = new (require(process.argv[1]).Body)(0, 'Ada', { enter })
        process.on('exit', () => console.log(waits))
    """
    waits = json.loads(javascript(node, script, SCRIPTS / "body.js"))
    assert waits == [0.5, 1, 2, 4, 8, 16, 32, 60, 60, 60, 0.5, 1]


def test_a_process_is_restarted_after_ever_longer_waits_up_to_a_bound(monkeypatch):
    lives, lived, waits = [1] * 8 + [31, 1], [], []

    async def run_its_course():
        lived.append(lives[len(lived)])

    async def sleep(seconds):
        waits.append(seconds)
        if len(waits) == len(lives):
            raise InterruptedError

    clock = {"sleep": sleep, "current_time": lambda: sum(lived) + sum(waits)}
    monkeypatch.setattr(link, "anyio", types.SimpleNamespace(fail_after=anyio.fail_after, **clock))
    script = types.SimpleNamespace(wait=run_its_course, last_words="")
    launch, status = lambda: contextlib.nullcontext(script), anyio.TASK_STATUS_IGNORED
    with pytest.raises(InterruptedError):
        anyio.run(link.Kept("server", []).keep, launch, lambda _: anyio.sleep(0), status)
    assert waits == [0.5, 1, 2, 4, 8, 16, 30, 30, 0.5, 1]


def test_a_stall_of_the_sidecar_is_taken_neither_for_a_wall_nor_for_a_silent_server(node):
    script = """
        const { ACTIONS } = require(process.argv[1] + '/actions')
        const { Task } = require(process.argv[1] + '/task')
        let [now, looks] = [0, 0]
        performance.now = () => (now += 10_000)
        const position = { clone () {}, xzDistanceTo: () => (++looks > 2 ? 1 : 0) }
        const bot = { entity: { position }, ticks: 0, setControlState () {} }
        const task = new Task(0, 3600)
        task.onEnd(console.log)
        task.run(async () => {
          await ACTIONS.Walk(bot, { blocks: 1 }, task)
          await task.until(() => ++looks > 5, 2000, 'no answer')
        })
    """
    assert javascript(node, script, SCRIPTS) == "null\n"


def test_a_token_in_an_error_is_hidden(node):
    script = "console.log(require(process.argv[1]).printable(new Error(process.argv[2])))"
    message = f"401 for Bearer {'eyJhbGciOi.J9-_x' * 8} refused"
    assert (
        javascript(node, script, SCRIPTS / "gate.js", message)
        == "401 for Bearer [hidden] refused\n"
    )


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """An empty cache, and a PATH that holds only what the test puts there."""
    folder, real = tmp_path / "bin", shutil.which("node")
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def add(name, body=f'exec "{real}" "$@"'):
        (folder / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
        (folder / name).chmod(0o755)

    return add


@pytest.mark.parametrize(
    ("node", "npm", "why"),
    [
        (None, None, "need Node.js 20 or newer .* no `node` on the PATH"),
        (["echo v18.19.0"], None, "need Node.js 20 or newer .* is v18.19.0"),
        (["exit 3"], None, "does not run"),
        ([], None, "no `npm` on the PATH"),
        ([], ["echo no network >&2; exit 1"], "nothing was installed:\nno network"),
    ],
)
def test_an_unusable_node_is_a_clear_failure(programs, tmp_path, node, npm, why):
    for name, body in (("node", node), ("npm", npm)):
        if body is not None:
            programs(name, *body)
    with pytest.raises(tickwork.TickworkError, match=why):
        tickwork.run("minecraft", set={"agents.0.kind": "random"}, out=tmp_path / "run.trace")
    assert not list(install.cache().glob("pa*"))


def test_an_install_that_is_killed_stops_npm_and_two_at_once_then_install_once(programs, tmp_path):
    calls = tmp_path / "calls"
    programs("node")
    programs("npm", f'mkdir node_modules; echo $$ > "{tmp_path}/pid"; exec sleep 60')
    code = "import anyio, tickwork.world.minecraft.install as i; anyio.run(i.prepare)"
    with subprocess.Popen([sys.executable, "-P", "-c", code], cwd=tmp_path) as killed:
        while not (pid := (tmp_path / "pid").exists() and (tmp_path / "pid").read_text().strip()):
            assert killed.poll() is None
            time.sleep(0.05)
        killed.kill()
    status = [shutil.which("ps", path=os.defpath), "-o", "stat=", "-p", pid]
    for _ in range(200):
        if gone := subprocess.run(status, capture_output=True).stdout[:1] in (b"", b"Z"):
            break
        time.sleep(0.05)
    assert gone

    programs("npm", f'echo "$@" >> "{calls}"; sleep 0.3; mkdir node_modules')

    async def both():
        async with anyio.create_task_group() as group:
            group.start_soon(install.prepare)
            group.start_soon(install.prepare)

    anyio.run(both)
    (call,) = calls.read_text().splitlines()
    assert call.startswith("ci --ignore-scripts")
    assert [folder.name[:9] for folder in install.cache().glob("pa*")] == ["packages-"]
