"""The `[server]` table: where the bodies log in, and at what pace. None of it enters a digest."""

import ipaddress
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from ...runtime.errors import nearest
from ...traces.errors import UsageError

EMBEDDED = "embedded"
USUAL_PORT = 25565
THROTTLED_SECONDS = 4.5  # Paper lets one login in every 4 s from any address but loopback


class Server(msgspec.Struct, frozen=True, omit_defaults=True):
    host: str = EMBEDDED
    #: By default the usual one, and a free one for the embedded server.
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    #: By default the one that the server says it runs.
    version: Annotated[str, Meta(max_length=32)] | None = None
    auth: Literal["offline", "microsoft"] = "offline"
    ticks_per_second: Annotated[float, Meta(ge=0.01, le=20)] = 5.0
    #: Seconds between logins.
    login_gap: Annotated[float, Meta(ge=0, le=600)] | None = None
    #: The side of the embedded server's meadow, in blocks.
    size: Annotated[int, Meta(ge=16, le=1024)] = 96

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        """No message repeats a value, since it may be a password in the wrong place."""
        types = {field.name: field.type for field in msgspec.structs.fields(cls)}
        fields = {}
        for key, value in table.items():
            if key not in types:
                raise UsageError(f"unknown key 'server.{key}'; {nearest(str(key), types)}")
            if key == "version" and isinstance(value, float):
                raise UsageError('server.version must be in quotes, as in "1.20"')
            try:
                fields[key] = msgspec.convert(value, types[key])
            except msgspec.ValidationError as error:
                hint = "offline or microsoft" if key == "auth" else error
                raise UsageError(f"server.{key}: {hint}") from None
        server = cls(**fields)
        if not re.fullmatch(r"[\w.-]{1,253}", server.host, re.ASCII) and not _ip(server.host):
            raise UsageError(
                f"server.host must be {EMBEDDED}, a host's name or an IP address; "
                "a port goes in server.port"
            )
        if server.embedded and (server.auth != "offline" or server.version):
            key = "version" if server.version else "auth"
            raise UsageError(f"server.{key} is for a server of your own; set server.host too")
        return server

    @property
    def embedded(self) -> bool:
        return self.host == EMBEDDED

    @property
    def seconds_between_logins(self) -> float:
        if self.login_gap is not None:
            return self.login_gap
        address = _ip(self.host)
        local = address.is_loopback if address else self.host in (EMBEDDED, "localhost")
        return 0.0 if local else THROTTLED_SECONDS

    def address(self) -> dict[str, Any]:
        """The settings that decide who is called and with whose account, by config key."""
        if self.embedded:
            return {}
        given = msgspec.to_builtins(self)
        return {f"server.{key}": given[key] for key in ("host", "port", "auth") if key in given}


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return None if "%" in host else ipaddress.ip_address(host)
    except ValueError:
        return None
