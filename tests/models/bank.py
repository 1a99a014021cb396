"""A world that players act on, with tellers who can be made to hang or to raise."""

import time
from pathlib import Path

from tickwork import Agent, Input, Message, Phase, Rejected, World, effect, handles, system


class Deposit(Input):
    amount: int


class Hang(Message):
    in_effect: bool


class Cheque(Message):
    amount: int


class Wire(Input):
    teller: int
    amount: int


@effect
async def audit() -> None:
    pass


class Bank(World):
    balance: int = 0
    deposits: int = 0
    fee: int = 0

    @handles(Deposit)
    def deposit(self, ctx, deposit):
        if deposit.amount < 0:
            return Rejected("no debts")
        self.balance += deposit.amount - self.fee + 0 // deposit.amount  # 0 makes it raise
        self.deposits += 1
        return None

    @handles(Wire)
    def wire(self, ctx, wire):
        ctx.send(wire.teller, Cheque(wire.amount))

    @system(Phase.DEVELOP)
    async def count(self, ctx):
        if any(deposit.amount == 13 for deposit in ctx.inputs):
            await audit()
            raise ValueError("unlucky")
        self.balance -= self.fee
        ctx.metric("balance", self.balance)
        ctx.metric("deposits", self.deposits)


def wait_for_release():
    while not Path("release").exists():
        time.sleep(0.01)


@effect
async def queue_up() -> None:
    wait_for_release()


class Teller(Agent):
    luck: int = 0
    till: int = 0

    async def step(self, ctx):
        self.luck += ctx.rng.below(2)
        for mail in ctx.mail:
            if isinstance(mail.message, Cheque):
                await self.cash(mail.message.amount)
            elif mail.message.in_effect:
                await queue_up()
            else:
                wait_for_release()

    async def cash(self, amount):
        if amount > 10:
            await audit()
        assert amount not in (0, 13), "it bounced"
        self.till += amount
