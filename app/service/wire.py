"""What a service sends to a peer that follows it."""

import msgspec

from ...traces.records import Digests, Provenance, Snapshot


class Beginning(msgspec.Struct):
    trace: str
    provenance: Provenance
    snapshot: Snapshot


class Entered(msgspec.Struct, array_like=True):
    packed_inputs: bytes
    digests: Digests


class Progress(msgspec.Struct):
    trace: str  # another name than before means that the service has rewound
    ticks: list[Entered]
