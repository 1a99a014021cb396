"""What a trace holds. docs/trace-format.md describes the same, for people who write a reader."""

from typing import Any, Literal

import msgspec
from blake3 import blake3

from .encoding import Column, pack

FORMAT = 1

#: The sender of mail, or the parent of an agent, when that is the world and not an agent.
WORLD = -1


class Record(msgspec.Struct, omit_defaults=True):
    pass


Status = Literal["open", "complete", "ended", "interrupted", "paused", "failed"]


class Head(Record):
    """The one record that changes: where the trace ends, and why."""

    tick: int  # -1 until set-up is stored
    digest: bytes
    target: int | None
    status: Status = "open"
    note: str = ""
    metrics: dict[str, int | float] = {}
    usage: dict[str, int] = {}  # what this trace has bought from outside, such as tokens
    successor: str = ""  # the file beside it in which a service went on after a rewind
    compacted: dict[int, int] = {}  # by epoch, the last tick that compaction has dealt with
    thinned: int = 0  # how many snapshots it has dropped since the last that it kept
    tally: int = 0  # the exclusive-or of all records' checksums, so that a missing one shows


class Setting(Record, tag="setting"):
    """A config key, changed from outside."""

    key: str
    value: Any


class Action(Record, tag="action"):
    """A typed value from outside: for the world's handler, or as mail for agent `to`."""

    value: Any
    to: int | None = None
    key: str | None = None  # the sender's own, by which a retry is known


class Effect(Record, tag="effect"):
    """One call to the outside, and how it came out. As an input, one that outlasted its tick."""

    tick: int
    key: int  # the lineage key of the agent, or the hash of the system's name
    ordinal: int
    agent: int
    name: str
    request: dict[str, Any]
    result: Any = None
    error: str | None = None


Admitted = Setting | Action | Effect


class Inputs(Record):
    """All that entered a tick from outside."""

    admitted: list[Admitted] = []
    effects: list[Effect] = []


class Parent(Record):
    """A tick of another trace: the last that a fork shares, or the one inherited from."""

    file: str  # its name, without the folder
    tick: int
    digest: str


class Provenance(Record):
    """All that is needed to repeat a run. None of it enters a digest."""

    format: int
    seed: int
    config: dict[str, Any]
    systems: list[str]
    versions: dict[str, str]
    behaviours: dict[str, int]  # the rules' version, for each kind that declares one
    commit: str | None  # of the model's repository
    dirty: bool
    source_hash: str  # of Tickwork's own source
    model_files: dict[str, str]  # the hash of each, by its path under the model's folder
    model_folder: str  # relative to where the run began, or else to the top of the model's files
    schedule: dict[int, list[Admitted]] = {}  # inputs that were fixed beforehand, by tick
    parent: Parent | None = None
    inherited: Parent | None = None  # where the founders' learned state came from


class Epoch(Record):
    """The ticks that one version of the code and config made. An upgrade begins the next."""

    number: int
    after: int  # the last tick of the epoch before, or -1
    provenance: Provenance
    changed: list[str] = []  # the files and config keys that differ from the epoch before
    migrated: list[str] = []  # the classes whose `migrate` ran
    withdrawn: list[int] = []  # the places, in tick `after`, of inputs whose mail its start lacks


class Unfinished(Record):
    """A journal entry: what has crossed the door for a tick that is not yet committed."""

    tick: int
    admitted: list[Admitted] = []
    effect: Effect | None = None
    answered: bool = False
    # A fork inherits its parent's late effects, and must not see one end sooner than it did there.
    due: int = 0  # the first tick that may admit its reply
    unsent: bool = False  # it only holds the effect back until then


class IntentBlock(Record):
    """A tick's intents of one kind, in order of actor."""

    kind: str
    actors: Column  # as gaps
    fields: dict[str, Column]
    reasons: list[str] = []
    verdicts: Column = None  # 0 for applied, n for reasons[n - 1]; absent if all were applied
    winners: Column = None  # who held the claim that each lost, or -1
    results: Column = None


class MessageBlock(Record):
    """A tick's messages of one kind from one source, in order of sender."""

    kind: str
    senders: Column  # as gaps
    ordinals: Column  # each message's place among its sender's in this tick
    to: Column  # an id, or -1 - n for topics[n]
    fields: dict[str, Column]
    topics: list[str] = []
    source: str = (
        ""  # for the world's mail: "system NAME", "intent KIND", "input KIND", "effect NAME"
    )
    causes: Column = None  # the intent's actor, or the input's place in `admitted`


class AskBlock(Record):
    """A round's asks of one kind, in order of asker."""

    kind: str
    round: int
    askers: Column
    callees: Column
    fields: dict[str, Column]
    replies: Column
    errors: dict[int, str] = {}  # by row


class Births(Record):
    """Agents `first`, `first + 1`, and so on."""

    first: int
    lineages: list[str]
    groups: Column  # each agent's place in `lineages`
    parents: Column
    keys: Column


class Deaths(Record):
    ids: Column
    reason: str
    source: str = ""  # as for mail; empty if the agents stopped themselves
    causes: Column = None


class Failure(Record):
    """A step raised, and its kind's policy kept the run going."""

    agent: int
    outcome: Literal["restarted", "retired"]


class Events(Record):
    """What a tick did. The blocks of intents stand in resolution order."""

    intents: list[IntentBlock] = []
    messages: list[MessageBlock] = []
    asks: list[AskBlock] = []
    births: list[Births] = []
    deaths: list[Deaths] = []
    failures: list[Failure] = []
    refused: dict[int, str] = {}  # reasons, by the input's place in `admitted`


class Measures(Record):
    """Metrics and table rows. They are outside the chain, so adding one moves no digest."""

    metrics: dict[str, int | float] = {}
    tables: dict[str, list[dict[str, Any]]] = {}


class Digests(msgspec.Struct, frozen=True, gc=False):
    inputs: bytes
    events: bytes
    state: bytes
    chain: bytes


BEFORE_TICK_0 = bytes(32)


def digest(data: bytes | memoryview) -> bytes:
    return blake3(data).digest()


def link(chain: bytes, tick: int, parts: bytes) -> bytes:
    """The chain's head after `tick`, whose three digests are `parts`."""
    return blake3(chain + tick.to_bytes(8, "little") + parts).digest()


_inputs = msgspec.msgpack.Decoder(Inputs).decode
_events = msgspec.msgpack.Decoder(Events).decode
_measures = msgspec.msgpack.Decoder(Measures).decode
_blocks = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
_DETAIL = ("intents", "messages", "asks")
_DROPPED = pack("dropped")


def outline(events: bytes) -> bytes:
    """What compaction leaves of a tick's events: enough for a timeline's marks, and receipts."""
    blocks = _blocks(events)
    kept = {name: part for name, part in blocks.items() if name not in _DETAIL}
    return events if len(kept) == len(blocks) else pack({"dropped": True} | kept)


def is_outline(events: bytes) -> bool:
    return events.startswith(_DROPPED, 1)


class TickRecord(msgspec.Struct, frozen=True, gc=False):
    """One tick, with its three sections still packed."""

    tick: int
    digests: Digests
    packed_inputs: bytes
    packed_events: bytes
    packed_measures: bytes

    @classmethod
    def seal(
        cls, chain: bytes, tick: int, inputs: bytes, events: bytes, measures: bytes, state: bytes
    ) -> "TickRecord":
        parts = digest(inputs), digest(events), state
        digests = Digests(*parts, link(chain, tick, b"".join(parts)))
        return cls(tick, digests, inputs, events, measures)

    def inputs(self) -> Inputs:
        return _inputs(self.packed_inputs)

    def events(self) -> Events:
        return _events(self.packed_events)

    def measures(self) -> Measures:
        return _measures(self.packed_measures)


class Snapshot(Record):
    """A whole colony after a tick. Large parts that never change are blobs, named by digest."""

    record: TickRecord  # its events are the mail and the outcomes still to be delivered
    types: dict[str, tuple[str, str]]  # for each class name, where it lives and its fields
    metrics: dict[str, int | float]
    state: msgspec.Raw
    blobs: dict[bytes, bytes] = {}

    @property
    def tick(self) -> int:
        return self.record.tick
