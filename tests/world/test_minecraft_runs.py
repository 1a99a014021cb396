"""Whole runs on the embedded server: crashes, kills, resuming, forking and replaying."""

import json
import os
import signal
import socket
import subprocess
import time

import pytest

import tickwork
from tickwork.app.puppets import Command, Puppet, Remote
from tickwork.app.timeline.fork import rewind
from tickwork.world import minecraft as mc

pytestmark = pytest.mark.usefixtures("node")

PATIENCE = 1200  # ticks; only a failing test waits that long
FAST = {"ticks_per_second": 20, "size": 32}


def processes(*selection):
    listed = subprocess.run(
        ["ps", "-ww", "-o", "pid=,ppid=,stat=,args=", *selection], capture_output=True, text=True
    )
    rows = [line.split(None, 3) for line in listed.stdout.splitlines()]
    return {int(pid): (int(ppid), args) for pid, ppid, stat, args in rows if stat[0] != "Z"}


def child(parent, script):
    (pid,) = [p for p, (up, args) in processes("-A").items() if up == parent and script in args]
    return pid


def events(path):
    with tickwork.Trace(path) as trace:
        tables = [record.measures().tables for record in trace.records(1)]
    return [(row["agent"], row["event"]) for table in tables for row in table.get("minecraft", [])]


def kept(trace):
    """The players in the embedded server's latest save."""
    save = trace.with_name(f"{trace.name}.world") / "world.json"
    return dict(json.loads(save.read_text())["players"]) if save.exists() else {}


class Counter(Puppet):
    steps: int = 0
    told: Command | None = None

    async def step(self, ctx):
        self.steps += 1
        self.told = ctx.mail[-1].message if ctx.mail else self.told
        await super().step(ctx)


def test_a_run_outlives_its_sidecar_and_its_server_and_forks_only_with_one_named(tmp_path, prove):
    config = {"world": {"kind": "minecraft"}, "server": FAST, "agents": [{"kind": Counter}]}
    path = tmp_path / "run.trace"
    with tickwork.start(config, out=path, seed=0) as run:
        run.step()
        body = Remote(run, 0)
        x, y, z = mc.cell_of(body.senses.position)
        assert body.do(mc.Dig((x, y - 1, z))).done
        dug = run.tick

        def saved_in_pit():
            return [saved["position"][1] for saved in kept(path).values()] == [y - 1]

        def disconnected():
            run.flush()
            return (0, "disconnected") in events(path)

        rest = mc.Wait(60, deadline=60)
        body.begin(rest)
        assert body.until(lambda s: s.doing, PATIENCE)
        os.kill(child(os.getpid(), "sidecar.js"), signal.SIGKILL)
        assert body.finish(rest).reason == "contact with the body was lost"
        assert body.until(lambda s: s.status == "alive", PATIENCE)

        assert body.until(lambda _: saved_in_pit(), PATIENCE)
        os.kill(child(os.getpid(), "server.js"), signal.SIGKILL)
        assert body.until(lambda _: disconnected(), PATIENCE)
        assert body.until(lambda s: s.status == "alive" and s.carries("dirt"), PATIENCE)
        assert mc.cell_of(body.senses.position) == (x, y - 1, z)  # still in its pit
        assert (run.agent(0).steps, run.agent(0).told) == (run.tick, Command(rest))

        with pytest.raises(tickwork.UsageError, match=r"cannot be rewound.*--set server.host="):
            rewind(run, dug, out=tmp_path / "fork.trace")
        assert not (tmp_path / "fork.trace").exists()
        run.step()
    happened = events(path)
    assert [event for agent, event in happened if agent is None] == [
        *("sidecar stopped", "sidecar restarted", "server stopped", "server restarted")
    ]
    own = [event for agent, event in happened if agent == 0 and event != "refused"]
    assert own == ["joined", "joined", "disconnected", "joined"]
    prove(path)

    # Had the fork been fed its parent's next senses, the body would still carry its dirt.
    named = {"server.host": "embedded", "server.size": 16}
    fork = tickwork.fork(path, at=dug, ticks=dug + 1, set=named, out=tmp_path / "fork.trace")
    with tickwork.reopen(fork.trace) as forked:
        senses = forked.world.senses(0)
        assert (senses.status, senses.inventory, forked.agent(0).steps) == ("alive", (), dug + 1)


def test_the_default_colony_is_killed_leaves_no_node_resumes_and_replays_without_node(cli, folder):
    small = FAST | {"size": 24}  # so that a bush is in sight wherever a body has wandered
    trace, sets = folder / "run.trace", [f"--set=server.{k}={v}" for k, v in small.items()]
    with cli.start("run", "minecraft", *sets, "--ticks", 10**6, "--out", trace) as process:
        try:
            assert any("Tick3: joined" in line for line in process.stderr)
            while tickwork.info(trace).tick < 10:
                time.sleep(0.1)
            scripts = [child(process.pid, name) for name in ("server.js", "sidecar.js")]
        finally:
            process.kill()
    for _ in range(300):
        if not (left := processes("-p", ",".join(map(str, scripts)))):
            break
        time.sleep(0.1)
    assert not left
    assert sorted(kept(trace)) == [f"Tick{id}" for id in range(4)]

    last = tickwork.info(trace).tick + 10
    resumed = cli.json("resume", trace, "--ticks", last)
    assert (resumed["tick"], resumed["metrics"]["alive"]) == (last, 4)
    nowhere = {"PATH": str(folder), "XDG_CACHE_HOME": str(folder / "empty")}
    assert cli.json("replay", trace, env=nowhere)["digest"] == resumed["digest"]
    assert "sweet_berry_bush" in cli("show", trace, "--tick", last, "--agent", 0).stdout


def test_the_example_picks_berries_and_eats_them(root, tmp_path):
    config, sets = root / "examples/minecraft/forager.toml", {"server": FAST}
    with tickwork.start(config, set=sets, out=tmp_path / "run.trace") as run:
        while not (run.agent(0).meals or run.agent(1).meals) and run.tick < PATIENCE:
            run.step()
        assert run.agent(0).meals or run.agent(1).meals


def test_one_command_tries_every_action(cli):
    sets = ["server.ticks_per_second=20", "server.size=24", "seed=2"]
    tried = cli.json("minecraft", *(f"--set={each}" for each in sets))
    assert [verdict["outcome"] for verdict in tried["actions"]] == ["worked"] * 11, tried


def test_a_refused_connection_is_a_failure_with_its_cause(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        said = cli("minecraft", "127.0.0.1", "--port", port, status=1).stderr
    assert f"error: 127.0.0.1:{port}: Tick0 could not join: the connection was refused" in said


def test_an_embedded_server_that_cannot_listen_says_why(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        sets = {"server.port": taken.getsockname()[1], "agents.0.kind": "random"}
        with pytest.raises(tickwork.RunFailed, match=r"did not start: .*address already in use"):
            tickwork.run("minecraft", set=sets, out=tmp_path / "run.trace")
