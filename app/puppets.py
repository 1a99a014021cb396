"""Steering Minecraft bodies from outside a run, and a trial of every action on a server."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ..runtime.context import Context
from ..runtime.values import Message
from ..world import minecraft as mc
from ..world.minecraft import Action, Block, Player, Result, Senses
from ..world.minecraft.numbered import FOOD_BLOCKS, FULL, planks_from
from .live import Run

SOIL = frozenset({"dirt", "grass_block", "sand", "podzol", "coarse_dirt"})
SEARCHES = 4  # walks in search of a tree or a bush
SPOTS = 6  # where an action that needs room is tried, before the server gets the blame


class Command(Message, frozen=True):
    action: Action


class Puppet(Player):
    """Does what its mail says."""

    #: Its actions that were rejected in the last tick.
    rejected: tuple[Result, ...] = ()

    async def step(self, ctx: Context) -> None:
        self.rejected = tuple(
            Result(o.intent, False, o.reason) for o in ctx.outcomes if not o.applied
        )
        for mail in ctx.mail:
            ctx.intend(mail.message.action)


class Remote:
    """One puppet of a run that is stepped by hand."""

    def __init__(self, run: Run, id: int) -> None:
        self.run, self.id = run, id

    @property
    def senses(self) -> Senses:
        senses: Senses = self.run.world.senses(self.id)
        return senses

    def begin(self, action: Action) -> None:
        self.run.submit(Command(action), to=self.id)

    def finish(self, action: Action) -> Result:
        """Step the run until the action has ended, which its deadline makes sure of."""
        while True:
            self.run.step()
            for result in (*self.senses.results, *self.run.agent(self.id).rejected):
                if result.action == action:
                    return result

    def do(self, action: Action) -> Result:
        self.begin(action)
        return self.finish(action)

    def until(self, holds: Callable[[Senses], object], ticks: int) -> bool:
        for _ in range(ticks):
            if holds(self.senses):
                return True
            self.run.step()
        return bool(holds(self.senses))


class Verdict(NamedTuple):
    action: str
    outcome: Literal["worked", "failed", "not tried"]
    detail: str = ""


def trial(run: Run, patience_ticks: int) -> Iterator[Verdict]:
    """The first of two puppets tries every action, and the second is its target."""
    body, partner = Remote(run, 0), Remote(run, 1)
    run.step()
    body.until(lambda senses: senses.status == "alive", patience_ticks)

    def attempt(action: Action | str, name: str = "") -> Verdict:
        """In place of an action, the reason why it cannot be tried."""
        if isinstance(action, str):
            return Verdict(name, "not tried", action)
        result = body.do(action)
        return Verdict(name, "worked" if result.done else "failed", result.reason or "")

    def with_room(action: Action | str, name: str) -> Verdict:
        """A trunk ahead, leaves overhead or the partner in the way is no fault of the server's."""
        for spot in range(1, SPOTS):
            if (verdict := attempt(action, name)).outcome != "failed":
                return verdict
            body.do(mc.Turn(90.0))
            body.do(mc.Walk(spot))
        return attempt(action, name)

    yield attempt(mc.Wait(0.2), "wait")
    yield attempt(mc.Turn(90.0), "turn")
    yield with_room(mc.Walk(), "walk")
    yield with_room(mc.Jump(), "jump")
    yield attempt(mc.Say("Trying every action."), "say")
    yield attempt(mc.GoTo(mc.cell_of(partner.senses.position), within=2.0), "go to")
    kin = body.senses.kin
    yield attempt(mc.Attack(kin[0].entity) if kin else "its partner is out of sight", "attack")

    block = _seek(body, lambda name: name.endswith("_log")) or _seek(body, SOIL.__contains__)
    yield attempt(mc.Dig(block.at) if block else "no tree or soil within reach", "dig")
    _pick_up(body)
    if not any(item.nourishment for item in body.senses.inventory) and (
        bush := _seek(body, FOOD_BLOCKS.__contains__)
    ):
        body.do(mc.Dig(bush.at))
        _pick_up(body)

    name = body.senses.name
    body.until(lambda senses: planks_from(senses) and _could_eat(senses), patience_ticks)
    planks = planks_from(body.senses)
    yield attempt(mc.Craft(planks) if planks else f"it needs a log: /give {name} oak_log", "craft")
    blocks = any(item.placeable for item in body.senses.inventory)
    yield with_room(mc.Place() if blocks else f"it needs a block: /give {name} dirt", "place")
    hint = f"it needs food and hunger: /give {name} bread, /effect give {name} hunger 5 50"
    yield attempt(mc.Eat() if _could_eat(body.senses) else hint, "eat")


def _could_eat(senses: Senses) -> bool:
    return senses.food < FULL and any(item.nourishment for item in senses.inventory)


def _seek(body: Remote, wanted: Callable[[str], bool]) -> Block | None:
    """Go to the nearest block of a wanted kind, looking around for one if need be."""
    for search in range(SEARCHES + 1):
        if block := next((block for block in body.senses.blocks if wanted(block.name)), None):
            return block if body.do(mc.GoTo(block.at, within=2.0)).done else None
        body.do(mc.Turn(90.0))
        body.do(mc.Walk(6.0 + 4 * search, sprint=True))
    return None


def _pick_up(body: Remote) -> None:
    body.do(mc.Wait(0.5))
    for drop in [other for other in body.senses.others if other.name == "item"][:1]:
        body.do(mc.GoTo(mc.cell_of(drop.position), deadline=5.0))
        body.do(mc.Wait(1.0))
