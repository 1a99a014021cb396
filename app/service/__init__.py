"""A colony that runs until it is stopped, behind an HTTP API."""
