"""The same senses and actions as numbered channels, for a mind that is told nothing of them."""

from collections.abc import Sequence

from ...runtime.channels import Endowment, Legend, Ports
from .actions import Action, Attack, Craft, Dig, Eat, GoTo, Jump, Place, Say, Turn, Wait, Walk
from .senses import Block, Entity, Senses

CHANNELS = (
    *("health", "food", "provisions", "hurt", "present", "busy", "blocks held"),
    *("blocked", "food ahead", "block in view", "food near", "food side"),
    *("kin near", "kin side", "stranger near", "stranger side", "hostile near", "hostile side"),
    *("light", "time", "chat"),
)
ACTIONS = (
    *("wait", "forward", "left", "right", "jump", "go to food"),
    *("dig", "place", "attack", "eat", "craft", "say"),
)
PORTS = Ports(len(CHANNELS), len(ACTIONS))
SAY = ACTIONS.index("say")

FULL = 20
PLENTY = 4  # of food or of blocks in the inventory
BLOCK_RANGE, ENTITY_RANGE = 12, 32
DAY = 24_000
FOOD_BLOCKS = frozenset({"sweet_berry_bush", "melon", "carrots", "potatoes", "beetroots"})
DEADLINE = 5.0

#: A mind acts every tick, so it would never finish one of these if the next could interrupt it.
COMMITTING = (GoTo, Dig, Place, Eat, Craft)

_FIXED: dict[str, Action] = {
    "wait": Wait(),
    "forward": Walk(deadline=DEADLINE),
    "left": Turn(-45.0),
    "right": Turn(45.0),
    "jump": Jump(forward=True, deadline=DEADLINE),
    "dig": Dig(deadline=DEADLINE),
    "place": Place(deadline=DEADLINE),
    "attack": Attack(deadline=DEADLINE),
    "eat": Eat(deadline=DEADLINE),
}


def endowment(with_legend: bool) -> Endowment:
    """Every body would be whole and fed, with something to eat in its pocket."""
    count = len(CHANNELS)
    legend = Legend(CHANNELS, ACTIONS, (1.0,) * count, (False,) * count) if with_legend else None
    return Endowment((0, 1, 2), (1.0, 1.0, 1.0), (1.0, 1.0, 0.5), legend=legend)


def channels(senses: Senses, busy: bool) -> list[float]:
    """In the order of CHANNELS, and in [0, 1] once clipped."""
    ahead = senses.ahead
    provisions = blocks = 0
    for item in senses.inventory:
        provisions += item.count * (item.nourishment > 0)
        blocks += item.count * item.placeable
    return [
        senses.health / FULL,
        senses.food / FULL,
        provisions / PLENTY,
        senses.hurt / 4,
        senses.status == "alive",
        busy,
        blocks / PLENTY,
        ahead is not None and ahead.solid and ahead.distance < 1.25,
        ahead is not None and ahead.name in FOOD_BLOCKS,
        senses.in_view is not None,
        *_whereabouts(_food(senses), BLOCK_RANGE),
        *_whereabouts(senses.kin, ENTITY_RANGE),
        *_whereabouts(senses.strangers, ENTITY_RANGE),
        *_whereabouts(senses.hostiles, ENTITY_RANGE),
        senses.light / 15,
        senses.time / DAY,
        len(senses.chat) > 0,
    ]


def action(number: int, senses: Senses) -> Action | str:
    """What a number means for this body just now, or else why it means nothing."""
    if not 0 <= number < len(ACTIONS):
        return "no such action"
    match ACTIONS[number]:
        case "go to food":
            food = _food(senses)
            return GoTo(food[0].at, 0.0, deadline=DEADLINE) if food else "no food in sight"
        case "craft":
            planks = planks_from(senses)
            return Craft(planks, deadline=DEADLINE) if planks else "nothing to craft"
        case "say":
            hungry = senses.food < FULL / 2
            return Say("Food here" if _food(senses) else "I am hungry" if hungry else "Hello")
        case name:
            return _FIXED[name]


def planks_from(senses: Senses) -> str | None:
    """The planks that it could make of a log that it carries."""
    for item in senses.inventory:
        if item.name.endswith("_log"):
            return item.name.removeprefix("stripped_").removesuffix("log") + "planks"
    return None


def _food(senses: Senses) -> list[Block]:
    return [block for block in senses.blocks if block.name in FOOD_BLOCKS]


def _whereabouts(things: Sequence[Block | Entity], reach: int) -> tuple[float, float]:
    """How near the nearest is, and its side: 0 is behind on the left, and 0.5 straight ahead."""
    if not things:
        return 0.0, 0.5
    return 1.0 - things[0].distance / reach, 0.5 + things[0].bearing / 360
