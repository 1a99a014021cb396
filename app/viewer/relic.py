"""What is left of a tick whose epoch's code is not here: its records, and the snapshot before."""

from typing import Any

from ...traces.encoding import array_from_map, column_array, is_array, unpack
from ...traces.errors import UsageError
from ...traces.history import Happenings
from ...traces.plain import TAG, is_log, log_items
from ...traces.reader import Trace
from ...traces.records import is_outline
from ..timeline.scenes import AgentScene, doings
from ..timeline.seeker import to_plain


class Relic:
    """Who is alive, and what they did, is exact. Fields are those of tick `stored_at`."""

    def __init__(self, trace: Trace, tick: int) -> None:
        self._trace, self._snapshot = trace, trace.snapshot(tick)
        self._state = state = unpack(self._snapshot.state)
        self.record, self.stored_at = trace.stored(tick), self._snapshot.tick
        self.as_of = f" as of tick {self.stored_at}" * (self.stored_at < tick)
        self._kinds = {group["lineage"]: group["kind"] for group in state["groups"]}
        self._actors = {slot[0]: slot for slot in state["actors"]}
        names = [group["lineage"] for group in state["groups"]]
        #: By id, for all who have lived since the snapshot.
        self.lineage_of = {id: names[slot[2]] for id, slot in self._actors.items()}
        for number, cohort in state["cohorts"].items():
            self.lineage_of |= dict.fromkeys(array_from_map(cohort["ids"]).tolist(), names[number])
        dead: set[int] = set()
        for later in range(self.stored_at + 1, tick + 1):
            events = trace.stored(later).events()
            for births in events.births:
                groups = enumerate(column_array(births.groups).tolist(), births.first)
                self.lineage_of |= {id: births.lineages[group] for id, group in groups}
            dead.update(*(column_array(deaths.ids).tolist() for deaths in events.deaths))
        self.alive = sorted(self.lineage_of.keys() - dead)

    def population(self) -> dict[str, int]:
        counts = dict.fromkeys([*self._kinds, *self.lineage_of.values()], 0)
        for id in self.alive:
            counts[self.lineage_of[id]] += 1
        return counts

    def note(self, why: Exception) -> str:
        compacted = is_outline(self.record.packed_events)
        lacking = "compacted intents and mail" if compacted else "mail to topics"
        return f"This is from the records alone, with no map, observations or {lacking}: {why}."

    def world(self) -> dict[str, Any]:
        return self._fields(self._state["world"])

    def agent(self, id: int) -> tuple[str, dict[str, Any]]:
        """Its kind and fields. One that was born after the snapshot has none to show."""
        lineage = self.lineage_of[id]
        kind = self._kinds.get(lineage, lineage)
        if id in self._actors:
            raw = self._actors[id][3]
            solo = raw.keys() == {"member"}
            return kind, self._row(raw["member"], 0, 1) if solo else self._fields(raw)
        for cohort in self._state["cohorts"].values():
            ids = array_from_map(cohort["ids"])
            if (row := int(ids.searchsorted(id))) < len(ids) and ids[row] == id:
                return kind, self._row(cohort["state"], row, len(ids))
        return kind, {}

    def scene(self, id: int) -> AgentScene:
        tick, happened = self.record.tick, Happenings(self.record)
        if id not in self.alive and happened.death(id) is None:
            raise UsageError(f"agent {id} is not alive at tick {tick}")
        if id not in self.lineage_of:  # it died in the very tick of the snapshot
            self.lineage_of[id] = Relic(self._trace, max(tick - 1, 0)).lineage_of.get(id, "")
        kind, fields = self.agent(id)
        mail = []
        if tick and not happened.birth(id):
            migrated = self.stored_at == tick - 1  # or may have been, by an upgrade
            before = self._snapshot.record if migrated else self._trace.stored(tick - 1)
            mail = Happenings(before).mail(id, lambda topic: ())
        return AgentScene(
            tick=tick,
            digest=self.record.digests.chain.hex(),
            agent=id,
            kind=kind,
            lineage=self.lineage_of[id],
            state=to_plain(fields),
            observation=None,
            mail=mail,
            **doings(happened, id),
            explanation=None,
            description=None,
        )

    def _row(self, raw: dict[str, Any], row: int, size: int) -> dict[str, Any]:
        """Without the class, a column is known by its length."""
        return {
            name: value[row] if getattr(value, "shape", ())[:1] == (size,) else value
            for name, value in self._fields(raw).items()
        }

    def _fields(self, raw: dict[str, Any]) -> dict[str, Any]:
        return {name: self._value(value) for name, value in raw.items() if name != TAG}

    def _value(self, raw: Any) -> Any:
        """Arrays stay arrays, since a large one is only sized up."""
        if is_array(raw):
            return array_from_map(raw)
        if is_log(raw):
            raw = log_items(raw, self._snapshot.blobs)
        if isinstance(raw, dict):
            return {key: self._value(item) for key, item in raw.items()}
        return list(map(self._value, raw)) if isinstance(raw, list) else raw
