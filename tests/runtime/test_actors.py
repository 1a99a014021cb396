import asyncio
import gc
import weakref

import pytest

import tickwork
from tickwork import Agent, AskFailed, Intent, Message, Phase, RunFailed, World, handles, system


class Note(Message):
    text: str


class Number(Message):
    n: int


class Work(Intent):
    pass


class Shop(World):
    done: list[int] = []

    @handles(Work)
    def work(self, ctx, actor, intent):
        self.done.append(actor)
        return ctx.tick


class Writer(Agent):
    heard: list[tuple[int, int, str]] = []

    async def step(self, ctx):
        self.heard += [(ctx.tick, mail.sender, str(mail.message)) for mail in ctx.mail]
        if ctx.id:
            ctx.send(0, Note("first"))
            ctx.send(0, Number(2))
            ctx.send(0, Note("third"))


def test_mail_comes_next_tick_in_the_order_sent_and_no_sender_is_always_first(play):
    heard = play(World, (Writer, 4), ticks=20).agent(0).heard
    assert heard[0][0] == 2
    assert [text for _, _, text in heard] == [
        "Note(text='first')",
        "Number(n=2)",
        "Note(text='third')",
    ] * 57
    assert {sender for _, sender, _ in heard[::9]} == {1, 2, 3}


class Listener(Agent):
    heard: list[tuple[int, int]] = []

    async def step(self, ctx):
        self.heard += [(ctx.tick, mail.sender) for mail in ctx.mail if mail.topic == "news"]
        if ctx.tick == 1 and ctx.id < 3:
            ctx.subscribe("news")
        if ctx.tick == 2 and ctx.id == 2:
            ctx.unsubscribe("news")
        if ctx.id == 0:
            ctx.broadcast("news", Note("hello"))
        ctx.broadcast(f"nobody {ctx.id}", Note("hello"))


def test_a_broadcast_reaches_the_other_subscribers(play):
    run = play(World, (Listener, 4))
    assert [run.agent(id).heard for id in range(4)] == [[], [(2, 0), (3, 0)], [(2, 0)], []]


class Sleeper(Agent):
    nap: int | None = None
    woke: list[int] = []
    results: list[int] = []

    async def step(self, ctx):
        self.woke.append(ctx.tick)
        self.results += [outcome.result for outcome in ctx.outcomes]
        ctx.intend(Work())
        ctx.sleep(self.nap)


class Alarm(Agent):
    async def step(self, ctx):
        if ctx.tick == 5:
            ctx.send(0, Note("up"))
            ctx.send(1, Note("up"))


def test_a_sleeper_wakes_at_its_tick_or_for_mail_and_finds_its_outcomes_waiting(play):
    run = play(Shop, {"kind": Sleeper, "nap": 3}, (Sleeper, 1), (Alarm, 1), ticks=10)
    assert (run.agent(0).woke, run.agent(0).results) == ([1, 4, 6, 9], [1, 4, 6])
    assert (run.agent(1).woke, run.agent(1).results) == ([1, 6], [1])


class Talker(Agent):
    served: list[int] = []
    got: list[int] = []

    async def step(self, ctx):
        self.got.append(await ctx.ask((ctx.id + 1) % 3, Number(ctx.rng.below(100))))
        self.got += await tickwork.gather(ctx.ask(0, Number(0)), ctx.ask(3, Number(0)))

    async def answer(self, ctx, asker, question):
        self.served.append(asker)
        return question.n + ctx.rng.below(100)


class Clerk(Agent):
    tickets: int = 0

    async def step(self, ctx):
        ctx.sleep()

    async def answer(self, ctx, asker, question):
        self.tickets += 1
        ctx.intend(Work())
        return self.tickets


def test_mutual_asks_finish_in_one_tick_and_a_sleeper_answers(play):
    run = play(Shop, (Talker, 3), (Clerk, 1), ticks=2)
    assert sorted(run.agent(id).got[5] for id in range(3)) == [4, 5, 6]
    assert (run.agent(3).tickets, run.world.done) == (6, [3] * 6)
    assert len(run.agent(0).served) == 8


class Caller(Agent):
    failures: list[str] = []

    async def step(self, ctx):
        for callee in (1, 99):
            try:
                await ctx.ask(callee, Number(1))
            except AskFailed as error:
                self.failures.append(str(error))


def test_an_ask_that_cannot_be_answered_raises_in_the_asker(play):
    assert play(World, (Caller, 1), (Alarm, 1), ticks=1).agent(0).failures == [
        "agent 1 does not answer asks",
        "agent 99 is gone, or is not an actor",
    ]


class Endless(Agent):
    async def step(self, ctx):
        while True:
            await ctx.ask(0, Number(1))

    async def answer(self, ctx, asker, question):
        return None


class AsksBack(Endless):
    async def answer(self, ctx, asker, question):
        await ctx.ask(asker, question)


class Naps(Agent):
    on_failure = "restart"

    async def step(self, ctx):
        await asyncio.sleep(ctx.id)


@pytest.mark.parametrize(
    ("kind", "count", "message"),
    [
        (Endless, 1, "still asking after 64 rounds"),
        (AsksBack, 1, "may not ask"),
        (Naps, 1, "@effect"),
        (Naps, 2, "@effect"),
    ],
)
def test_waiting_that_could_not_end_or_replay_stops_the_run(start, kind, count, message):
    run = start(World, (kind, count))
    run.colony.backwards = True
    with pytest.raises(RunFailed, match=f"tick 1, agent .*{message}"):
        run.step()


class Amoeba(Agent):
    genes: list[int] = []
    children: list[int] = []
    parent: int | None = None

    def setup(self, ctx):
        self.parent = ctx.parent
        self.genes.append(ctx.rng.below(10**9))

    async def step(self, ctx):
        self.children += ctx.children
        if ctx.tick == 1:
            ctx.spawn(Amoeba(genes=self.genes))
            ctx.spawn(Amoeba())
            ctx.sleep(2)
        if ctx.tick == 2 and ctx.id == 2:
            ctx.intend(Work())
            ctx.stop()


def test_children_get_new_ids_and_their_own_state_and_a_last_intent_counts(play):
    run = play(Shop, (Amoeba, 2))
    assert [run.agent(id).children for id in (0, 1)] == [[2, 3], [4, 5]]
    assert run.agent(4).parent == 1
    assert run.agent(4).genes[:1] == run.agent(1).genes
    assert run.world.done == [2]
    assert (4 in run.agents(), 2 in run.agents()) == (True, False)
    with pytest.raises(LookupError, match="agent 2 is not in the colony"):
        run.agent(2)


class Fragile(Agent):
    on_failure = "restart"
    max_restarts = 2
    luck: int = 0
    steps: list[int] = []

    def setup(self, ctx):
        self.luck = ctx.rng.below(1000)

    async def step(self, ctx):
        self.steps.append(ctx.tick)
        ctx.intend(Work())
        ctx.send(1, Number(ctx.tick))
        if ctx.tick % 2 == 0:
            self.luck = "half changed"
            ctx.spawn(Fragile())
            raise ValueError(id(self))


class Brittle(Fragile):
    on_failure = "retire"


def test_restart_is_bounded_and_drops_the_state_and_the_outputs_of_the_step(start, prove):
    run = start(Shop, (Fragile, 1), (Sleeper, 1))
    luck = run.agent(0).luck
    run.step(3)
    assert (run.agent(0).luck, run.agent(0).steps) == (luck, [3])
    run.step(5)
    assert run.world.done.count(0) == 3
    assert run.agent(1).woke == [1, 2, 4, 6]
    assert len(run.colony.census) == 1
    prove(run.close().trace)


def test_retire_removes_the_agent_at_once(play):
    run = play(Shop, (Brittle, 1), (Alarm, 1), ticks=2)
    assert run.world.done == [0]
    assert [(f.agent, f.outcome) for f in run.record.events().failures] == [(0, "retired")]


class Doomed(Fragile):
    on_failure = "stop"


def test_by_default_a_failure_abandons_the_tick_and_leaves_a_note(start):
    run = start(Shop, (Doomed, 1), (Alarm, 1))
    with pytest.raises(
        RunFailed, match=r"tick 2, agent 0 \(Doomed\): ValueError.*test_actors.py, line"
    ) as caught:
        run.step(5)
    assert isinstance(caught.value.__cause__, ValueError)
    summary = run.close()
    assert (summary.tick, summary.status) == (1, "failed")
    assert "ValueError" in tickwork.verify(run.path).note


class Reaper(Shop):
    @system(Phase.WORLD)
    def early(self, ctx):
        if ctx.tick == 2:
            ctx.remove(3)

    @handles(Work)
    def work(self, ctx, actor, intent):
        self.done.append(actor)
        if ctx.tick == 3 and len(self.done) == 20:
            ctx.remove([id for id in (1, 5, 8) if id != actor][:2])


class Counter(Agent):
    steps: int = 0

    async def step(self, ctx):
        self.steps += 1
        ctx.intend(Work())


def test_removal_in_mid_tick_makes_no_survivor_miss_or_repeat_a_step(play):
    run = play(Reaper, (Counter, 10), ticks=5)
    survivors = list(run.colony.census.actors.slots)
    assert len(survivors) == 7
    assert all(run.agent(id).steps == run.world.done.count(id) == 5 for id in survivors)
    assert sorted(run.world.done.count(id) for id in range(10))[:3] == [1, 2, 2]


def test_two_colonies_interleaved_each_match_their_solo_run(start):
    models = [(Shop, (Talker, 3), (Clerk, 1)), (Reaper, (Counter, 50))]
    alone = [start(*model) for model in models]
    for run in alone:
        run.step(6)
    mixed = [start(*model) for model in models]
    for _ in range(6):
        for run in mixed:
            run.step()
    assert [run.digest for run in mixed] == [run.digest for run in alone]


def test_a_dropped_colony_is_freed(tmp_path):
    config = {"world": {"kind": Shop}, "agents": [{"kind": Talker, "count": 3}, {"kind": Clerk}]}
    with tickwork.start(config, out=tmp_path / "a.trace") as run:
        run.step(3)
    parts = [weakref.ref(part) for part in (run, run.colony, run.colony.census.actors)]
    del run
    gc.collect()
    assert [part() for part in parts] == [None] * 3


class Quitter(Agent):
    async def step(self, ctx):
        ctx.intend(Work())
        ctx.stop()


class Morgue(Shop):
    dead: list[int] = []

    @system(Phase.DECIDE)
    def cull(self, ctx):
        ctx.remove(0)

    @handles(Work)
    def work(self, ctx, actor, intent):
        self.done.append(actor)
        ctx.remove(actor)

    def died(self, ctx, ids):
        self.dead += ids.tolist()


def test_an_agent_dies_once_and_acts_no_more_once_removed(play):
    world = play(Morgue, (Quitter, 2), ticks=1).world
    assert (world.dead, world.done) == ([0, 1], [1])
