"""The service's log: readable lines on a terminal, and JSON lines elsewhere."""

import logging
import sys

import structlog


def configure() -> None:
    terminal = sys.stderr.isatty()
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(),
            structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
            structlog.processors.format_exc_info,
        ],
        processor=structlog.dev.ConsoleRenderer(repr_native_str=True)
        if terminal
        else structlog.processors.JSONRenderer(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], force=True)
