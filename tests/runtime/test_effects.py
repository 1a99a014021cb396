import asyncio
import contextlib
import time

import pytest

import tickwork
from tickwork import (
    Agent,
    Diverged,
    EffectFailed,
    Input,
    Message,
    Phase,
    Rejected,
    Reply,
    Value,
    World,
    effect,
    gather,
    handles,
    system,
)
from tickwork.runtime.outside import site

CALLS = []
SETTINGS = {}


@pytest.fixture(autouse=True)
def _clean():
    CALLS.clear()
    SETTINGS.clear()


class Quote(Value):
    price: float


@effect
async def quote(item: int) -> Quote:
    CALLS.append(item)
    await asyncio.sleep(SETTINGS.get("delay", lambda item: 0)(item))
    if item == -1:
        raise OSError("/a/secret/path")
    if item == -2:
        raise EffectFailed("sold out")
    if len(CALLS) > SETTINGS.get("budget", 1e9):
        CALLS.pop()
        raise tickwork.Pause("out of budget")
    return Quote(item * 2)


class Buyer(Agent):
    prices: list[float] = []

    async def both(self, item):
        return (await quote(item)).price + (await quote(item + 100)).price

    async def step(self, ctx):
        single, double = await gather(quote(ctx.id + SETTINGS.get("shift", 0)), self.both(ctx.id))
        self.prices += [single.price, double]


def test_the_order_of_completion_reaches_nothing_and_a_replay_calls_nothing(play):
    SETTINGS["delay"] = lambda item: item % 5 * 0.003
    first = play(World, (Buyer, 5), ticks=2)
    SETTINGS["delay"] = lambda item: (5 - item % 5) * 0.003
    assert play(World, (Buyer, 5), ticks=2).digest == first.digest
    assert first.agent(3).prices == [6.0, 212.0] * 2
    assert tickwork.replay(first.path).digest == first.digest
    assert len(CALLS) == 2 * 5 * 2 * 3


def test_a_changed_request_is_a_divergence_that_shows_both(play):
    run = play(World, (Buyer, 1))
    SETTINGS["shift"] = 7
    with pytest.raises(
        Diverged, match="tick 1, agent 0: effect quote differs from the record: item was 0 and is 7"
    ):
        tickwork.replay(run.path)


class Unlucky(Agent):
    errors: list[str] = []

    async def step(self, ctx):
        for item in (-1, -2):
            try:
                await quote(item)
            except EffectFailed as error:
                self.errors.append(str(error))


def test_a_failure_replays_and_only_deliberate_text_is_recorded(play):
    assert play(World, (Unlucky, 1), ticks=1).agent(0).errors == ["OSError", "sold out"]


def test_a_pause_keeps_the_replies_of_the_unfinished_tick(start, play):
    straight = play(World, (Buyer, 4), ticks=3).digest
    CALLS.clear()
    SETTINGS["budget"] = 17
    run = start(World, (Buyer, 4), ticks=3)
    run.step(3)
    summary = run.close()
    assert (summary.tick, summary.status, summary.note) == (1, "paused", "out of budget")
    del SETTINGS["budget"]
    assert tickwork.resume(run.path).digest == straight
    assert len(CALLS) == 36


class Patient(Agent):
    ticket: tuple[int, int] | None = None
    got: Quote | None = None

    async def step(self, ctx):
        if ctx.tick == 1:
            self.ticket = ctx.start(quote(21))
        for mail in ctx.mail:
            assert mail.message == Reply(self.ticket, Quote(42))
            self.got = mail.message.result
        ctx.sleep()


def test_a_started_effect_comes_back_as_mail_even_across_a_resume(start, prove):
    SETTINGS["delay"] = lambda item: 0.03
    first = start(World, (Patient, 1))
    first.step()
    first.close()
    with tickwork.reopen(first.path) as run:
        while run.agent(0).got is None and run.tick < 500:
            run.step()
            time.sleep(0.01)
    assert run.agent(0).got == Quote(42)
    assert CALLS == [21]
    prove(run.path)


@contextlib.asynccontextmanager
async def connection(site):
    CALLS.append("open")
    yield site.config["seed"]
    CALLS.append("close")


@effect
async def seed_of_run() -> int:
    return await site().resource(connection)


class Gift(Input):
    amount: int


class Hello(Message):
    text: str


class Bank(World):
    balance: int = 0
    rate: int = 1
    opening: int = 0
    setup_only = ("opening",)

    async def setup(self, ctx):
        self.balance = await seed_of_run()

    @system(Phase.WORLD)
    async def interest(self, ctx):
        self.balance += self.rate + await seed_of_run() + len(ctx.inputs)

    @handles(Gift)
    def gift(self, ctx, gift):
        if gift.amount < 0:
            return Rejected("no debts")
        self.balance += gift.amount
        return None


class Reader(Agent):
    heard: str = ""
    suffix: str = ""

    async def step(self, ctx):
        self.heard += "".join(mail.message.text + self.suffix for mail in ctx.mail)


def test_inputs_and_settings_are_admitted_at_a_boundary_and_replay(start, prove):
    run = start(Bank, (Reader, 1), seed=10)
    run.submit(Gift(100))
    run.submit({"$": "Gift", "amount": -5})
    run.submit(Hello("hi"), to=0)
    run.set("world.rate", 1000)
    run.set("agents.0.suffix", "!")
    run.step()
    assert (run.world.balance, run.record.events().refused) == (1121, {1: "no debts"})
    assert tickwork.info(run.path).tick == 1  # durable at once
    run.set("systems.interest", False)
    run.step()
    assert (run.world.balance, run.agent(0).heard) == (1121, "hi!")
    prove(run.close().trace)
    assert CALLS == ["open", "close"]


@pytest.mark.parametrize(
    ("key", "why"),
    [
        ("world.opening", "only affects set-up"),
        ("agents.0.count", "only affects set-up"),
        ("world.rat", "did you mean 'rate'"),
        ("agents.0.heard", "must be str"),
    ],
)
def test_a_setting_that_cannot_change_is_refused_at_once(start, key, why):
    with pytest.raises(tickwork.UsageError, match=why):
        start(Bank, (Reader, 1)).set(key, 3)


@effect
async def loop_id() -> int:
    return id(asyncio.get_running_loop())


class Looper(Agent):
    async def step(self, ctx):
        CALLS.append(await loop_id())


async def test_a_running_loop_can_make_the_plain_call_or_await_it_with_effects_on_that_loop(
    tmp_path,
):
    config, here = {"agents": [{"kind": Looper}], "ticks": 1}, id(asyncio.get_running_loop())
    assert tickwork.run(config, out=tmp_path / "a").tick == 1
    summary = await tickwork.aio.run(config, out=tmp_path / "b")
    assert CALLS[0] != here == CALLS[1]
    assert (await tickwork.aio.replay(summary.trace)).digest == summary.digest


async def test_cancelling_the_awaited_call_stops_at_a_tick_boundary(tmp_path):
    config = {"agents": [{"kind": Looper}], "ticks": 10**9}
    task = asyncio.create_task(tickwork.aio.run(config, out=tmp_path / "a"))
    while len(CALLS) < 3:
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    summary = tickwork.verify(tmp_path / "a")
    assert (summary.status, summary.tick) == ("interrupted", len(CALLS))


@effect(reuse=False)
async def sense() -> int:
    CALLS.append("sense")
    if SETTINGS.get("cancel"):
        raise asyncio.CancelledError
    return len(CALLS)


class Senser(Agent):
    async def step(self, ctx):
        await gather(sense(), quote(1))


def test_a_fork_makes_anew_only_the_calls_that_may_not_be_reused(play, tmp_path):
    run = play(World, (Senser, 1), ticks=2)
    CALLS.clear()
    tickwork.fork(run.path, at=0, out=tmp_path / "fork")
    assert CALLS == ["sense", "sense"]


def test_an_effect_that_is_cancelled_stops_the_run_and_does_not_hang_it(start):
    SETTINGS["cancel"] = True
    with pytest.raises(tickwork.RunFailed, match="cancelled"):
        start(World, (Senser, 1)).step()


class Librarian(World):
    text: bytes = b""

    def setup(self, ctx):
        self.text = ctx.read(SETTINGS["file"])


def test_reuse_reads_a_data_file_again(play, tmp_path):
    file = tmp_path / "data"
    SETTINGS["file"] = str(file)
    file.write_text("old")
    first = play(Librarian, ticks=0)
    file.write_text("new")
    with tickwork.start({"world": {"kind": Librarian}}, reuse=first.path, out=f"{file}.t") as run:
        assert run.world.text == b"new"


@contextlib.asynccontextmanager
async def pool(site):
    yield await site.resource(connection) + 1


@effect
async def read() -> int:  # its name must not be taken for ctx.read's
    return await site().resource(pool)


class Gauge(Agent):
    level: int = 0

    async def step(self, ctx):
        self.level = await read()


def test_a_resource_may_open_another_and_an_effect_may_be_called_read(play, tmp_path):
    run = play(World, (Gauge, 2), seed=4)
    assert run.agent(1).level == 5
    tickwork.run(run.provenance.config, reuse=run.path, out=tmp_path / "again")
    assert CALLS == ["open", "close"]


POSTED = []


@effect
async def post(n: int) -> int:
    POSTED.append(n)
    return 10 * n + POSTED.count(n)


class Order(Input):
    n: int


class Clerk(World):
    replies: list[int] = []

    @system(Phase.WORLD)
    async def file(self, ctx):
        first = [order.n for order in ctx.inputs] or [3, 4]
        self.replies = [await post(n) for n in [*first, 7, 7]]
        self.replies += await tickwork.gather(post(8), post(9))
        assert not ctx.inputs


@pytest.mark.parametrize("orders", [[1], [1, 2, 4]])
@pytest.mark.parametrize("forked", [False, True])
def test_a_call_is_not_made_twice_when_its_tick_runs_again_without_an_input(start, orders, forked):
    POSTED.clear()
    run = start(Clerk)
    if forked:  # then it has the replies of its parent's first tick to hand
        run.step()
        run.close()
        fork = tickwork.fork(run.path, at=0, ticks=0, out=run.path.with_name("fork"))
        run = tickwork.reopen(fork)
    for n in orders:
        run.submit(Order(n))
    with pytest.raises(tickwork.RunFailed, match="AssertionError"):
        run.step()
    run.drop_actions()
    run.close()
    with run.again() as run:
        run.step()
    # Each reply serves once. Those to identical calls may have changed places.
    assert run.world.replies in ([31, 41, 71, 72, 81, 91], [31, 41, 72, 71, 81, 91])
    assert sorted(POSTED) == sorted([*{*orders, 3, 4}, 7, 7, 8, 9])
    assert tickwork.replay(run.path).digest == tickwork.verify(run.path).digest == run.digest
