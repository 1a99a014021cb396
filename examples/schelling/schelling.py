"""Schelling's segregation: a household moves away if too few of its neighbours are like it."""

from tickwork import (
    Agent,
    Batch,
    Context,
    Grid,
    Intent,
    Ints,
    Ledger,
    Phase,
    SystemContext,
    World,
    field,
    handles,
    system,
)


class Move(Intent):
    """To any empty home. The town picks it, so a home that is left can be taken at once."""


class Household(Agent):
    homophily: float = 0.4
    radius: int = 1

    async def step(self, ctx: Context) -> None:
        group = ctx.view.group
        groups = group.get(ctx.view.homes.neighbours(ctx.id, self.radius))
        if groups.count(group.get(ctx.id)) / (len(groups) or 1) < self.homophily:
            ctx.intend(Move())


class Town(World):
    homes: Grid
    minority: float = 0.5
    group: Ledger = field(default_factory=lambda: Ledger("int"))
    setup_only = ("minority",)

    def born(self, ctx: SystemContext, ids: Ints, parents: Ints) -> None:
        self.homes.scatter(ids, ctx.streams(ids, "home"))
        self.group.put(ids, ctx.streams(ids, "group").chance(self.minority))

    @system(Phase.WORLD)
    def measure(self, ctx: SystemContext) -> None:
        ctx.metric("happy", len(self.homes))  # it stands if nobody asks to move

    @handles(Move, batch=True)
    def move(self, ctx: SystemContext, batch: Batch[Move]) -> None:
        batch.reject(~self.homes.scatter(batch.actors, batch.rng), "no home is empty")
        ctx.metric("happy", len(self.homes) - len(batch))
