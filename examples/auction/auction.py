"""A continuous double auction. As in Gode and Sunder, traders quote at random, never at a loss."""

from tickwork import (
    Agent,
    Context,
    Intent,
    Message,
    Phase,
    Rejected,
    Setup,
    SystemContext,
    World,
    handles,
    system,
)

TOP_PRICE = 200


class Order(Intent):
    side: int  # 1 to buy a unit, -1 to sell one
    price: int


class Fill(Message):
    price: int
    counterparty: int


class Trader(Agent):
    side: int = 1
    units: int = 3  # still to trade
    worth: int = 0  # of a unit: a buyer's value or a seller's cost
    cash: int = 0
    profit: int = 0

    def setup(self, ctx: Setup) -> None:
        self.worth = ctx.rng.between(1, TOP_PRICE)

    async def step(self, ctx: Context) -> None:
        for mail in ctx.mail:
            self.units -= 1
            self.cash -= self.side * mail.message.price
            self.profit += self.side * (self.worth - mail.message.price)
        if self.units:
            low, high = (1, self.worth) if self.side == 1 else (self.worth, TOP_PRICE)
            ctx.intend(Order(self.side, ctx.rng.between(low, high)))
        else:
            ctx.sleep()


class Exchange(World):
    """The book holds the best quote on each side, as (trader, price), and clears every tick."""

    book: dict[int, tuple[int, int]] = {}
    trades: int = 0

    @handles(Order)
    def order(self, ctx: SystemContext, actor: int, order: Order) -> Rejected | None:
        side, own, other = order.side, self.book.get(order.side), self.book.get(-order.side)
        if other and side * (order.price - other[1]) >= 0:
            counterparty, price = self.book.pop(-side)
            ctx.send(actor, Fill(price, counterparty))
            ctx.send(counterparty, Fill(price, actor))
            buyer, seller = (actor, counterparty)[::side]
            ctx.row("trades", buyer=buyer, seller=seller, price=price)
            ctx.metric("price", price)
            self.trades += 1
        elif own and side * (order.price - own[1]) <= 0:
            return Rejected("a better quote stands", winner=own[0])
        else:
            self.book[side] = actor, order.price
        return None

    @system(Phase.DEVELOP)
    def close(self, ctx: SystemContext) -> None:
        self.book.clear()
        ctx.metric("trades", self.trades)
