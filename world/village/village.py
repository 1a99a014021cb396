"""The village's rules."""

from typing import Any, ClassVar

import msgspec

from ...runtime.arrays import Ints
from ...runtime.model import Phase, World, handles, system
from ...runtime.options import Fact, FellBack, News
from ...runtime.sketch import Sketch
from ...runtime.system_context import SystemContext
from ...runtime.values import Rejected
from . import land, offers
from .deeds import (
    Draw,
    Eat,
    Forge,
    Gather,
    Give,
    Good,
    Rest,
    Share,
    Speak,
    Steal,
    Stroll,
    Take,
    Talk,
)
from .land import SMITHY, SOURCES, SQUARE, Person, Place, Sky
from .sketch import sketch

# How much each need grows in a day.
HUNGER, FATIGUE, COLD, LONELINESS = 0.6, 0.6, 1.2, 0.4
MEAL = 0.6
HARM, HEALING = 0.3, 0.05  # health in a day, for a need at its worst and for none
DIRE = 0.9  # a need does harm above this
TOOL_BREAKS = 0.06  # the chance at each use
WITNESSES = 3  # the most who notice one deed
HOUSEHOLD = 3
STRANGER = "A stranger"
MAX_AMOUNT, MAX_SPEECH = 1_000_000, 500

_RANGES = {"day_ticks": (2, 1440), "year_days": (4, 3650), "plenty": (0, 100), "attention": (0, 1)}


class Village(World):
    behaviour: ClassVar[int | None] = 1
    max_founders: ClassVar[int | None] = 10_000
    setup_only: ClassVar[tuple[str, ...]] = ("people", "places", "founders", "counts")

    day_ticks: int = 8
    year_days: int = 48
    plenty: float = 1.0  # scales all growth
    attention: float = 0.6  # the chance that a bystander notices a deed

    founders: int = 0
    store: dict[Good, int] = {}
    places: dict[str, Place] = msgspec.field(default_factory=land.commons)
    people: dict[int, Person] = {}
    counts: dict[str, int] = {}

    def validate(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise ValueError(f"{name} must be from {low} to {high}")
        whole = len(self.store) == 3 or not self.founders
        if not (whole and all(0 <= amount <= 1 << 40 for amount in self.store.values())):
            raise ValueError("store must hold 0 or more of each of food, wood and tools")

    def sky(self, tick: int) -> Sky:
        return land.sky_at(tick, self.day_ticks, self.year_days)

    def sketch(self, tick: int) -> Sketch:
        return sketch(self, tick)

    def describe(self, id: int) -> dict[str, Any]:
        """A living villager in plain values, with the coordinates of where it stands."""
        person = self.people[id]
        own = {name: getattr(person, name) for name in Person.__struct_fields__}
        place = self.places[person.place]
        return {"id": id, **own, "goods": dict(person.goods), "x": place.x, "y": place.y}

    def born(self, ctx: SystemContext, ids: Ints, parents: Ints) -> None:
        if not self.founders:
            self.founders = count = len(ids)
            self.store = {"food": 2 * count, "wood": 0, "tools": count // 4, **self.store}
            self.counts = dict.fromkeys(("starved", "frozen", "thefts", "gifts", "fallbacks"), 0)
            for name, source in SOURCES.items():
                self.places[name].stock = source.capacity * count / 2
        frailty = ctx.streams(ids, "body").random().tolist()
        for id, draw in zip(ids.tolist(), frailty, strict=True):
            home, job = f"house {id // HOUSEHOLD + 1}", land.JOBS[id % len(land.JOBS)]
            self.places.setdefault(home, land.house(id // HOUSEHOLD))
            goods: dict[Good, int] = {"food": 2, "wood": 1, "tools": 0}
            self.people[id] = Person(land.name_of(id), job, home, 0.6 + 0.8 * draw, goods)

    def died(self, ctx: SystemContext, ids: Ints) -> None:
        for id in ids.tolist():
            for good, amount in self.people.pop(id).goods.items():
                self.store[good] += amount

    # The tick

    @system(Phase.WORLD)
    def grow(self, ctx: SystemContext) -> None:
        summer = (1 + self.sky(ctx.tick).warmth) / 2
        for name, source in SOURCES.items():
            rate = source.growth * (summer + source.winter_share * (1 - summer)) * self.plenty
            stock = self.places[name].stock + rate * self.founders * 8 / self.day_ticks
            self.places[name].stock = max(0.0, min(stock, source.capacity * self.founders))

    @system(Phase.WORLD)
    def wear(self, ctx: SystemContext) -> None:
        days, chill = 1 / self.day_ticks, self.sky(ctx.tick).chill
        for person in self.people.values():
            person.hunger = min(1.0, person.hunger + HUNGER * days)
            person.fatigue = min(1.0, person.fatigue + FATIGUE * days)
            person.loneliness = min(1.0, person.loneliness + LONELINESS * days)
            person.cold = max(0.0, min(1.0, person.cold + COLD * days * (chill or -1.0)))
            dire = (person.hunger > DIRE) + (person.cold > DIRE)
            change = -dire * HARM / person.hardiness if dire else HEALING
            person.health = max(0.0, min(1.0, person.health + change * days))

    @system(Phase.SENSE)
    def offer(self, ctx: SystemContext) -> None:
        sky, ids, crowds = self.sky(ctx.tick), list(self.people), self._crowds()
        draws, shown = ctx.streams(ids, "company").random().tolist(), []
        for id, draw in zip(ids, draws, strict=True):
            crowd, neighbour = crowds[self.people[id].place], None
            if len(crowd) > 1:
                neighbour = crowd[int(draw * (len(crowd) - 1))]
                neighbour = crowd[-1] if neighbour == id else neighbour
            shown.append(offers.situation(self, sky, self.people[id], neighbour))
        ctx.observe(ids, shown)

    @system(Phase.DEVELOP)
    def reckon(self, ctx: SystemContext) -> None:
        dead = [id for id, person in self.people.items() if person.health <= 0]
        for id in dead:
            person = self.people[id]
            cause = "starved" if person.hunger >= person.cold else "frozen"
            self.counts[cause] += 1
            self._show(ctx, id, f"{person.name} was found {cause}", person.name, 0.0)
            ctx.remove(id, cause)
        ctx.metric("alive", len(self.people) - len(dead))
        ctx.metric("stored_food", self.store.get("food", 0))
        ctx.metric("warmth", self.sky(ctx.tick).warmth)
        for name, count in self.counts.items():
            ctx.metric(name, count)
        if len(dead) == len(self.people):
            ctx.end("no one is left")

    # Villagers. Deeds between two people come first, while both still stand where they met.

    @handles(Talk, priority=-1)
    def talk(self, ctx: SystemContext, actor: int, intent: Talk) -> Rejected | None:
        if refusal := self._apart(actor, intent.listener):
            return refusal
        self.people[actor].loneliness = 0.0
        self.people[intent.listener].loneliness /= 2
        return None

    @handles(Share, priority=-1)
    def share(self, ctx: SystemContext, actor: int, intent: Share) -> Rejected | None:
        if refusal := self._apart(actor, intent.receiver) or self._hand(actor, intent.receiver):
            return refusal
        name, other = self.people[actor].name, self.people[intent.receiver].name
        self.counts["gifts"] += 1
        self._show(ctx, actor, f"{name} gave food to {other}", name, 0.7)
        return None

    @handles(Steal, priority=-1)
    def steal(self, ctx: SystemContext, actor: int, intent: Steal) -> Rejected | None:
        victim = intent.victim
        refusal = self._apart(actor, victim) or ctx.claim("pocket", victim)
        if refusal := refusal or self._hand(victim, actor):
            return refusal
        name = self.people[actor].name
        self.counts["thefts"] += 1
        self._show(ctx, actor, f"{name} stole food from {self.people[victim].name}", name, -1.0)
        return None

    @handles(Eat)
    def eat(self, ctx: SystemContext, actor: int, intent: Eat) -> Rejected | None:
        person = self.people[actor]
        if not person.goods["food"]:
            return Rejected("no food")
        person.goods["food"] -= 1
        person.hunger = max(0.0, person.hunger - MEAL)
        return None

    @handles(Rest)
    def rest(self, ctx: SystemContext, actor: int, intent: Rest) -> None:
        person = self.people[actor]
        person.place, person.fatigue = person.home, person.fatigue / 3
        if person.cold > 0.5 and person.goods["wood"]:
            person.goods["wood"] -= 1
            person.cold = 0.0

    @handles(Stroll)
    def stroll(self, ctx: SystemContext, actor: int, intent: Stroll) -> None:
        self.people[actor].place = SQUARE

    @handles(Gather)
    def gather(self, ctx: SystemContext, actor: int, intent: Gather) -> Rejected | int:
        if intent.place not in SOURCES:
            return Rejected("nothing grows there")
        person, place, source = self.people[actor], self.places[intent.place], SOURCES[intent.place]
        skill = 1 + (person.job == source.job) + min(person.goods["tools"], 1)
        amount = min(int(place.stock), 1 if person.fatigue > DIRE else skill)
        if place.stock - amount < 1 and (lost := ctx.claim("the last of", intent.place)):
            return lost
        if not amount:
            return Rejected("nothing is left")
        tithe = int(source.good == "food" and amount > 1)
        person.place = intent.place
        place.stock -= amount
        person.goods[source.good] += amount - tithe
        self.store[source.good] += tithe
        if person.goods["tools"] and ctx.rng.chance(TOOL_BREAKS):
            person.goods["tools"] -= 1
            self._show(ctx, actor, f"{person.name} broke a tool", person.name, -0.3)
        return amount

    @handles(Forge)
    def forge(self, ctx: SystemContext, actor: int, intent: Forge) -> Rejected | None:
        person = self.people[actor]
        if person.job != "smith" or not person.goods["wood"]:
            return Rejected("it takes a smith, and wood")
        if lost := ctx.claim("the anvil"):
            return lost
        pay = min(self.store["food"], 1)
        person.place = SMITHY
        person.goods["wood"] -= 1
        person.goods["food"] += pay
        self.store["food"] -= pay
        self.store["tools"] += 1
        return None

    @handles(Draw)
    def draw(self, ctx: SystemContext, actor: int, intent: Draw) -> Rejected | None:
        person, good = self.people[actor], intent.good
        if person.goods[good] >= (offers.RATION_BELOW if good == "food" else 1):
            return Rejected("others need it more")
        if self.store[good] <= 1 and (lost := ctx.claim("the last of", good)):
            return lost
        if not self.store[good]:
            return Rejected("nothing is left")
        person.place = SQUARE
        person.goods[good] += 1
        self.store[good] -= 1
        if good == "food" and not self.store[good]:
            self._show(ctx, actor, f"{person.name} took the store's last food", person.name, -0.5)
        return None

    @handles(FellBack)
    def fell_back(self, ctx: SystemContext, actor: int, intent: FellBack) -> None:
        self.counts["fallbacks"] += 1

    # Players

    @handles(Give)
    def give(self, ctx: SystemContext, action: Give) -> Rejected | None:
        return self._meddle(ctx, action, action.amount, "gave {} to {}")

    @handles(Take)
    def take(self, ctx: SystemContext, action: Take) -> Rejected | None:
        return self._meddle(ctx, action, -action.amount, "took {} from {}")

    @handles(Speak)
    def speak(self, ctx: SystemContext, action: Speak) -> Rejected | None:
        if not 0 < len(action.text) <= MAX_SPEECH:
            return Rejected(f"a speech has 1 to {MAX_SPEECH} characters")
        if action.villager is not None and action.villager not in self.people:
            return Rejected("no such villager")
        for id in self.people if action.villager is None else [action.villager]:
            text = f"{STRANGER} said: {action.text}"
            ctx.send(id, News(Fact(text, ctx.tick, self.people[id].name, STRANGER)))
        return None

    def _meddle(
        self, ctx: SystemContext, action: Give | Take, change: int, deed: str
    ) -> Rejected | None:
        id = action.villager
        if not 1 <= action.amount <= MAX_AMOUNT:
            return Rejected(f"an amount is from 1 to {MAX_AMOUNT:,}")
        if id is not None and id not in self.people:
            return Rejected("no such villager")
        goods = self.store if id is None else self.people[id].goods
        if goods.get(action.good, 0) + change < 0:
            return Rejected(f"there is not that much {action.good}")
        goods[action.good] = goods.get(action.good, 0) + change
        whom = "the store" if id is None else self.people[id].name
        text = f"{STRANGER} {deed.format(action.good, whom)}"
        self._show(ctx, id, text, STRANGER, 1.0 if change > 0 else -1.0)
        return None

    # Shared by the rules

    def _crowds(self) -> dict[str, list[int]]:
        crowds: dict[str, list[int]] = {}
        for id, person in self.people.items():
            crowds.setdefault(person.place, []).append(id)
        return crowds

    def _apart(self, actor: int, other: int) -> Rejected | None:
        near = other in self.people and self.people[other].place == self.people[actor].place
        return None if near and other != actor else Rejected("no such neighbour")

    def _hand(self, giver: int, receiver: int) -> Rejected | None:
        if not self.people[giver].goods["food"]:
            return Rejected("no food")
        self.people[giver].goods["food"] -= 1
        self.people[receiver].goods["food"] += 1
        return None

    def _show(
        self, ctx: SystemContext, beside: int | None, text: str, subject: str, credit: float
    ) -> None:
        """Let a seeded sample of those who stand beside someone, or on the square, notice a deed.

        It reaches them as mail, whose cause the trace records, so `why` can follow it back.
        """
        place = SQUARE if beside is None else self.people[beside].place
        near = [id for id, p in self.people.items() if p.place == place and p.name != subject]
        for id in ctx.rng.sample(near, min(len(near), WITNESSES)):
            if ctx.rng.chance(self.attention):
                ctx.send(id, News(Fact(text, ctx.tick, self.people[id].name, subject, credit)))
