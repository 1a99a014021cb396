"""show and why."""

import math

import msgspec
import pytest

import tickwork as tw
from tickwork import Timeline, show, why
from tickwork.app import recompute, snapshotting
from tickwork.app.timeline import seeker
from tickwork.runtime import post

pytestmark = pytest.mark.usefixtures("folder")

BUSY = {"agents.0.births": 0.1, "agents.0.murders": 0.03, "agents.0.naps": 0.2}


def record(out="a.trace", ticks=60, **keys):
    return tw.run("hamlet.toml", out=out, ticks=ticks, set=keys).trace


def gossips(ticks, **fields):
    config = {
        "world": {"kind": "hamlet.py:Hamlet", "wolf_at": 3},
        "agents": [{"kind": "hamlet.py:Gossip", "count": 5, **fields}],
    }
    return tw.run(config, ticks=ticks, out="g.trace").trace


def stepped_with_snapshots(monkeypatch, ticks, every):
    monkeypatch.setattr(snapshotting, "SNAPSHOT_MIN_SECONDS", math.inf)
    with tw.start("hamlet.toml", out="a.trace", ticks=ticks) as run:
        for _ in range(ticks // every):
            run.step(every - 1)
            run._snapshot_due = 0
            run.step()
    return run.path


@pytest.mark.parametrize("cohort", [True, False])
def test_show_gives_what_the_live_run_had_in_any_order_of_asking(cohort, monkeypatch):
    delivered, deliver = {}, post.to_actors
    seen = {}
    with monkeypatch.context() as patch:
        patch.setattr(snapshotting, "SNAPSHOT_MIN_SECONDS", 0.002)
        patch.setattr(snapshotting, "SNAPSHOT_COST_RATIO", 0)
        keys = BUSY | {"agents.1.cohort": cohort}
        with tw.start("hamlet.toml", out="a.trace", set=keys) as run:
            patch.setattr(
                post, "to_actors", lambda *a: delivered.setdefault(run.tick + 1, deliver(*a))
            )
            for tick in range(1, 41):
                run.step()
                census = run.colony.census
                for id in census.ids_of(census.groups_of("Peasant")).tolist():
                    seen[tick, id] = run.agent(id).wealth, list(run.agent(id).diary)
    with Timeline("a.trace") as timeline:
        for (tick, id), state in sorted(seen.items(), key=lambda item: item[0][0] * 17 % 41):
            scene = timeline.show(tick, id)
            assert (scene.state["wealth"], scene.state["diary"]) == state
            assert [(m["sender"], m["message"], m["topic"]) for m in scene.mail] == [
                (m.sender, seeker.to_plain(m.message), m.topic)
                for m in delivered.get(tick, {}).get(id, ())
            ]
    assert any(m.topic for boxes in delivered.values() for box in boxes.values() for m in box)


def test_show_gives_a_cohort_member_its_own_row_mail_and_explanation():
    trace = record()
    with Timeline(trace) as timeline:
        scenes = [timeline.show(tick, 4) for tick in range(31)]
        deaf = timeline.show(30, 5)
    kinds = [m["message"]["$"] for scene in scenes for m in scene.mail]
    assert scenes[-1].state == {"fed": kinds.count("Prize"), "honks": kinds.count("Chat")}
    assert kinds.count("Chat") > 0 == deaf.state["honks"]
    assert scenes[-1].explanation == {"fed": [kinds.count("Prize")]}
    assert scenes[-1].description == {"house": 0}
    assert scenes[-1].intents[0]["intent"] == {"$": "Grab", "spot": (4 + 30) % 3}


def test_seeking_computes_no_more_than_the_gap_between_snapshots(monkeypatch):
    trace, steps = stepped_with_snapshots(monkeypatch, 100, 10), []
    monkeypatch.setattr(seeker, "advance", lambda *a: steps.append(recompute.advance(*a)))
    with Timeline(trace) as timeline:
        assert timeline.show(95).world["gold"] == 95
        assert len(steps) == 5
        del steps[:]
        timeline.show(96, 0), timeline.show(96, 1), timeline.show(96)
        assert len(steps) == 1
        assert timeline.show(20).metrics == {"gold": 20}
        assert len(steps) == 11


@pytest.mark.parametrize(("standing", "computed"), [(18, 4), (12, 2)])
def test_seeking_steps_past_a_near_snapshot_and_restores_a_far_one(monkeypatch, standing, computed):
    trace, steps = stepped_with_snapshots(monkeypatch, 30, 10), []
    expected = show(trace, 22, 0)
    with Timeline(trace) as timeline:
        timeline.show(standing)
        monkeypatch.setattr(seeker, "advance", lambda *a: steps.append(recompute.advance(*a)))
        assert timeline.show(22, 0) == expected
        assert len(steps) == computed


def test_why_gives_the_same_tree_when_it_may_keep_no_listeners(monkeypatch):
    trace = record(ticks=20, **BUSY)
    whole = why(trace, 20, 4)
    assert any(cause.kind == "mail" and cause.data["topic"] for cause in whole.walk())
    monkeypatch.setattr(seeker, "LISTENERS_BYTES", 0)
    assert why(trace, 20, 4) == whole


def test_an_observation_is_shown_even_at_a_snapshot_and_explain_changes_nothing():
    with Timeline(gossips(3)) as timeline:
        scene = timeline.show(3, 0)
        assert (scene.observation, scene.explanation) == ("a wolf", {"believes": "a wolf"})
        assert timeline.show(3, 0).state["hops"] == 0


def test_a_timeline_follows_a_trace_that_is_still_growing():
    with tw.start("hamlet.toml", out="a.trace") as run, Timeline("a.trace") as timeline:
        assert timeline.show(0).population == {"Peasant": 4, "Geese": 3}
        run.step(5)
        run.flush()
        assert timeline.show(5).digest == run.digest


@pytest.mark.parametrize(("chatty", "pause"), [(False, 300), (True, 7)])
def test_why_follows_a_rumour_back_to_its_witness_through_pauses_and_small_talk(chatty, pause):
    tick = 3 + 4 * (pause + 1)
    node = why(gossips(tick, chatty=chatty, pause=pause), tick, 4)
    for teller in (3, 2, 1, 0):
        (node,) = [c for c in node.causes if c.kind == "mail" and "Rumour" in c.text]
        assert (node.data["sender"], node.tick) == (teller, 3 + (teller + 1) * (pause + 1))
    assert [c.data for c in node.causes if c.kind == "explanation"] == [{"believes": "a wolf"}]


def test_why_keeps_to_its_bounds():
    trace = gossips(50, chatty=True)

    def height(node):
        return 1 + max(map(height, node.causes), default=-1)

    assert height(why(trace, 50, 4, depth=2)) == 2
    small = why(trace, 50, 4, limit=5)
    assert sum(n.kind not in ("more", "explanation") for n in small.walk()) <= 1 + 5
    assert "--limit" in str(small)
    assert min(n.tick for n in why(trace, 50, 4, depth=1, lookback=2).walk()) >= 48


@pytest.mark.parametrize("agent", [0, 4])
def test_why_names_the_rival_and_the_intent_behind_the_worlds_mail(agent):
    with Timeline(record()) as timeline:
        fates = {t: timeline.show(t, agent).intents[0] for t in range(1, 40)}
        lost = next(t for t, fate in fates.items() if not fate["applied"])
        (rival,) = timeline.why(lost, agent).causes[0].causes
        assert (rival.kind, rival.agent) == ("rival", fates[lost]["winner"])
        assert rival.data["applied"]
        assert rival.data["intent"] == fates[lost]["intent"]
        later = timeline.why(lost + 1, agent)
        assert [c.data for c in later.causes if c.kind == "outcome"] == [fates[lost]]

        won = next(t for t, fate in fates.items() if fate["applied"])
        causes = timeline.why(won + 1, agent).causes
        prize = next(c for c in causes if c.text.startswith("got Prize"))
        assert prize.causes[0].data == fates[won]


def test_why_tells_of_births_killers_asks_effects_and_inputs():
    keys = BUSY | {"agents.0.consults": 0.3}
    with tw.start("hamlet.toml", out="a.trace", set=keys) as run:
        run.step(2)
        run.submit({"$": "Gift", "gold": 9})
        run.step(40)
    with Timeline("a.trace") as timeline:
        events = {r.tick: r.events() for r in timeline.trace.records(1)}
        tick, death = next((t, e.deaths[0]) for t, e in events.items() if e.deaths)
        (died,) = [c for c in timeline.why(tick, death.ids[0]).causes if c.kind == "death"]
        assert died.causes[0].agent == death.causes[0]
        assert died.causes[0].data["intent"] == {"$": "Stab", "victim": death.ids[0]}
        assert timeline.show(tick, death.ids[0]).death["reason"] == "stabbed"
        with pytest.raises(tw.UsageError, match=f"died at tick {tick},"):
            timeline.show(42, death.ids[0])

        tick, birth = next((t, e.births[0]) for t, e in events.items() if e.births)
        (born,) = [c for c in timeline.why(tick, birth.first).causes if c.kind == "birth"]
        assert born.data["parent"] == birth.parents[0] == born.causes[0].agent

        tick, ask = next(
            (t, e.asks[0]) for t, e in events.items() if e.asks and not e.asks[0].errors
        )
        assert "ask" in [c.kind for c in timeline.why(tick, ask.askers[0]).causes]
        assert "answer" in [c.kind for c in timeline.why(tick, ask.callees[0]).causes]

        made = next(e for r in timeline.trace.records(1) for e in r.inputs().effects)
        causes = timeline.why(made.tick, made.agent).causes
        assert [c.data["result"] for c in causes if c.kind == "effect"] == [made.result]

        gift = next(c for c in timeline.why(4, 4).causes if "a gift" in c.text)
        assert gift.causes[0].data["value"] == {"$": "Gift", "gold": 9}


def test_every_agent_at_every_tick_has_an_answer_in_plain_data():
    with Timeline(
        record(ticks=12, **BUSY, **{"agents.0.consults": 0.3, "agents.0.delay": 0})
    ) as timeline:
        for tick in range(13):
            census = timeline.seeker.colony(tick).census
            for id in census.ids_of(census.groups_of(None)).tolist():
                for answer in (timeline.why(tick, id), timeline.show(tick, id)):
                    assert (
                        msgspec.json.decode(msgspec.json.encode(answer), type=type(answer))
                        == answer
                    )
                    assert str(answer).startswith(f"Agent {id} ")


@pytest.mark.parametrize(
    ("tick", "agent", "message"),
    [(61, None, "ticks 0 to 60"), (-1, 0, "tick"), (5, 7, "no agent 7"), (5, -1, "agent")],
)
def test_a_tick_or_agent_that_is_not_there_is_refused(tick, agent, message):
    with pytest.raises(tw.UsageError, match=message):
        show(record(), tick, agent)


def test_the_commands_summarise_arrays_and_escape_text_and_json_has_them_whole(cli):
    text = "\x1b[2J\n\x9b\u202e"
    with tw.start("hamlet.toml", out="a.trace", set={"world.size": 50}) as run:
        run.submit({"$": "Rumour", "text": text}, to=0)
        run.step(2)
    assert "<50 x 50 numbers from 0 to 0" in cli("show", "a.trace", "--tick", 2).stdout
    assert cli.json("show", "a.trace", "--tick", 2)["world"]["field"] == [[0.0] * 50] * 50
    for command in ("show", "why"):
        printed = cli(command, "a.trace", "--tick", 2, "--agent", 0).stdout
        assert r"\x1b[2J\n\x9b\u202e" in printed
        assert printed.replace("\n", "").isprintable()
    tree = cli.json("why", "a.trace", "--tick", 2, "--agent", 0, "--depth", 1)
    assert [c["data"]["message"]["text"] for c in tree["causes"] if "Rumour" in c["text"]] == [text]
