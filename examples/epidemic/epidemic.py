"""An SIR epidemic on a contact network. People sleep until mail tells them that they are ill."""

import networkx

from tickwork import (
    Agent,
    Context,
    Intent,
    Ints,
    Message,
    Network,
    Phase,
    Rejected,
    SystemContext,
    World,
    field,
    handles,
    system,
)


class Expose(Intent):
    contact: int


class Recover(Intent):
    pass


class Infected(Message):
    by: int


class Person(Agent):
    contagion: float = 0.1  # for each contact and tick
    recovery: float = 0.2
    ill: bool = False

    async def step(self, ctx: Context) -> None:
        self.ill = self.ill or bool(ctx.mail)
        if self.ill:
            for contact in ctx.view.contacts.neighbours(ctx.id):
                if ctx.rng.chance(self.contagion):
                    ctx.intend(Expose(contact))
            if ctx.rng.chance(self.recovery):
                self.ill = False
                ctx.intend(Recover())
        if not self.ill:
            ctx.sleep()


class Town(World):
    degree: int = 6
    rewiring: float = 0.1
    first_cases: int = 3
    contacts: Network = field(default_factory=Network)
    caught: dict[int, int] = {}  # the tick, for everyone who was ever ill
    recovered: int = 0
    setup_only = ("degree", "rewiring", "first_cases")

    def born(self, ctx: SystemContext, ids: Ints, parents: Ints) -> None:
        seed = ctx.rng.next()  # without one, NetworkX would use the global generator
        graph = networkx.watts_strogatz_graph(len(ids), self.degree, self.rewiring, seed)
        self.contacts = Network.from_networkx(graph)
        self.contacts.place(ids, ids)
        for person in ctx.rng.sample(ids.tolist(), self.first_cases):
            self.infect(ctx, person, by=-1)

    def infect(self, ctx: SystemContext, person: int, by: int) -> None:
        self.caught[person] = ctx.tick
        ctx.send(person, Infected(by))
        ctx.row("cases", person=person, by=by)

    @handles(Expose)
    def expose(self, ctx: SystemContext, actor: int, intent: Expose) -> Rejected | None:
        if self.caught.get(intent.contact, ctx.tick) < ctx.tick:
            return Rejected("not susceptible")
        if lost := ctx.claim("infection", intent.contact):  # the record names who came first
            return lost
        return self.infect(ctx, intent.contact, by=actor)

    @handles(Recover)
    def recover(self, ctx: SystemContext, actor: int, intent: Recover) -> None:
        self.recovered += 1

    @system(Phase.DEVELOP)
    def measure(self, ctx: SystemContext) -> None:
        ctx.metric("susceptible", len(self.contacts) - len(self.caught))
        ctx.metric("ill", len(self.caught) - self.recovered)
        ctx.metric("recovered", self.recovered)
        if self.recovered == len(self.caught):
            ctx.end("nobody is ill")
