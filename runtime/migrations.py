"""Stored state, brought into the form of today's classes with none of the code that wrote it.

A class whose fields or `behaviour` have changed says how, in a class method:

    @classmethod
    def migrate(cls, old):
        old["fed"] = old.pop("eaten")
        return old
"""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..traces.encoding import array_from_map, column_list, from_gaps, is_array
from ..traces.errors import TickworkError, UsageError
from ..traces.plain import TAG, is_log, log_items
from ..traces.records import Events, IntentBlock, MessageBlock, Provenance, Snapshot
from .catalogue import Catalogue
from .codecs import Codec, DictOf, ListOf, LogOf, Source, TupleOf, Unfit, show
from .errors import source_line
from .loader import Loader
from .model import Cohort
from .rows import Rows
from .schema import PLAIN, Fields, OneOf, fields_of, inner_records
from .values import Reply


class Old(dict[Any, Any]):
    """What `migrate` gets: the stored fields by name, as plain data and NumPy arrays."""

    #: The `behaviour` of the kind that wrote them.
    behaviour: int | None = None
    #: How many members a cohort has.
    size: int = 1


class Migration:
    """From one snapshot's classes to those that the catalogue finds."""

    def __init__(self, snapshot: Snapshot, made: Provenance, catalogue: Catalogue) -> None:
        self.catalogue, self._types, self._blobs = catalogue, snapshot.types, dict(snapshot.blobs)
        # Only the config's kinds have their behaviour on record.
        kinds = [table["kind"] for table in (made.config["world"], *made.config["agents"])]
        self._behaviours = {
            name: made.behaviours.get(reference)
            for name, (reference, _) in snapshot.types.items()
            if reference in kinds
        }
        self._layouts = "".join(f"; {name}({fields})" for name, (_, fields) in self._types.items())
        self.source = Source(self._blobs, catalogue.find)
        self._found: dict[str, type] = {}
        self._changes: dict[tuple[type, str], list[str]] = {}
        self._intact: dict[tuple[type, str], bool] = {}
        self.ran: dict[str, None] = {}  # the classes whose `migrate` was called

    def find(self, name: str) -> Any:
        """Today's class for a stored name: the same name, or one that has it under `formerly`."""
        if name not in self._found:
            self._found[name] = self._search(name)
            self.catalogue.add(self._found[name])
        return self._found[name]

    def is_now(self, was: str, cls: type) -> bool:
        return was in (cls.__name__, *_former_names(cls))

    def add_blobs(self, blobs: Mapping[bytes, bytes]) -> None:
        self._blobs.update(blobs)

    def state(self, cls: type, was: str, raw: Any, size: int = 1) -> Any:
        """The stored fields of class `was`, in a form that `cls` loads."""
        if self._is_intact(cls, was):
            return raw
        record = fields_of(cls)
        try:
            fields = self._record(record, was, self._thaw(raw), size)
            record.load(fields, self.source)
        except Unfit as error:
            raise UsageError(f"{cls.__name__} cannot be migrated: field {error}") from None
        return fields

    def some(self, cls: type, was: str, raw: Any, names: list[str], size: int) -> dict[str, Any]:
        """Just these fields, loaded. What has become of the others does not matter."""
        record, old = fields_of(cls), self._thaw(raw)
        if self._changed(record, was) and hasattr(cls, "migrate"):
            old = self._migrate(cls, was, old, size)
        elif changes := [c for c in self._changed(record, was) if c.split()[0] in names]:
            raise _no_migration(cls, changes)
        try:
            return record.load_some(self._fit_fields(record, old, names, size), self.source)
        except Unfit as error:
            raise UsageError(f"{cls.__name__} cannot be migrated: field {error}") from None

    def value(self, raw: Any) -> Any:
        """A stored value of no declared type, such as a result or a player's action."""
        if isinstance(raw, list):
            return [self.value(item) for item in raw]
        if isinstance(raw, dict) and TAG in raw:
            cls = self.find(raw[TAG])
            return fields_of(cls).load(self.state(cls, raw[TAG], raw), self.source)
        return raw

    def events(self, events: Events) -> Events:
        """The mail and the outcomes that are still to be delivered. It changes them in place."""
        for intents in events.intents:
            self._block(intents, len(from_gaps(intents.actors)))
            if isinstance(intents.results, list):
                intents.results = self.value(intents.results)
        for messages in events.messages:
            self._block(messages, len(from_gaps(messages.senders)))
        return events

    def _block(self, block: IntentBlock | MessageBlock, size: int) -> None:
        cls = self.find(block.kind)
        if not self._is_intact(cls, block.kind):
            columns = {name: column_list(cells) for name, cells in block.fields.items()}
            rows = [{name: cells[n] for name, cells in columns.items()} for n in range(size)]
            values = [self.value({TAG: block.kind} | row) for row in rows]
            block.kind, block.fields = cls.__name__, Rows.of_objects(cls, values).stored()

    def _search(self, name: str) -> type:
        loader = self.catalogue.loader
        with contextlib.suppress(UsageError):
            return self.catalogue.find(name)  # type: ignore[no-any-return]
        with contextlib.suppress(UsageError, KeyError):
            if hasattr(found := loader.resolve(self._types[name][0]), "__struct_fields__"):
                return found  # type: ignore[no-any-return]
        if found := successor(name, loader, map(self.catalogue.find, self.catalogue.names)):
            return found
        raise UsageError(
            f"the colony holds a {name}, and the model has no such class now. Keep the class "
            f'until after the upgrade or, if it was renamed, give it formerly = "{name}"'
        )

    def _is_intact(self, cls: type, was: str) -> bool:
        """Whether it is stored just as it was, down to the records inside it."""
        if (cls, was) not in self._intact:
            record = fields_of(cls)
            self._intact[cls, was] = (
                cls is not Reply  # whose result may be of any class
                and cls.__name__ == was
                and self._types.get(was, ("", None))[1] == record.describe()
                and not self._changed(record, was)
            )
        return self._intact[cls, was]

    def _changed(self, record: Fields, was: str) -> list[str]:
        """How the class differs, apart from the records inside it, which answer for themselves."""
        key = record.cls, was
        if key not in self._changes:
            now = {name: codec.name for name, codec in record.fields.items()}
            then = self._layout(was, now)
            self._changes[key] = (
                [f"{name} is gone" for name in then if name not in now]
                + [f"{name} is new" for name in now if name not in then]
                + [
                    f"{name} was {then[name]} and is {kind}"
                    for name, kind in now.items()
                    if name in then and self._renamed(then[name], record) != kind
                ]
            )
            behaviour = getattr(record.cls, "behaviour", None)
            # New rules need no migration, but may have one.
            if hasattr(record.cls, "migrate") and behaviour != self._behaviours.get(was, behaviour):
                self._changes[key].append("behaviour has changed")
        return self._changes[key]

    def _layout(self, name: str, now: dict[str, str]) -> dict[str, str]:
        """The fields that a class had, as `Fields.describe` put them. If unknown, today's."""
        same = f"; {name}({', '.join(f'{field}: {kind}' for field, kind in now.items())}"
        found = re.search(rf"; {re.escape(name)}\((.*?)(?:\)+(?:; |$)|; )", self._layouts)
        if not found or f"{same})" in self._layouts or f"{same};" in self._layouts:
            return now
        fields = re.split(r", (?=\w+: )", found[1]) if found[1] else []
        return {field.partition(": ")[0]: field.partition(": ")[2] for field in fields}

    def _renamed(self, kind: str, owner: Fields) -> str:
        for inner in inner_records(owner):
            for name in _former_names(inner.cls):
                kind = re.sub(rf"\b{re.escape(name)}\b", inner.name, kind)
        return kind

    def _record(self, record: Fields, was: str, old: Old, size: int = 1) -> dict[str, Any]:
        fields: dict[str, Any] = old
        if record.tag:
            old.pop(record.tag[0], None)
        sparse = getattr(getattr(record.cls, "__struct_config__", None), "omit_defaults", False)
        # A class that was never used, such as that of a planned action, has no fields on record.
        odd = old.keys() - record.fields.keys() if sparse else old.keys() ^ record.fields.keys()
        if changes := self._changed(record, was) or sorted(map(str, odd)):
            if not hasattr(record.cls, "migrate"):
                raise _no_migration(record.cls, changes)
            fields = self._migrate(record.cls, was, old, size)
        for name in fields:
            if name not in record.fields:
                raise Unfit(f"is no longer in {record.name}; migrate must remove it").under(
                    f".{name}"
                )
        names = [name for name in record.fields if name in fields or not sparse]
        return dict([record.tag] if record.tag else []) | self._fit_fields(
            record, fields, names, size
        )

    def _fit_fields(
        self, record: Fields, fields: dict[str, Any], names: list[str], size: int
    ) -> dict[str, Any]:
        fitted = {}
        for name in names:
            try:
                if name not in fields:
                    raise Unfit(f"is new in {record.name}; migrate must give it a value")
                value = self._fit(record.fields[name], fields[name])
                if issubclass(record.cls, Cohort) and name in record.arrays:
                    value = np.full(size, value) if np.isscalar(value) else value
                    if not isinstance(value, np.ndarray | list) or len(value) != size:
                        raise Unfit(f"must be one number or have {size} rows, not {show(value)}")
                fitted[name] = value
            except Unfit as error:
                raise error.under(f".{name}") from None
        return fitted

    def _migrate(self, cls: Any, was: str, old: Old, size: int) -> dict[str, Any]:
        old.behaviour, old.size = self._behaviours.get(was), size
        try:
            fields = cls.migrate(old)
        except TickworkError:
            raise
        except Exception as error:
            raise UsageError(
                f"{cls.__name__}.migrate raised {type(error).__name__}: {error}{source_line(error)}"
            ) from error
        if not isinstance(fields, dict):
            raise UsageError(f"{cls.__name__}.migrate must return the fields, not {show(fields)}")
        self.ran[cls.__name__] = None
        return fields

    def _fit(self, codec: Codec, value: Any) -> Any:
        """Migrate the stored records inside a value. What a `migrate` made itself is left alone."""
        if isinstance(codec, OneOf):
            member = _member(codec, value)
            return self._fit(member, value) if member else value
        if codec is PLAIN:
            return self.value(value)
        if isinstance(codec, Fields):
            names = [codec.name, *_former_names(codec.cls)]
            was = next((name for name in names if f"; {name}(" in self._layouts), codec.name)
            if codec.form is list and isinstance(value, list):  # a NamedTuple
                then = self._layout(was, {name: c.name for name, c in codec.fields.items()})
                if len(then) == len(value):
                    fields = self._record(codec, was, Old(zip(then, value, strict=True)))
                    return list(fields.values())
            return self._record(codec, was, value) if isinstance(value, Old) else value
        if isinstance(codec, DictOf) and isinstance(value, dict):
            return {key: self._fit(codec.value, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            if isinstance(codec, ListOf | LogOf):
                return [self._fit(codec.item, item) for item in value]
            if isinstance(codec, TupleOf):
                codecs = codec.items if codec.fixed else codec.items * len(value)
                if len(codecs) == len(value):
                    return list(map(self._fit, codecs, value))
        return value

    def _thaw(self, raw: Any) -> Any:
        if isinstance(raw, list):
            return [self._thaw(item) for item in raw]
        if is_array(raw):
            return array_from_map(raw).copy()
        if is_log(raw):
            return self._thaw(log_items(raw, self._blobs))
        return Old((k, self._thaw(v)) for k, v in raw.items()) if isinstance(raw, dict) else raw


def successor(name: str, loader: Loader, known: Iterable[type] = ()) -> type | None:
    """The class that says it was `formerly` called this."""
    candidates = [*known, *(item for module in loader.modules for item in vars(module).values())]
    return next((c for c in candidates if isinstance(c, type) and name in _former_names(c)), None)


def _member(union: OneOf, value: Any) -> Codec | None:
    """The member of a union that a stored value belongs to, if it could hold a record."""
    for codec in union.items:
        if isinstance(codec, Fields) and codec.tag and isinstance(value, dict):
            tag = value.get(codec.tag[0])
            if isinstance(tag, str | int) and tag in (codec.tag[1], *_former_names(codec.cls)):
                return codec
    form = dict if isinstance(value, dict) else type(value)
    held = [c for c in union.items if c.form is form or (form is list and isinstance(c, LogOf))]
    return held[0] if held else None


def _former_names(cls: type) -> tuple[str, ...]:
    names = vars(cls).get("formerly", ())
    return (names,) if isinstance(names, str) else names if isinstance(names, tuple) else ()


def _no_migration(cls: type, changes: list[str]) -> UsageError:
    return UsageError(
        f"the fields of {cls.__name__} have changed ({'; '.join(changes)}), and it has no "
        "migration. Give it a class method migrate(cls, old) that returns the new fields"
    )
