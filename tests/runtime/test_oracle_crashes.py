"""Runs that are killed outright, through the command line."""

import runpy
import time
from pathlib import Path

import tickwork

StandIn = runpy.run_path(Path(__file__).parents[1] / "standin.py")["StandIn"]

MODEL = """
import asyncio, os, signal
from pathlib import Path
from tickwork import Agent, EffectFailed, Input, World, effect, handles

class Talker(Agent):
    heard: list[str] = []
    async def step(self, ctx):
        self.heard.append(await ctx.oracle.text(f"{ctx.tick} {ctx.id}"))

async def act(name):
    with Path("done.txt").open("a") as file:
        print(name, file=file)
    if os.environ.get("CRASH"):
        await asyncio.sleep(0.1 if name == "fetch" else 60)
        os.kill(os.getpid(), signal.SIGKILL)
    return name

@effect
async def pay(amount: int) -> str:
    return await act("pay")

@effect(retry=True)
async def fetch(amount: int) -> str:
    return await act("fetch")

class Raise(Input):
    amount: int

class Shop(World):
    price: int = 1
    @handles(Raise)
    def rise(self, ctx, action):
        self.price += action.amount

class Buyer(Agent):
    got: str = ""
    async def step(self, ctx):
        if ctx.tick == 3:
            try:
                self.got = await (pay, fetch)[ctx.id](ctx.view.price)
            except EffectFailed as error:
                self.got = str(error)
"""


def test_a_reply_stored_before_a_kill_is_not_bought_again(cli, folder):
    (folder / "model.py").write_text(MODEL)
    (folder / "talk.toml").write_text('[[agents]]\nkind = "model.py:Talker"\ncount = 4')
    with StandIn() as server:
        server.delay = lambda body: 600 * (body["messages"][0]["content"] == "2 3")
        named = f"oracle.base_url={server.url}"
        options = "--set", named, "--set", "oracle.model=m", "--ticks", 3
        process = cli.start("run", "talk.toml", *options, "--out", "a")
        while process.poll() is None and not (len(server.bodies) == 8 and answered("a") == 3):
            time.sleep(0.02)
        process.kill()
        process.communicate()
        server.delay = lambda body: 0
        assert tickwork.verify("a").tick == 1
        printed = cli("resume", "a", "--set", named, "--set", "oracle.budget_calls=10").stdout
        assert f"tickwork resume a --set {named}" in printed
        assert "the budget of 10 calls is spent" in printed
        assert "oracle.prompt_tokens" in printed
        done = tickwork.resume("a", set=[named])
        everyone = [f"{tick} {id}" for tick in (1, 2, 3) for id in range(4)]
        assert sorted(server.prompts) == sorted([*everyone, "2 3"])
        assert done.usage["oracle.calls"] == 13
        assert tickwork.run("a", set=[named], out="b").digest == done.digest


def answered(path):
    with tickwork.Trace(path) as trace:
        return sum(entry.answered for entry in trace.journal())


def test_an_effect_cut_off_by_a_kill_is_retried_or_uncertain_as_declared(cli, folder, prove):
    (folder / "model.py").write_text(MODEL)
    (folder / "shop.toml").write_text(
        '[world]\nkind = "model.py:Shop"\n[[agents]]\nkind = "model.py:Buyer"\ncount = 2'
    )
    cli("run", "shop.toml", "--out", "a", env={"CRASH": "1"}, status=-9)
    with tickwork.reopen("a") as run:
        # Were this admitted in time to change the price, the payment would pass for a new one.
        run.submit({"$": "Raise", "amount": 5})
        run.step(4 - run.tick)
        assert (run.agent(0).got, run.agent(1).got, run.world.price) == ("uncertain", "fetch", 6)
    assert sorted((folder / "done.txt").read_text().split()) == ["fetch", "fetch", "pay"]
    prove("a")
