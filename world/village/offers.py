"""What a villager is told of its situation, and what it may do there."""

from typing import TYPE_CHECKING, Any

from ...runtime.options import Option, Situation
from ...runtime.values import Intent
from .deeds import Draw, Eat, Forge, Gather, Rest, Share, Steal, Stroll, Talk
from .land import FIELD, FOREST, RIVER, SOURCES, SQUARE, Person, Sky

if TYPE_CHECKING:
    from .village import Village

RATION_BELOW = 2  # the store feeds only those with less food than this

_WORK = {FIELD: "farm", RIVER: "fish", FOREST: "chop"}
_FEELINGS = {"hunger": "hungry", "fatigue": "tired", "cold": "cold", "loneliness": "lonely"}


def _option(name: str, words: str, intent: Intent, relief: dict[str, float], **more: Any) -> Option:
    return Option(name, words, intent, tuple(relief.items()), **more)


_EAT = _option("eat", "eat some of your food", Eat(), {"hunger": 1.6})
_FORGE = _option("forge", "make a tool from your wood, for pay", Forge(), {"duty": 1.5, "dark": -1})
_RATION = _option("ration", "draw food from the common store", Draw("food"), {"food": 0.7})
_FIREWOOD = _option("firewood", "draw wood from the common store", Draw("wood"), {"wood": 0.7})
_TOOL = _option("tool", "take a tool from the common store", Draw("tools"), {"duty": 1.6})
_STROLL = _option("stroll", "go to the square for company", Stroll(), {"loneliness": 0.4})


def situation(village: "Village", sky: Sky, me: Person, neighbour: int | None) -> Situation:
    food, wood = me.goods["food"], me.goods["wood"]
    foresight = 1.0 if sky.season == "spring" else 2.0
    needs = {
        "hunger": me.hunger * me.hunger,
        "fatigue": me.fatigue * me.fatigue,
        "cold": me.cold,
        "loneliness": me.loneliness,
        "food": foresight / (2 + food) + (me.hunger if not food else 0.0),
        "wood": 0.6 * foresight / (3 + wood) + (me.cold if not wood else 0.0),
        "duty": 0.2,
        "dark": 0.5 if sky.light < 0 else 0.0,
        "conscience": 0.45,
    }
    options = [*_own_options(village, me)]
    company = ""
    if neighbour is None:
        options += [_STROLL] * (me.place != SQUARE)
    else:
        other = village.people[neighbour]
        company = f" {other.name} is beside you{', and looks hungry' * (other.hunger > 0.7)}."
        options += _social_options(me, neighbour, other)
    feelings = [word for need, word in _FEELINGS.items() if getattr(me, need) > 0.5]
    description = (
        f"It is {'night' if sky.light < 0 else 'day'} in {sky.season}. "
        f"You are {'at home' if me.place == me.home else f'at the {me.place}'}, "
        f"and feel {' and '.join(feelings) or 'well'}. "
        f"You have {food} food, {wood} wood and {'a' if me.goods['tools'] else 'no'} tool.{company}"
    )
    role = f"a {me.job} in a small village"
    return Situation(me.name, role, description, tuple(needs.items()), tuple(options), neighbour)


def _own_options(village: "Village", me: Person) -> list[Option]:
    goods, store = me.goods, village.store
    warmth = {"fatigue": 1.0, "dark": 0.5, "cold": 1.0 if goods["wood"] else 0.2}
    options = [_option("rest", "go home to sleep and get warm", Rest(), warmth)]
    for place, source in SOURCES.items():
        if village.places[place].stock >= 1:
            trade = me.job == source.job
            relief = {source.good: 0.9 if trade else 0.6, "duty": float(trade), "dark": -1.0}
            words = f"work at the {place} for {source.good}"
            options.append(_option(_WORK[place], words, Gather(place), relief))
    allowed = (
        (_EAT, goods["food"]),
        (_FORGE, me.job == "smith" and goods["wood"] and not store["tools"]),
        (_RATION, store["food"] and goods["food"] < RATION_BELOW),
        (_FIREWOOD, store["wood"] and not goods["wood"]),
        (_TOOL, store["tools"] and not goods["tools"]),
    )
    return options + [option for option, legal in allowed if legal]


def _social_options(me: Person, id: int, other: Person) -> list[Option]:
    name, food = other.name, me.goods["food"]
    options = [_option("talk", f"tell {name} your news", Talk(id), {"loneliness": 0.7}, tells=True)]
    if food and not other.goods["food"]:
        relief = {"conscience": 2.0 * other.hunger, "food": -0.7}
        options.append(_option("share", f"give {name} some food", Share(id), relief, favours=name))
    if other.goods["food"]:
        relief = {"food": 1.0, "conscience": -1.1}
        options.append(_option("steal", f"steal food from {name}", Steal(id), relief))
    return options
