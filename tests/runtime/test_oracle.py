import contextlib
import itertools
import logging
import runpy
import sqlite3
import time
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import pytest

import tickwork
from tickwork import Agent, Diverged, EffectFailed, RunFailed, UsageError, Value, World, gather
from tickwork.runtime.oracle_shapes import shape_of

StandIn = runpy.run_path(Path(__file__).parents[1] / "standin.py")["StandIn"]
KEY = "sk-not-for-any-trace"
CODE = {}  # stands for an edit to the model's code


@pytest.fixture
def server(monkeypatch):
    CODE.clear()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with StandIn() as standin:
        yield standin


def numbered():
    """A model that never says the same twice."""
    numbers = itertools.count()
    return lambda body: f"reply {next(numbers)}"


class Talker(Agent):
    heard: list[str] = []

    async def step(self, ctx):
        for prompt in CODE.get("prompts", lambda ctx: [f"{ctx.tick} {ctx.id}"])(ctx):
            try:
                self.heard.append(await ctx.oracle.text(prompt))
            except EffectFailed as error:
                self.heard.append(f"failed: {error}")


def talk(path, table, count=3, ticks=2, **options):
    config = {"agents": [{"kind": Talker, "count": count}], "oracle": table, "ticks": ticks}
    return tickwork.run(config, out=path, **options)


def heard(path, *ids):
    with tickwork.reopen(path) as run:
        return [text for id in ids for text in run.agent(id).heard]


def stored_bytes(path):
    """All that a trace holds, unpacked."""
    with tickwork.Trace(path) as trace:
        rows = [row for t in ("head", "records", "journal") for row in trace.rows(t)]
        return b"".join(row.open() for row in rows)


def test_reversed_latencies_give_the_same_digests_and_a_replay_makes_no_call(server, play):
    server.delay = lambda body: 0.01 * int(body["messages"][0]["content"][-1])
    first = play(World, (Talker, 5), ticks=2, oracle=server.table())
    server.delay = lambda body: 0.01 * (4 - int(body["messages"][0]["content"][-1]))
    assert play(World, (Talker, 5), ticks=2, oracle=server.table()).digest == first.digest
    assert first.agent(3).heard == ["re: 1 3", "re: 2 3"]
    assert tickwork.replay(first.path).digest == first.digest
    assert len(server.bodies) == 20
    assert tickwork.info(first.path).usage == {
        "oracle.calls": 10,
        "oracle.completion_tokens": 30,
        "oracle.prompt_tokens": 70,
    }


@pytest.mark.parametrize("limit", [3, 80])
def test_the_calls_of_a_tick_run_together_up_to_the_limit(server, tmp_path, limit):
    server.hold_for, server.delay = limit, lambda body: 0.02
    talk(tmp_path / "a", server.table(limit=limit, timeout=20, retries=0), limit + 5, ticks=1)
    assert server.most_at_once == limit


def test_the_model_enters_the_digest_and_the_way_to_reach_it_does_not(server, start):
    def digest(**more):
        return start(World, (Talker, 1), oracle=server.table(**more)).digest

    elsewhere = {"base_url": "http://127.0.0.1:1/v1", "limit": 2, "timeout": 5, "budget_calls": 1}
    assert digest() == digest(**elsewhere)
    without = start(World, (Talker, 1)).digest
    assert len({without, digest(), digest(model="other"), digest(temperature=1)}) == 4


class Verdict(Value):
    """Whether it   works."""

    outcome: Literal["yes", "no"]
    score: Annotated[int, msgspec.Meta(ge=0, le=9)] = 0


class Judge(Agent):
    verdicts: list[Verdict | str] = []

    async def step(self, ctx):
        try:
            judge = ctx.oracle.named("judge")
            self.verdicts.append(await judge.value(Verdict, "well?", system="Be fair.", seed=4))
        except EffectFailed as error:
            self.verdicts.append(str(error))


def test_a_named_oracle_gives_validated_values_with_parameters_per_call(server, play):
    replies = iter(
        [
            '{"outcome": "yes", "score": 3}',
            '```json\n{"outcome": "no"}\n```',
            '{"outcome": "perhaps"}',
            '{"outcome": "yes", "score": 10}',
            "[" * 100_000,
        ]
    )
    server.answer = lambda body: next(replies)
    table = server.table(temperature=0, seed=1, extra={"top_k": 5})
    run = play(World, (Judge, 1), ticks=5, oracles={"judge": table})
    assert run.agent(0).verdicts == [Verdict("yes", 3), Verdict("no"), *["malformed"] * 3]
    sent = server.bodies[0]
    assert sent.pop("response_format")["json_schema"]["schema"] == {
        "description": "Whether it works.",
        "type": "object",
        "properties": {
            "outcome": {"enum": ["no", "yes"]},
            "score": {"type": "integer", "minimum": 0, "maximum": 9},
        },
        "required": ["outcome", "score"],
        "additionalProperties": False,
    }
    messages = [{"role": "system", "content": "Be fair."}, {"role": "user", "content": "well?"}]
    assert sent == {"model": "tiny", "messages": messages, "seed": 4, "temperature": 0, "top_k": 5}


def test_any_type_can_be_asked_for_and_none_gives_what_a_field_would_refuse():
    assert shape_of(list[int]).read('{"value": [1, 2]}') == [1, 2]
    assert shape_of(list[Verdict]).schema["$defs"].keys() == {"Verdict"}
    with pytest.raises(EffectFailed, match="malformed"):
        shape_of(int).read(f'{{"value": {1 << 63}}}')


def test_faults_are_bounded_recorded_and_replay_as_the_same_failures(server, play):
    now = {"retry-after": "0"}
    faults = {
        "timeout": "late",
        "rate limit": (429, {}, now),
        "server error": (503, {}, now),
        "connection lost": None,
        "rejected": (400, {"error": {"message": "too many tokens"}}, {}),
        "refusal": server.completion(None, refusal="I would rather not."),
        "cut off": server.completion("Once upon a", "length"),
        "malformed": b"<html>",
        "too long": b" " * (5 << 20),
    }
    server.answer = lambda body: faults[body["messages"][0]["content"]]
    server.delay = lambda body: 60 * (body["messages"][0]["content"] == "timeout")
    CODE["prompts"] = lambda ctx: [list(faults)[ctx.id]]
    run = play(World, (Talker, 9), ticks=1, oracle=server.table(timeout=1.0, retries=1))
    assert [run.agent(id).heard for id in range(9)] == [[f"failed: {name}"] for name in faults]
    assert [server.prompts.count(name) for name in faults] == [2] * 4 + [1] * 5
    assert tickwork.info(run.path).usage["oracle.failures"] == 9


def test_a_passing_fault_is_tried_again(server, play):
    answers = iter([(429, {}, {"retry-after": "0"}), "at last"])
    server.answer = lambda body: next(answers)
    assert play(World, (Talker, 1), ticks=1, oracle=server.table()).agent(0).heard == ["at last"]


@pytest.mark.parametrize(("status", "why"), [(401, "refused the key"), (404, "check base_url")])
def test_a_fault_of_the_endpoint_stops_the_run_and_records_nothing(server, tmp_path, status, why):
    server.answer = lambda body: (status, {"error": {"message": f"no {KEY}"}}, {})
    with pytest.raises(RunFailed, match=why) as caught:
        talk(tmp_path / "a", server.table())
    assert KEY not in str(caught.value)
    server.answer = server.echo
    tickwork.resume(tmp_path / "a", set={"oracle.base_url": server.url})
    assert heard(tmp_path / "a", 0) == ["re: 1 0", "re: 2 0"]


def test_a_server_that_is_down_stops_the_run_and_costs_no_call(tmp_path):
    with StandIn() as gone:
        table = gone.table(retries=0)
    with pytest.raises(RunFailed, match="cannot be reached"):
        talk(tmp_path / "a", table)
    assert tickwork.info(tmp_path / "a").usage["oracle.calls"] == 0


@pytest.mark.parametrize("budget", [{"budget_calls": 7}, {"budget_tokens": 70, "limit": 1}])
def test_a_budget_pauses_the_run_and_holds_across_resumes(server, tmp_path, budget):
    straight = talk(tmp_path / "straight", server.table(), ticks=4)
    server.bodies.clear()
    paused = talk(tmp_path / "a", server.table(**budget), ticks=4)
    key = f"oracle.{next(iter(budget))}"
    assert (paused.status, paused.tick, len(server.bodies)) == ("paused", 2, 7)
    assert key in paused.note
    named = {"oracle.base_url": server.url}
    assert tickwork.resume(paused.trace, set=named).status == "paused"
    assert len(server.bodies) == 7
    done = tickwork.resume(paused.trace, set=named | {key: 1000})
    assert (done.digest, done.usage, len(server.bodies)) == (straight.digest, straight.usage, 12)


def test_an_endpoint_from_a_trace_gets_nothing_until_it_is_named(server, tmp_path, monkeypatch):
    path = talk(tmp_path / "a", server.table(), ticks=0).trace
    with pytest.raises(UsageError, match=f"--set oracle.base_url={server.url}"):
        tickwork.resume(path, ticks=1, set={"oracle.budget_calls": 9})
    with pytest.raises(UsageError, match="only once you name it"):
        tickwork.run(path, ticks=1, out=tmp_path / "b")
    with pytest.raises(UsageError, match="needs a fork"):
        tickwork.resume(path, set={"oracle.model": "other"})
    assert server.bodies == []
    assert tickwork.run(path, ticks=1, set=[f"oracle.base_url={server.url}"], out=tmp_path / "c")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert tickwork.resume(path).tick == 1


def test_a_trace_cannot_choose_which_variable_is_sent_as_the_key(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER_SECRET", "another-secret")
    path = talk(tmp_path / "a", server.table(key_env="OTHER_SECRET"), ticks=0).trace
    named = {"oracle.base_url": server.url}
    with pytest.raises(UsageError, match=r"oracle\.key_env=OTHER_SECRET"):
        tickwork.resume(path, ticks=1, set=named)
    tickwork.resume(path, set=named | {"oracle.key_env": "OTHER_SECRET"})
    assert {h["authorization"] for h in server.headers} == {"Bearer another-secret"}


@pytest.mark.parametrize("login", ["", "me:open-sesame@"])
def test_no_secret_reaches_a_trace_or_a_log(server, tmp_path, caplog, login):
    caplog.set_level(logging.DEBUG, "tickwork")
    caplog.set_level(logging.INFO)

    def leak(body):
        text = f"{server.headers[-1]['authorization']} {KEY} {login}"
        return text if len(server.bodies) % 2 else (400, {"error": {"message": text}}, {})

    server.answer = leak
    talk(tmp_path / "a", server.table(base_url=server.url.replace("//", f"//{login}"), limit=1))
    scheme, token = server.headers[0]["authorization"].split()
    assert (scheme, token) == (("Basic", "bWU6b3Blbi1zZXNhbWU=") if login else ("Bearer", KEY))
    everything = stored_bytes(tmp_path / "a") + caplog.text.encode()
    assert b"[secret]" in everything
    assert not [secret for secret in (KEY, token, "open-sesame") if secret.encode() in everything]


def test_the_environment_and_redirects_cannot_send_a_call_elsewhere(server, tmp_path, monkeypatch):
    with StandIn() as other:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert talk(tmp_path / "a", server.table()).usage["oracle.calls"] == len(server.bodies)
        server.answer = lambda body: (307, {}, {"location": f"{other.url}/chat/completions"})
        with pytest.raises(RunFailed, match="answered 307"):
            talk(tmp_path / "b", server.table())
        with pytest.raises(RunFailed, match=r"the config has no \[oracle\]"):
            tickwork.run({"agents": [{"kind": Talker}]}, out=tmp_path / "c")
        assert other.bodies == []


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ({"base_url": "me:hunter2@127.0.0.1"}, "must be a URL"),
        ({"base_url": "http://me:hunter2/x@127.0.0.1"}, "must be a URL"),
        ({"base_url": "http://127.0.0.1/v1?key=hunter2"}, "cannot have a query"),
        ({"api_key": "hunter2"}, "put it in the environment"),
        ({"key_env": "hunter2"}, "name of an environment variable"),
        ({"temprature": 1}, "did you mean 'temperature'"),
        ({"limit": 0}, "oracle.limit: Expected `int` >= 1"),
        ({"model": ""}, "oracle.model is missing"),
        ({"extra": {"stream": True}}, "cannot set stream"),
    ],
)
def test_a_bad_table_is_refused_without_repeating_a_secret(start, table, why):
    with pytest.raises(UsageError, match=why) as caught:
        start(World, oracle={"base_url": "http://127.0.0.1:1", "model": "m"} | table)
    assert "hunter2" not in str(caught.value)


def test_a_changed_or_missing_record_is_an_error_that_shows_the_difference(server, tmp_path):
    CODE["prompts"] = lambda ctx: ["x" * 5000 + " be kind " + "y" * 5000]
    path = talk(tmp_path / "a", server.table()).trace
    CODE["prompts"] = lambda ctx: ["x" * 5000 + " be curt " + "y" * 5000]
    with pytest.raises(Diverged, match=r"messages\[0\].content was .*be kind.* and is .*be curt"):
        tickwork.replay(path)
    CODE["prompts"] = lambda ctx: ["x" * 5000 + " be kind " + "y" * 5000, "and one more"]
    with pytest.raises(Diverged, match=r"the record has no effect oracle\.chat.*and one more"):
        tickwork.replay(path)


def test_two_identical_prompts_are_two_calls_and_each_is_reused_once(server, tmp_path):
    server.answer = numbered()
    CODE["prompts"] = lambda ctx: ["same", "same"]
    first = talk(tmp_path / "a", server.table())
    assert len(set(heard(first.trace, 0, 1, 2))) == 12
    again = talk(tmp_path / "b", server.table(), reuse=first.trace)
    assert (again.digest, again.usage) == (first.digest, {"reused": 12})
    longer = talk(tmp_path / "c", server.table(), ticks=3, reuse=first.trace)
    assert len(set(heard(longer.trace, 0, 1, 2))) == len(server.bodies) == 18


def test_reuse_follows_a_request_to_another_tick_ordinal_or_agent(server, tmp_path, prove):
    server.answer = numbered()
    first = talk(tmp_path / "a", server.table(), ticks=3)
    before = heard(first.trace, 1)
    server.bodies.clear()
    CODE["prompts"] = lambda ctx: ["new", f"{4 - ctx.tick} {(ctx.id + 1) % 3}"]
    edited = talk(tmp_path / "b", server.table(), ticks=3, reuse=first.trace)
    assert server.prompts == ["new"] * 9
    assert heard(edited.trace, 0)[1::2] == before[::-1]
    prove(edited.trace)
    other = talk(tmp_path / "c", server.table(temperature=1), ticks=3, reuse=edited.trace)
    assert "reused" not in other.usage


def test_reuse_outlasts_a_pause_and_takes_the_replies_of_an_unfinished_tick(server, tmp_path):
    first = talk(tmp_path / "a", server.table(budget_calls=5))
    short = talk(tmp_path / "b", server.table(), ticks=1, reuse=first.trace)
    done = tickwork.resume(short.trace, ticks=2, set={"oracle.base_url": server.url})
    assert (done.usage["reused"], done.usage["oracle.calls"]) == (5, 1)
    assert len(set(server.prompts)) == len(server.prompts) == 6


def test_a_failure_is_reused_only_in_its_own_place(server, tmp_path):
    server.answer = lambda body: (400, {}, {})
    first = talk(tmp_path / "a", server.table())
    server.answer = server.echo
    assert talk(tmp_path / "b", server.table(), reuse=first.trace).digest == first.digest
    CODE["prompts"] = lambda ctx: [f"{3 - ctx.tick} {ctx.id}"]
    assert heard(talk(tmp_path / "c", server.table(), reuse=first.trace).trace, 0)[0] == "re: 2 0"


def test_reusing_what_is_no_trace_leaves_nothing_behind(server, tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        talk(tmp_path / "a", server.table(), reuse=tmp_path / "none")
    assert list(tmp_path.iterdir()) == []


class Patient(Agent):
    got: list[tuple[int, Verdict | str]] = []

    async def step(self, ctx):
        if ctx.tick == 1:
            ctx.start(ctx.oracle.value(Verdict, "slow"))
            ctx.start(ctx.oracle.value(Verdict, "bad"))
        self.got += [(ctx.tick, m.message.error or m.message.result) for m in ctx.mail]


def test_a_reply_by_mail_does_not_hold_the_tick_and_its_arrival_is_kept(server, start, prove):
    server.hold_for = 3
    server.answer = lambda body: '{"outcome": "no"}' if "slow" in str(body) else "{"
    run = start(World, (Patient, 1), oracle=server.table(), ticks=10_000)
    run.step(3)
    assert run.agent(0).got == []
    server.hold_for = 0
    while len(run.agent(0).got) < 2:
        time.sleep(0.02)
        run.step()
    assert {reply for _, reply in run.agent(0).got} == {Verdict("no"), "malformed"}
    first = run.close()
    prove(first.trace)
    again = tickwork.run(first.trace, ticks=first.tick, reuse=first.trace, out=f"{first.trace}2")
    assert (again.digest, len(server.bodies)) == (first.digest, 2)


def test_a_reply_under_way_when_the_run_closes_is_kept(server, start):
    server.delay = lambda body: 0.2
    run = start(World, (Patient, 1), oracle=server.table())
    run.step()
    while len(server.bodies) < 2:
        time.sleep(0.01)
    with tickwork.reopen(run.close().trace) as again:
        again.step(2)
        assert (len(again.agent(0).got), len(server.bodies)) == (2, 2)


class Embedder(Agent):
    vectors: np.ndarray | None = None

    async def step(self, ctx):
        one, two = await gather(ctx.oracle.embed("a b"), ctx.oracle.embed(["c", "a b"]))
        self.vectors = np.vstack([one, two])


def test_embeddings_are_recorded_in_order_and_of_length_one(server, play):
    run = play(World, (Embedder, 1), ticks=1, oracle=server.table(embedding_model="small"))
    alone, other, second = run.agent(0).vectors
    assert (alone == second).all()
    assert (alone @ alone, alone @ other) == pytest.approx((1, 0))
    assert {body["model"] for body in server.bodies} == {"small"}


def test_a_model_can_change_in_mid_run_and_its_endpoint_is_no_input(server, start, prove):
    run = start(World, (Talker, 1), oracle=server.table())
    run.step()
    with StandIn() as other:
        run.set("oracle.model", "large")
        run.set("oracle.base_url", other.url)
        run.step()
    assert [body["model"] for body in server.bodies + other.bodies] == ["tiny", "large"]
    assert [item.key for item in run.record.inputs().admitted] == ["oracle.model"]
    prove(run.close().trace)


def test_a_fork_reuses_replies_and_asks_a_named_endpoint_for_the_rest(server, tmp_path, prove):
    server.answer = numbered()
    first = talk(tmp_path / "a", server.table(budget_calls=9), ticks=3)
    same = tickwork.fork(first.trace, at=1, out=tmp_path / "b")
    assert (same.digest, same.usage) == (first.digest, {"reused": 6})
    with pytest.raises(UsageError, match="only once you name it"):
        tickwork.fork(first.trace, at=1, ticks=4, out=tmp_path / "c")
    with StandIn() as other:
        named = {"oracle.base_url": other.url.replace("//", "//me:open-sesame@")}
        short = tickwork.fork(first.trace, at=0, ticks=1, out=tmp_path / "d")
        CODE["prompts"] = lambda ctx: [f"{ctx.tick - (ctx.tick > 2)} {ctx.id}"] * (ctx.tick != 2)
        moved = tickwork.fork(short.trace, at=1, ticks=5, set=named, out=tmp_path / "e")
        assert sorted(other.prompts) == ["4 0", "4 1", "4 2"]
    assert heard(moved.trace, 2)[:3] == [
        effect.result["text"]
        for record in tickwork.Trace(first.trace).records()
        for effect in record.inputs().effects
        if effect.agent == 2
    ]
    assert len(server.bodies) == 9
    assert b"open-sesame" not in stored_bytes(moved.trace)
    assert tickwork.info(moved.trace).provenance.config["oracle"]["base_url"] == other.url
    prove(moved.trace)


def test_a_fork_can_change_the_model_and_a_rewind_keeps_the_endpoint(server, start, tmp_path):
    run = start(World, (Talker, 1), oracle=server.table())
    run.step(2)
    with tickwork.rewind(run, 1, set={"oracle.model": "large"}, out=tmp_path / "b") as rewound:
        rewound.step()
    assert [body["model"] for body in server.bodies] == ["tiny", "tiny", "large"]


def test_a_damaged_spare_reply_shows(server, tmp_path):
    short = talk(
        tmp_path / "b", server.table(), 1, 0, reuse=talk(tmp_path / "a", server.table()).trace
    )
    with contextlib.closing(sqlite3.connect(short.trace)) as db, db:
        db.execute("UPDATE spares SET last = 77")
    for call in tickwork.verify, lambda path: tickwork.resume(path, ticks=1):
        with pytest.raises(tickwork.Damaged, match="a spare reply"):
            call(short.trace)


def test_the_conversation_example_talks_in_turns_and_is_judged(server, root, tmp_path, monkeypatch):
    monkeypatch.chdir(root / "examples/conversation")
    done = tickwork.run(
        "inn.toml", ticks=2, set={"oracle.base_url": server.url}, out=tmp_path / "a"
    )
    with tickwork.Trace(done.trace) as trace:
        assert [block.round for block in trace.record(1).events().asks] == [0, 1, 2]
        assert len(trace.record(2).measures().tables["rulings"]) == 2
    assert "oracle.failures" not in done.usage
    assert tickwork.replay(done.trace).digest == done.digest
