"""Starting a run's agents with what those in another trace have learned."""

from collections.abc import Mapping
from typing import NamedTuple

from ..runtime import succession
from ..runtime.catalogue import Catalogue
from ..runtime.colony import Colony
from ..runtime.migrations import Migration
from ..traces.errors import UsageError
from ..traces.records import Parent, Provenance, Snapshot
from .config import Config, PathLike, find, is_trace
from .recompute import check_tick, opened


class Legacy(NamedTuple):
    """It becomes a part of tick 0, which is stored, so a replay has no need of its source."""

    source: Parent
    snapshot: Snapshot
    made: Provenance

    def bestow(self, colony: Colony) -> None:
        catalogue = Catalogue(colony.catalogue.loader)
        catalogue.add_all(group.kind for group in colony.census.groups)
        try:
            succession.inherit(
                colony, self.snapshot, Migration(self.snapshot, self.made, catalogue)
            )
        except UsageError as error:
            raise UsageError(f"cannot inherit from {self.source.file}: {error}") from error


def legacy(config: Config, source: PathLike | None) -> Legacy | None:
    """From the last snapshot of `source`. A trace that is repeated gives what it inherited."""
    if source is not None:
        with opened(source) as trace:
            snapshot = trace.snapshot(check_tick(trace, trace.head.tick), onward=True)
            where = Parent(trace.path.name, snapshot.tick, snapshot.record.digests.chain.hex())
            return Legacy(where, snapshot, trace.provenance)
    if not isinstance(config, Mapping) and is_trace(path := find(config)):
        with opened(path) as trace:
            if trace.origin.inherited:
                return Legacy(trace.origin.inherited, trace.snapshot(0), trace.origin)
    return None
