"""The world Minecraft: each tick is one recorded exchange with all the bodies."""

import functools
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

import msgspec
import numpy as np

from ...runtime.arrays import Ints, read_only
from ...runtime.channels import Act, Ports, takes_legend
from ...runtime.effects import UNCERTAIN, effect
from ...runtime.errors import Breach, EffectFailed
from ...runtime.model import Phase, World, handles, system
from ...runtime.outside import site
from ...runtime.sketch import Sketch
from ...runtime.system_context import SystemContext
from ...runtime.values import Rejected
from . import numbered, speech
from .actions import Action, Say, flaw
from .senses import Result, Senses
from .server import Server
from .sketch import sketch
from .wire import Answer, Ledger, Order, Report, pack, unpack_ledger, unpack_order, unpack_reports

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager

    from ...runtime.outside import Site
    from .link import Link

NAME = re.compile(r"[A-Za-z0-9_]{3,16}")
NAME_RULE = "3 to 16 letters, digits or _"
MAX_BODIES = 200
MAX_SAYINGS = 4  # under way at once, for one body
QUIET_TICKS = 150  # between a numbered mind's calls, which would otherwise flood the chat
LOST = "contact with the body was lost"


def _open_link(site: "Site") -> "AbstractAsyncContextManager[Link]":
    from .link import Link  # a replay loads nothing that could start a process

    return Link.open(site)


@effect(reuse=False)
async def exchange(tick: int, roll: dict[int, str], orders: list[bytes]) -> Answer:
    """It is never sent twice: after a crash, an action is lost sooner than repeated."""
    link = await site().resource(_open_link)
    return await link.exchange(tick, roll, list(map(unpack_order, orders)))


def _handles_every_action(method: Any) -> Any:
    for kind in get_args(Action):
        handles(kind)(method)
    return method


class Minecraft(World):
    """Agents as ordinary players on a server, which the `[server]` table names."""

    #: The players' names, by agent id. The others are named `prefix` and their id.
    names: tuple[str, ...] = ()
    prefix: str = "Tick"

    #: Each body's name, and the ids of those that get `Senses` in place of channels.
    roll: dict[int, str] = {}
    typed: list[int] = []
    #: The packed orders for the next exchange: an action for each body, and then what is said.
    actions: dict[int, bytes] = {}
    sayings: list[bytes] = []
    tickets: int = 0
    #: The tick of each numbered mind's last call.
    spoke: dict[int, int] = {}
    #: The latest reports, and the `Ledger` that follows from them, both packed.
    reports: bytes = b""
    ledger: bytes = pack(Ledger())
    deaths: int = 0

    behaviour = 1
    real = True
    max_founders = MAX_BODIES
    setup_only = (
        *("names", "prefix", "roll", "typed", "actions", "sayings", "tickets", "spoke"),
        *("reports", "ledger", "deaths"),
    )

    @classmethod
    def check_server(cls, table: Mapping[str, Any]) -> None:
        Server.of(table)

    def validate(self) -> None:
        for name in self.names:
            if not NAME.fullmatch(name):
                raise ValueError(f"names has {name[:40]!r}, and a name is {NAME_RULE}")
        if not re.fullmatch(r"[A-Za-z0-9_]{2,10}", self.prefix):
            raise ValueError("prefix must be 2 to 10 letters, digits or _, to make a name")
        folded = [name.lower() for name in self.names]
        for id, name in enumerate(folded):
            numbered_like = re.fullmatch(rf"{self.prefix.lower()}(0|[1-9]\d*)", name)
            if name in folded[:id] or (numbered_like and int(numbered_like[1]) >= len(folded)):
                raise ValueError(f"names has {self.names[id]!r}, which another body would have too")

    def view(self) -> Ports:
        return numbered.PORTS

    def born(self, ctx: SystemContext, ids: Ints, parents: Ints) -> None:
        kinds = ctx.kinds(ids)
        for id, kind in zip(ids.tolist(), kinds, strict=True):
            self.roll[id] = self.names[id] if id < len(self.names) else f"{self.prefix}{id}"
            if getattr(kind, "takes_senses", False):
                self.typed.append(id)
        if len(self.roll) > MAX_BODIES:
            raise Breach(f"{len(self.roll)} bodies is past the limit of {MAX_BODIES}")
        ctx.observe(ids, [numbered.endowment(takes_legend(kind)) for kind in kinds])

    def died(self, ctx: SystemContext, ids: Ints) -> None:
        """An agent that leaves the colony logs out. A death in the game does not come here."""
        for id in ids.tolist():
            del self.roll[id]
            self.spoke.pop(id, None)
        self.typed = [id for id in self.typed if id in self.roll]

    # Sensing

    @system(Phase.SENSE)
    async def sense(self, ctx: SystemContext) -> None:
        orders = [*self.actions.values(), *self.sayings]
        answer = await self._exchange(ctx.tick, orders)
        given = [*self._ledger.under_way, *map(unpack_order, orders)]
        self.actions, self.sayings, self.reports = {}, [], answer.reports
        vars(self).clear()  # the cached properties
        self._ledger = self._settled(given)
        self.ledger = pack(self._ledger)
        self._measure(ctx, answer)
        self._show(ctx)

    async def _exchange(self, tick: int, orders: list[bytes]) -> Answer:
        """Each run that died in this tick left one exchange in doubt, whose orders are dropped."""
        while True:
            try:
                return await exchange(tick, self.roll, orders)
            except EffectFailed as failure:
                if str(failure) != UNCERTAIN:
                    raise
                orders = []

    @functools.cached_property
    def _reports(self) -> dict[int, Report]:
        return unpack_reports(self.reports)

    @functools.cached_property
    def _ledger(self) -> Ledger:
        return unpack_ledger(self.ledger)

    @functools.cached_property
    def _busy(self) -> list[int]:
        return [o.id for o in self._ledger.under_way if isinstance(o.action, numbered.COMMITTING)]

    def _report(self, id: int) -> Report:
        return self._reports.get(id) or Report(id, Senses(self.roll[id]))

    def _settled(self, given: list[Order]) -> Ledger:
        """Every order ends in one result, even if the sidecar that took it is no more."""
        ledger = Ledger()
        for order in given:
            if order.id not in self.roll:
                continue
            report = self._report(order.id)
            if order.ticket in report.running:
                ledger.under_way.append(order)
            else:
                ledger.ended.append((order, dict(report.ended).get(order.ticket, LOST)))
        return ledger

    def _measure(self, ctx: SystemContext, answer: Answer) -> None:
        for event in answer.events:
            ctx.row("minecraft", agent=None, event=event, detail="")
        alive, health, food = 0, 0.0, 0.0
        for report in self._reports.values():
            for event, detail in report.events:
                ctx.row("minecraft", agent=report.id, event=event, detail=detail)
                self.deaths += event == "died"
            alive += report.senses.status == "alive"
            health += report.senses.health
            food += report.senses.food
        ctx.metric("alive", alive)
        ctx.metric("deaths", self.deaths)
        ctx.metric("health", health / max(alive, 1))
        ctx.metric("food", food / max(alive, 1))

    def _show(self, ctx: SystemContext) -> None:
        if self.typed:
            ctx.observe(self.typed, list(map(self.senses, self.typed)))
        if ids := [id for id in self.roll if id not in self.typed]:
            busy = self._busy
            rows = [numbered.channels(self._report(id).senses, id in busy) for id in ids]
            ctx.observe(ids, read_only(np.array(rows, np.float64).clip(0.0, 1.0)))

    def senses(self, id: int) -> Senses:
        """What one body sensed in the latest tick, whatever its kind of mind."""
        if id not in self.roll:
            raise LookupError(f"agent {id} has no body")
        return msgspec.structs.replace(
            self._report(id).senses,
            doing=tuple(order.action for order in self._ledger.under_way if order.id == id),
            results=tuple(
                Result(order.action, reason is None, reason)
                for order, reason in self._ledger.ended
                if order.id == id
            ),
        )

    def sketch(self, tick: int) -> Sketch:
        return sketch(self)

    def describe(self, id: int) -> dict[str, Any]:
        """One body, in plain named values."""
        return self.senses(id).plain()

    # Acting

    @_handles_every_action
    def order(self, ctx: SystemContext, actor: int, action: Action) -> Rejected | None:
        """An applied action has only been accepted. Its `Result` comes with later senses."""
        reason = flaw(action)
        return Rejected(reason) if reason else self._queue(actor, action)

    @handles(Act)
    def act(self, ctx: SystemContext, actor: int, act: Act) -> Rejected | None:
        if actor in self._busy:
            return Rejected("busy")
        if act.action == numbered.SAY:
            if ctx.tick < self.spoke.get(actor, -QUIET_TICKS) + QUIET_TICKS:
                return Rejected("it spoke a moment ago")
            self.spoke[actor] = ctx.tick
        action = numbered.action(act.action, self._report(actor).senses)
        return Rejected(action) if isinstance(action, str) else self._queue(actor, action)

    def _queue(self, actor: int, action: Action) -> Rejected | None:
        if reason := self._hindrance(actor, action):
            return Rejected(reason)
        self.tickets += 1
        order = pack(Order(actor, self.tickets, action))
        if isinstance(action, Say):
            self.sayings.append(order)
        else:
            self.actions[actor] = order
        return None

    def _hindrance(self, actor: int, action: Action) -> str | None:
        status = self._report(actor).senses.status
        if status != "alive":
            return f"the body is {status}"
        if not isinstance(action, Say):
            # Intents resolve by kind, so which of two came last would be a surprise.
            return "it has another action this tick" if actor in self.actions else None
        if len(action.text) > speech.MAX_TEXT:
            return f"the text is past the limit of {speech.MAX_TEXT} characters"
        if not speech.lines(action.text):
            return "there is nothing to say"
        pending = (*self._ledger.under_way, *map(unpack_order, self.sayings))
        sayings = sum(o.id == actor and isinstance(o.action, Say) for o in pending)
        return "it has too much to say already" if sayings >= MAX_SAYINGS else None
