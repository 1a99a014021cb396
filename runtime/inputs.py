"""The INPUT phase: settings, actions and late replies from outside take effect."""

from typing import TYPE_CHECKING, Any

import msgspec

from ..traces.encoding import unpack
from ..traces.errors import UsageError
from ..traces.plain import TAG
from ..traces.records import Action, Effect, Setting
from .catalogue import Catalogue
from .codecs import Source, Unfit, show
from .cohorts import columns_of
from .defaults import Changes, over
from .deferred import place
from .errors import Breach, EffectFailed, blame
from .oracle_config import is_endpoint_key, split_key, with_setting
from .outbox import text
from .scenario import ENTRY_KEYS, agent_fields, system_switch, validate_world, whole_number
from .schema import PLAIN, encoder, fields_of
from .system_context import SystemContext
from .values import Input, Message, Rejected, Reply

if TYPE_CHECKING:
    from .colony import Colony
    from .moment import Moment

MAX_ACTION_BYTES = 1 << 20


def admit(now: "Moment") -> None:
    for number, item in enumerate(now.admitted):
        if isinstance(item, Setting):
            change_setting(now.colony, item, True)
            continue
        try:
            if isinstance(item, Effect):
                _reply(now, number, item)
            else:
                _act(now, number, item)
        except Exception as error:
            raise blame(now.tick, f"input {number}", error) from error


def to_action(colony: "Colony", value: Any, to: int | None) -> Action:
    """As `checked_action`, for an agent that has been born by now."""
    if to is not None:
        whole_number("to", to, 0, colony.census.next_id - 1)
    return checked_action(colony.catalogue, value, to)


def checked_action(catalogue: Catalogue, value: Any, to: int | None) -> Action:
    """The record of a value from outside, which may be a table with its class's name under "$"."""
    try:
        if isinstance(value, dict):
            if not isinstance(value.get(TAG), str):
                raise Unfit(f'needs the name of its class, under "{TAG}"')
            value = PLAIN.load(value, Source(find=catalogue.find))
        if not isinstance(value, Input if to is None else Message):
            raise Unfit(f"must be {'an Input' if to is None else 'a Message'}, not {show(value)}")
        if catalogue.find(type(value).__name__) is not type(value):
            raise Unfit(f"is not of the class {type(value).__name__} that the model defines")
        packed = encoder.encode(fields_of(type(value)).fix(value, []))
        if len(packed) > MAX_ACTION_BYTES:
            raise Unfit(f"is past the limit of {MAX_ACTION_BYTES >> 20} MiB")
    except Unfit as error:
        raise UsageError(f"the input{': field' if error.path else ''} {error}") from None
    except UsageError:
        raise
    except Exception as error:  # noqa: BLE001 - the class's own __post_init__ may object
        raise UsageError(f"the input is not valid: {str(error) or type(error).__name__}") from None
    return Action(unpack(packed), None if to is None else whole_number("to", to, 0, 1 << 62))


class _InputContext(SystemContext):
    number: int

    def _cause(self) -> int:
        return self.number


def _act(now: "Moment", number: int, action: Action) -> None:
    colony = now.colony
    value = PLAIN.load(action.value, Source(find=colony.catalogue.find))
    name = type(value).__name__
    ctx = _InputContext(now, f"input {name}", ("input", name, now.tick, number))
    ctx.number = number
    if action.to is not None:
        if action.to < colony.census.next_id:
            ctx.send(action.to, value)
        else:  # it was fixed beforehand, or carried over from the parent of a fork
            now.events.refused[number] = "no such agent"
        return
    handler = colony.schedule.handlers.get(type(value))
    verdict = handler.method(colony.world, ctx, value) if handler else None
    if isinstance(verdict, Rejected):
        now.events.refused[number] = text("a reason", verdict.reason)
    else:
        now.inputs.append(value)


def _reply(now: "Moment", number: int, effect: Effect) -> None:
    _, function = now.colony.deferred.pending.pop(place(effect))
    catalogue, ticket = now.colony.catalogue, (effect.tick, effect.ordinal)
    classes: list[type] = []
    try:
        reply = Reply(ticket, PLAIN.fix(function.as_mail(effect, catalogue.find), classes))
    except EffectFailed as failure:
        reply = Reply(ticket, None, str(failure))
    except Unfit as error:
        raise Breach(f"the result of effect {effect.name} comes as mail, so it {error}") from None
    catalogue.add_all(classes)
    now.outbox.add_from_world(f"effect {effect.name}", number, effect.agent, reply)


def change_setting(colony: "Colony", setting: Setting, apply: bool) -> None:
    """Check that a config key can change in mid-run and, with `apply`, change it."""
    key, value = setting.key, setting.value
    too_late = UsageError(f"{key} only affects set-up, which is over; start a new run to change it")
    match key.split("."):
        case ["seed"]:
            seed = whole_number(key, value, 0, (1 << 64) - 1)
            colony.seed = seed if apply else colony.seed
        case ["systems", name]:
            on = system_switch(name, value, colony.schedule)
            if apply:
                colony.disabled = sorted({*colony.disabled, name} - ({name} if on else set()))
        case ["world", name, *_] if name == "kind" or _only_for_setup(colony.world, name):
            raise too_late
        case ["world", name, *path]:
            loaded = _loaded("world", colony.world, name, path, value)
            validate_world(msgspec.structs.replace(colony.world, **{name: loaded}))
            if apply:
                setattr(colony.world, name, loaded)
                vars(colony.world).clear()  # its cached properties
        case ["agents", number, name, *path] if number.isdecimal() and int(number) < len(
            colony.census.groups
        ):
            if name in ENTRY_KEYS or name in colony.census.groups[int(number)].kind.setup_only:
                raise too_late
            _change_agents(colony, int(number), name, path, value, apply)
        case _ if (found := split_key(key)) and not is_endpoint_key(key):
            model = with_setting(colony.oracles.get(found[0], {}), *found, value)
            if apply:
                colony.oracles = dict(sorted((colony.oracles | {found[0]: model}).items()))
        case _:
            raise UsageError(
                f"{key} cannot change in mid-run; "
                "seed, world.FIELD, systems.NAME, agents.N.FIELD and an oracle's keys can"
            )


def _only_for_setup(world: Any, name: str) -> bool:
    """A space is, since a new one would not hold the agents."""
    return name in world.setup_only or hasattr(getattr(world, name, None), "__flush__")


def _loaded(at: str, state: Any, name: str, path: list[str], value: object) -> Any:
    """What a field of `state` becomes. Whatever the setting does not name in it stays as it is."""
    record = fields_of(type(state))
    for step in reversed(path):
        value = Changes({step: value})
    try:
        value = over(getattr(state, name), value) if name in record.fields else value
    except Unfit as error:
        raise UsageError(str(error.under(f"{at}.{name}"))) from None
    try:
        return record.load_some({name: value}, Source())[name]
    except Unfit as error:
        raise UsageError(str(error.under(at))) from None


def _change_agents(
    colony: "Colony", number: int, name: str, path: list[str], value: object, apply: bool
) -> None:
    """Set a field of a group's living agents, and of those born to it later."""
    census, at = colony.census, f"agents.{number}"
    group = census.groups[number]
    starting, in_part = value, bool(path) or isinstance(value, dict)
    if in_part:
        newborn = fields_of(group.kind).load(group.fields, Source(fresh=True))
        starting = unpack(encoder.encode(_loaded(at, newborn, name, path, value)))
    fields = agent_fields(at, group.kind, {**group.fields, name: starting}, [])
    if not (apply or in_part):
        return
    slots = [slot for slot in census.actors.slots.values() if slot.group == number]
    states = (
        [census.cohorts[number].state]
        if group.cohort
        else [census.state_of(slot.id) for slot in slots]
    )
    # Whether a part can be set depends on what each agent holds there now.
    values = [_loaded(at, state, name, path, value) for state in states]
    if not apply:
        return
    group.fields = fields
    census.groups_changed()
    is_column = (group.cohort or group.solo) and name in columns_of(group.kind)
    for state, loaded in zip(states, values, strict=True):
        if is_column:
            getattr(state, name)[:] = loaded
        else:
            setattr(state, name, loaded)
        getattr(state, "__dict__", {}).clear()
    for slot in slots:
        census.actors.touch(slot)
    if group.cohort:
        census.cohorts[number].rewritten()
