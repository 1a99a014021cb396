"""What a service and a peer that follows it agree on."""

import msgspec

from ...traces.encoding import pack
from ...traces.records import Digests, Epoch, Provenance, Snapshot, digest

TOKEN_VARIABLE = "TICKWORK_TOKEN"


def mark(epoch: Epoch) -> bytes:
    """Its number is not enough, since an epoch with no ticks can be replaced."""
    return digest(pack(epoch))


class Beginning(msgspec.Struct):
    trace: str
    provenance: Provenance
    snapshot: Snapshot
    epoch: bytes  # as in `Progress`


class Entered(msgspec.Struct, array_like=True):
    packed_inputs: bytes
    digests: Digests


class Progress(msgspec.Struct):
    trace: str  # another name than before means that the service has rewound
    ticks: list[Entered]
    epoch: bytes  # another than before means that a new epoch has begun
