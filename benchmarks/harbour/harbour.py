"""A coast of ports, with a little of all that the engine offers. A port is as busy at any size."""

import numpy as np

import tickwork as tw

GOODS = ("salt", "herring", "timber", "wool", "tar", "rye")
SKIPPERS_A_PORT = 20
BERTHS = 6
HOLD = 8
CONTACTS = 5


class Moor(tw.Intent):
    port: int
    berth: int


class Sell(tw.Intent):
    port: int
    goods: str
    price: float


class Haul(tw.Intent):
    port: int


class Quote(tw.Message):
    goods: str


class Tip(tw.Message):
    text: str
    port: int
    route: tuple[int, ...] = ()


class Gale(tw.Message):
    force: int


class Wage(tw.Message):
    coins: int


class Skipper(tw.Agent):
    name: str = ""
    port: int = 0
    purse: float = 20.0
    hold: list[str] = []
    contacts: list[int] = []
    prices: dict[str, float] = {}
    logbook: tw.Log[str] = tw.field(default_factory=tw.Log)
    retires_at: int = 0

    def setup(self, ctx: tw.Setup) -> None:
        self.name = f"{ctx.rng.choice(('Ane', 'Bo', 'Eli', 'Ivo'))} of hull {ctx.id}"
        self.port = ctx.rng.below(ctx.view.ports)
        self.retires_at = ctx.tick + ctx.rng.between(10, 300)

    async def step(self, ctx: tw.Context) -> None:
        rng = ctx.rng
        if ctx.tick >= self.retires_at:
            ctx.spawn(Skipper(purse=self.purse / 2, contacts=list(self.contacts)))
            ctx.stop()
            return
        ctx.subscribe(f"port {self.port}")
        bound_for = self.read_mail(ctx)
        moored = False
        for outcome in ctx.outcomes:
            if isinstance(outcome.intent, Moor):
                moored = outcome.applied
                if outcome.winner is not None:
                    self.meet(outcome.winner)
            elif outcome.applied:
                self.purse += outcome.result
        if bound_for is not None or rng.chance(0.05):
            self.sail(ctx, rng.below(ctx.view.ports) if bound_for is None else bound_for)
        elif moored and self.hold:
            await self.trade(ctx, self.hold.pop())
        else:
            ctx.intend(Moor(self.port, rng.below(BERTHS)))

    async def answer(self, ctx: tw.Context, asker: int, question: Quote) -> float:
        self.meet(asker)
        return self.prices.get(question.goods, 5.0)

    def read_mail(self, ctx: tw.Context) -> int | None:
        """The port of a tip that is worth following."""
        port = None
        for mail in ctx.mail:
            if isinstance(tip := mail.message, Tip):
                self.meet(mail.sender)
                if self.contacts and len(tip.route) < 3 and ctx.rng.chance(0.2):
                    onward = Tip(tip.text, tip.port, (*tip.route, ctx.id))
                    ctx.send(ctx.rng.choice(self.contacts), onward)
                if tip.port != self.port and ctx.rng.chance(0.1):
                    port = tip.port
            elif self.hold and tip.force > 8:
                self.logbook.append(f"lost {self.hold.pop()} in a gale")
        return port

    async def trade(self, ctx: tw.Context, goods: str) -> None:
        price = self.prices.get(goods, 5.0)
        if self.contacts:
            other = ctx.rng.choice(self.contacts)
            try:
                price = await ctx.ask(other, Quote(goods))
            except tw.AskFailed:
                self.contacts = [id for id in self.contacts if id != other]
        self.prices[goods] = price = 0.9 * price + ctx.rng.random()
        ctx.intend(Sell(self.port, goods, price))
        if ctx.rng.chance(0.1):
            ctx.broadcast(f"port {self.port}", Tip(f"{self.name} sold {goods}", self.port))

    def sail(self, ctx: tw.Context, port: int) -> None:
        ctx.unsubscribe(f"port {self.port}")
        self.logbook.append(f"left port {self.port} for port {port}")
        self.port = port
        self.hold = [ctx.rng.choice(GOODS) for _ in range(HOLD)]
        ctx.sleep(ctx.rng.between(2, 10))

    def meet(self, other: int) -> None:
        if other not in self.contacts:
            self.contacts = [*self.contacts[1 - CONTACTS :], other]


class Dockers(tw.Cohort):
    port: tw.Ints = tw.column(0)
    coins: tw.Ints = tw.column(0)
    fatigue: tw.Floats = tw.column(0.0)

    def setup(self, ctx: tw.CohortSetup) -> None:
        self.port[:] = ctx.rng.below(ctx.view.ports)

    def step(self, ctx: tw.CohortContext) -> None:
        wages = ctx.mail(Wage)
        np.add.at(self.coins, wages.rows, wages.messages.coins)
        self.fatigue *= 0.9
        self.fatigue[wages.rows] += 1
        ctx.intend(Haul, where=(self.fatigue < 1) & ctx.rng.chance(0.3), port=self.port)
        leaving = ctx.rng.chance(0.002)
        ctx.spawn(leaving)
        ctx.stop(leaving)


class Coast(tw.World):
    ports: int = 0
    duty: float = 0.1
    crates: list[int] = []
    takings: dict[str, float] = {}
    moored: dict[int, int] = {}  # the latest skipper at each berth

    def setup(self, ctx: tw.SystemContext) -> None:
        self.ports = max(2, len(ctx.agents(Skipper)) // SKIPPERS_A_PORT)
        self.crates = [0] * self.ports

    @tw.system(tw.Phase.WORLD)
    def weather(self, ctx: tw.SystemContext) -> None:
        for port in range(ctx.tick % 25, self.ports, 25):
            ctx.broadcast(f"port {port}", Gale(ctx.rng.between(5, 10)))

    @tw.handles(Moor)
    def moor(self, ctx: tw.SystemContext, actor: int, moor: Moor) -> tw.Rejected | None:
        berth = moor.port * BERTHS + moor.berth
        if lost := ctx.claim("berth", berth):
            return lost
        self.moored[berth] = actor
        return None

    @tw.handles(Sell)
    def sell(self, ctx: tw.SystemContext, actor: int, sale: Sell) -> tw.Rejected | float:
        if self.crates[sale.port] > 30:
            return tw.Rejected("the quay is full")
        self.crates[sale.port] += 1
        self.takings[sale.goods] = self.takings.get(sale.goods, 0.0) + self.duty * sale.price
        ctx.row("sales", skipper=actor, port=sale.port, goods=sale.goods, price=sale.price)
        return (1 - self.duty) * sale.price

    @tw.handles(Haul)
    def haul(self, ctx: tw.SystemContext, actor: int, haul: Haul) -> tw.Rejected | None:
        if not self.crates[haul.port]:
            return tw.Rejected("nothing to haul")
        self.crates[haul.port] -= 1
        ctx.send(actor, Wage(1 + ctx.rng.below(3)))
        return None

    @tw.system(tw.Phase.DEVELOP)
    def count(self, ctx: tw.SystemContext) -> None:
        ctx.metric("crates", sum(self.crates))
        ctx.metric("salt_duty", self.takings.get("salt", 0.0))

    def sketch(self, tick: int) -> tw.Sketch:
        port, berth = np.divmod(np.array(list(self.moored), np.int64), BERTHS)
        boats = tw.Markers(list(self.moored.values()), port + 0.5, berth + 0.5)
        return tw.Sketch(self.ports, BERTHS, boats, [tw.Layer("crates", [self.crates], high=30)])
