import concurrent.futures
import contextlib
import itertools
import json
import random
import signal
import socket
import sqlite3
import threading
import time

import httpx
import pytest

import tickwork

WITHDRAWN = "its mail made the next tick fail, and was withdrawn"


def deposit(amount):
    return {"$": "Deposit", "amount": amount}


def cheque(amount):
    return {"$": "Cheque", "amount": amount}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


@pytest.fixture
def bank(served, monkeypatch):
    """The clock brings on no snapshot, so the tick at which a peer joins is known."""
    monkeypatch.setattr("tickwork.app.snapshotting.SNAPSHOT_MIN_SECONDS", 1e9)
    return lambda **options: served(
        tickwork.serve, "bank.toml", **{"out": "a.trace", "rate": 200} | options
    )


def test_pacing_and_restarts_reach_no_outcome(bank):
    first = bank(paused=True)
    assert first.post("step", ticks=5)["tick"] == first.get("status")["tick"] == 5
    first.post("speed", rate=None)
    first.post("resume")
    wait_for(lambda: first.get("status")["tick"] > 50)
    paused = first.post("pause")
    assert first.stop().tick == paused["tick"]
    end = bank(paused=True).post("step", ticks=3)
    assert end["digest"] == tickwork.run("bank.toml", ticks=paused["tick"] + 3).digest


def test_a_live_trace_can_be_backed_up_as_the_manual_says(bank):
    service = bank(rate=None)
    acted = service.post("actions", action=deposit(4))["tick"]
    with contextlib.closing(sqlite3.connect("file:a.trace?mode=ro", uri=True)) as db:
        db.execute("VACUUM INTO 'backup.trace'")
    service.post("pause")
    assert tickwork.verify("backup.trace").tick >= acted
    assert tickwork.replay("backup.trace").metrics["balance"] == 4


def test_a_config_that_disagrees_with_the_trace_is_refused(bank, served):
    bank(paused=True).stop()
    with pytest.raises(
        tickwork.UsageError, match=r"disagrees with a\.trace in seed, agents\.0\.count"
    ):
        bank(seed=4, set=["agents.0.count=9"])
    assert served(tickwork.serve, out="a.trace", paused=True).get("status")["agents"] == 3


def test_the_api_needs_the_token_and_bounds_what_it_takes(bank):
    service = bank(paused=True)
    paths = service.get("openapi.json")["paths"]
    assert {"/api/status", "/api/actions", "/api/why", "/api/rewind", "/api/stream"} <= set(paths)
    with httpx.Client(base_url=service.url, trust_env=False) as stranger:
        for path, methods in (paths | {"/api/openapi.json": ["get"]}).items():
            for method, token in itertools.product(methods, ["", "Bearer wrong"]):
                status = stranger.request(
                    method, path, headers={"authorization": token}
                ).status_code
                assert status == (401 if path.startswith("/api/") else 200), path
        assert "tickwork_tick 0.0" in (metrics := stranger.get("/metrics").text)
        assert "balance" not in metrics
    assert "64 KiB" in service.post("actions", 413, action={"x": "y" * 70_000})["error"]
    assert service.http.post("/api/actions", content=iter([b"{}"])).status_code == 413
    assert "out" in service.post("fork", 400, at=0, out="/tmp/x")["error"]
    assert "set-up" in service.post("fork", 400, at=0, set={"world.kind": "x.py:X"})["error"]
    assert "command line" in service.post("fork", 400, at=0, set={"oracle.base_url": "x"})["error"]
    assert "no class Path" in service.post("actions", 400, action={"$": "Path"})["error"]
    assert "must be int" in service.post("actions", 400, action=deposit("ten"))["error"]
    assert "no tick 9" in service.get("state", 400, tick=9)["error"]
    assert "rate" in service.post("speed", 400, rate=-1)["error"]


def test_requests_past_the_rate_are_refused(bank, monkeypatch):
    monkeypatch.setattr("tickwork.app.service.gate.BURST", 3)
    monkeypatch.setattr("tickwork.app.service.gate.REQUESTS_PER_SECOND", 0.001)
    service = bank(paused=True)
    assert [service.http.get("/api/status").status_code for _ in range(5)] == [200] * 3 + [429] * 2


@pytest.mark.parametrize("option", ["rate", "stall_seconds"])
def test_a_pace_that_makes_no_sense_is_refused(bank, option):
    with pytest.raises(tickwork.UsageError, match="must be above 0"):
        bank(**{option: -1})


def test_a_port_in_use_is_refused_before_a_trace_is_made(folder):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(tickwork.UsageError, match="cannot listen"),
    ):
        tickwork.serve("bank.toml", out="a", port=taken.getsockname()[1])
    assert not (folder / "a").exists()


def test_players_act_at_once_and_a_retry_applies_once_even_after_a_restart(bank):
    service = bank()
    with concurrent.futures.ThreadPoolExecutor(8) as players:
        receipts = list(
            players.map(
                lambda n: service.post("actions", action=deposit(5), key=f"k{n // 2}"), range(24)
            )
        )
    assert sum(not receipt["repeat"] for receipt in receipts) == 12
    assert service.post("actions", action=deposit(-1))["refused"] == "no debts"
    assert "another action" in service.post("actions", 409, action=deposit(6), key="k0")["error"]
    service.stop()
    service = bank()
    assert service.post("actions", action=deposit(5), key="k3") == receipts[6] | {"repeat": True}
    summary = service.stop()
    assert summary.metrics["balance"] == 60
    assert tickwork.replay("a.trace").digest == summary.digest


def test_an_action_that_makes_the_world_raise_is_dropped_and_the_colony_goes_on(bank):
    service = bank()
    assert "ZeroDivisionError" in service.post("actions", 400, action=deposit(0))["error"]
    assert "unlucky" in service.post("actions", 400, action=deposit(13))["error"]  # after an effect
    service.post("actions", action=deposit(2))
    assert tickwork.replay(service.stop().trace).metrics["balance"] == 2


@pytest.mark.parametrize(
    "poison",
    [
        {"action": cheque(0), "to": 1},
        {"action": cheque(13), "to": 1},  # it raises after an effect
        {"action": {"$": "Wire", "teller": 1, "amount": 0}},  # the world sends it on
    ],
)
def test_mail_that_makes_an_agent_raise_is_withdrawn_and_the_player_can_tell(bank, caplog, poison):
    service = bank()
    receipt = service.post("actions", **poison, key="k")
    assert receipt["refused"] is None
    service.post("step")
    retry = service.post("actions", **poison, key="k")
    assert (retry["tick"], retry["refused"]) == (receipt["tick"], WITHDRAWN)
    (logged,) = [record for record in caplog.records if record.levelname == "ERROR"]
    assert (logged.tick, logged.key) == (receipt["tick"], "k")
    assert "agent 1 (Teller): AssertionError: it bounced" in logged.error
    service.stop()
    service = bank(paused=True)
    assert service.post("actions", **poison, key="k") == retry
    end = service.post("step")
    service.stop()
    replayed = tickwork.replay("a.trace")
    assert (replayed.replayed_from, replayed.digest) == (0, end["digest"])
    assert tickwork.verify("a.trace").digest == end["digest"]
    epoch = tickwork.info("a.trace").epochs[1]
    assert (epoch.after, epoch.changed, epoch.withdrawn) == (receipt["tick"], [], [0])


def test_only_the_mail_at_fault_is_withdrawn_even_after_a_restart(bank):
    with tickwork.start("bank.toml", out="a.trace") as run:
        for amount, teller in [(1, 0), (0, 1), (20, 1), (4, 2), (0, 2), (8, 0)]:
            run.submit(cheque(amount), to=teller)
        run.submit(deposit(5))
        run.step()
    service = bank(paused=True)
    assert service.post("step")["metrics"]["balance"] == 5
    tellers = [service.get("state", tick=2, agent=id) for id in range(3)]
    assert [teller["state"]["till"] for teller in tellers] == [9, 20, 4]
    assert [len(teller["mail"]) for teller in tellers] == [2, 1, 1]
    assert tickwork.follow(service.link, ticks=2).checked == 1
    service.stop()
    with tickwork.reopen("a.trace") as run:
        run.submit(deposit(7))
        run.step()
    with tickwork.reopen(tickwork.fork("a.trace", at=0, out="b.trace")) as fork:
        assert [fork.agent(id).till for id in range(3)] == [9, 20, 4]
        assert fork.metrics["balance"] == 12
    assert tickwork.run("a.trace", ticks=3, out="c.trace").metrics["balance"] == 12
    upgraded = tickwork.fork("a.trace", at=1, set={"world.fee": 0}, upgrade=True, out="d.trace")
    assert tickwork.replay(upgraded).metrics["balance"] == 12


def test_a_fault_of_the_model_s_own_stops_the_service_and_costs_no_mail(folder):
    model = folder / "bank.py"
    model.write_text(model.read_text().replace("below(2)", "below(2) // (ctx.tick - 2)"))
    tickwork.run("bank.toml", out="a", ticks=1, actions=[(1, cheque(3), 1)])
    with pytest.raises(tickwork.RunFailed, match="tick 2, agent 0"):
        tickwork.serve(out="a", port=0, ticks=2)
    assert len(tickwork.info("a").epochs) == 1


def test_an_action_whose_tick_failed_before_a_restart_is_dropped_too(bank):
    with tickwork.start("bank.toml", out="a.trace") as run:
        run.submit(deposit(13))  # its effect puts it in the journal
        with pytest.raises(tickwork.RunFailed):
            run.step()
    assert bank(paused=True).post("step")["metrics"]["deposits"] == 0


def test_a_rewind_goes_on_in_a_sibling_which_a_restart_follows(bank):
    service = bank()
    acted = service.post("actions", action=deposit(7), key="k")["tick"]
    before = service.post("pause")
    assert service.get("state", tick=acted)["world"]["balance"] == 7
    assert service.post("rewind", tick=acted - 1)["trace"] == "a.rewind-1.trace"
    assert service.post("step")["metrics"]["balance"] == 0
    assert service.get("state", tick=acted)["world"]["balance"] == 0
    service.post("rewind", tick=0, set={"world.fee": 1})
    service.stop()
    assert tickwork.verify("a.trace").digest == before["digest"]
    after = bank(paused=True).post("step", ticks=2)
    assert (after["trace"], after["metrics"]["balance"]) == ("a.rewind-2.trace", -2)


def test_a_pause_ends_a_long_step_and_a_lost_first_trace_starts_no_new_colony(bank, folder):
    service = bank(paused=True)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        stepping = pool.submit(service.post, "step", 503, ticks=100_000)
        wait_for(lambda: service.get("status")["tick"] > 1)
        tick = service.post("pause")["tick"]
    assert stepping.result()["error"] == f"paused at tick {tick}"
    service.post("rewind", tick=1)
    service.stop()
    (folder / "a.trace").unlink()
    with pytest.raises(tickwork.UsageError, match=r"a\.rewind-1\.trace"):
        bank()


def test_a_finished_trace_can_be_read_forked_and_compared(served):
    tickwork.run("post.toml", out="a.trace")
    service = served(tickwork.view, "a.trace")
    assert service.get("state", tick=9, agent=2)["kind"] == "Clerk"
    assert service.get("why", tick=9, agent=2)["causes"]
    fork = service.post("fork", at=20, set={"seed": 1})
    assert (fork["branch"], fork["trace"], fork["tick"]) == (1, "a.fork-1.trace", 50)
    assert service.get("diff", right=1)["diverged_at"] == 21
    assert service.http.post("/api/pause").status_code in (404, 405)


@pytest.mark.parametrize(
    ("in_effect", "stuck"), [(False, "agent 1 (bank.py, line"), (True, "agent 1 awaits queue_up")]
)
def test_a_stalled_tick_fails_the_health_check_and_the_log_names_the_agent(
    bank, folder, caplog, monkeypatch, in_effect, stuck
):
    monkeypatch.setattr("tickwork.app.service.driver.FLUSH_WAIT_SECONDS", 0.01)
    service = bank(stall_seconds=0.05)
    service.post("actions", action={"$": "Hang", "in_effect": in_effect}, to=1)
    try:
        wait_for(lambda: any(stuck in getattr(record, "stuck", "") for record in caplog.records))
        wait_for(lambda: service.http.get("/healthz").status_code == 503)
        assert service.get("state", tick=1)["tick"] == 1
    finally:
        (folder / "release").touch()
    wait_for(lambda: service.http.get("/healthz").status_code == 200)


def test_a_viewer_that_stops_reading_misses_events_and_holds_nothing_up(bank):
    service = bank(rate=None)
    with (
        service.http.stream("GET", "/api/stream"),
        service.http.stream("GET", "/api/stream") as read,
    ):
        lines = (line for line in read.iter_lines() if line.startswith("data: "))
        ticks = (json.loads(line[6:])["status"]["tick"] for line in itertools.islice(lines, 999))
        gaps = (later - earlier for earlier, later in itertools.pairwise(ticks))
        for _ in range(3):
            assert next(gap for gap in gaps if gap not in (0, 1)) > 1


def test_a_peer_follows_inputs_and_rewinds_and_names_the_tick_where_it_parts(bank, folder):
    service, seen, stop = bank(), [], threading.Event()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        peer = pool.submit(tickwork.follow, service.link, progress=seen.append, stop=stop)
        try:
            acted = service.post("actions", action=deposit(3))["tick"]
            service.post("step", ticks=30)
            wait_for(lambda: peer.done() or service.get("status")["tick"] in seen)
            service.post("rewind", tick=acted)
            del seen[:]
            end = service.post("step", ticks=2)
            wait_for(lambda: peer.done() or end["tick"] in seen)
        finally:
            stop.set()
    assert peer.result().digest == end["digest"]

    (folder / "other").mkdir()
    edited = (
        (folder / "bank.py")
        .read_text()
        .replace("below(2)", f"below(2) + (ctx.tick == {end['tick']})")
    )
    (folder / "other/bank.py").write_text(edited)
    with pytest.raises(tickwork.Diverged, match=rf"part at tick {end['tick']}.*differs: bank\.py"):
        tickwork.follow(service.link, code="other")
    with pytest.raises(tickwork.UsageError, match="refused the token"):
        tickwork.follow(service.url)


def test_nothing_acknowledged_is_lost_to_kills_and_sigterm_exits_0(cli, bank):
    moments, keys, acknowledged = random.Random(3), itertools.count(), set()

    def play(link, key):
        url, _, token = link.partition("/#token=")
        with httpx.Client(
            base_url=url, headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=60
        ) as http:
            with contextlib.suppress(httpx.TransportError):
                while http.post(
                    "/api/actions", json={"action": deposit(1), "key": str(key)}
                ).is_success:
                    acknowledged.add(key)
                    key = next(keys)
            return key  # the one to try again

    unsure = [next(keys) for _ in range(3)]
    for how in signal.SIGKILL, signal.SIGKILL, signal.SIGTERM:
        process = cli.start("serve", "bank.toml", "--out", "a", "--port", 0, "--rate", 100)
        link, had = process.stdout.readline().split()[-1], len(acknowledged)
        with concurrent.futures.ThreadPoolExecutor(3) as players:
            playing = [players.submit(play, link, key) for key in unsure]
            wait_for(
                lambda had=had, unsure=unsure: (
                    acknowledged >= set(unsure) and len(acknowledged) > had + 6
                )
            )
            time.sleep(moments.uniform(0, 0.1))
            process.send_signal(how)
            err = process.communicate(timeout=60)[1]
        unsure = [player.result() for player in playing]
    assert process.returncode == 0, err
    logged = [line for line in map(json.loads, err.splitlines()) if "megabytes_a_day" not in line]
    assert [line["event"] for line in logged] == ["Serving", "Stopped"]
    service = bank(out="a")
    for key in unsure:
        service.post("actions", action=deposit(1), key=str(key))
        acknowledged.add(key)
    service.stop()
    with tickwork.Trace("a") as trace:
        applied = [int(a.key) for record in trace.records() for a in record.inputs().admitted]
    assert sorted(applied) == sorted(acknowledged)
    assert tickwork.replay("a").metrics["deposits"] == len(acknowledged)
