"""Each kind of event in a few words, the same for `show` and `why`."""

from ...traces.events import Plain
from ...traces.plain import TAG, brief
from ...traces.records import WORLD


def intent(row: Plain) -> str:
    if row["applied"]:
        fate = "applied" + ("" if row["result"] is None else f", giving {brief(row['result'])}")
    else:
        fate = f"rejected ({row['reason']})"
        fate += "" if row["winner"] is None else f", beaten by agent {row['winner']}"
    return f"intended {brief(row['intent'])}: {fate}"


def got(row: Plain) -> str:
    sender = f"the world ({row['source']})" if row["sender"] == WORLD else f"agent {row['sender']}"
    topic = "" if row["topic"] is None else f" on topic {row['topic']!r}"
    return f"got {brief(row['message'])} from {sender}{topic}"


def sent(row: Plain) -> str:
    to = f"agent {row['to']}" if row["topic"] is None else f"topic {row['topic']!r}"
    return f"sent {brief(row['message'])} to {to}"


def asked(row: Plain) -> str:
    return f"asked agent {row['callee']} {brief(row['question'])}: {_end(row['reply'], row)}"


def answered(row: Plain) -> str:
    return f"was asked {brief(row['question'])} by agent {row['asker']}: {_end(row['reply'], row)}"


def effect(row: Plain) -> str:
    return f"called {brief({**row['request'], TAG: row['name']})}: {_end(row['result'], row)}"


def admitted(row: Plain) -> str:
    if row["type"] == "setting":
        return f"{row['key']} was set to {brief(row['value'])}"
    if row["type"] == "effect":
        return f"the reply came to agent {row['agent']}, which at tick {row['tick']} {effect(row)}"
    to = "" if row["to"] is None else f" for agent {row['to']}"
    refused = "" if row["refused"] is None else f": refused ({row['refused']})"
    return f"input {brief(row['value'])} came{to}{refused}"


def birth(row: Plain) -> str:
    return "was born" + ("" if row["parent"] is None else f" to agent {row['parent']}")


def death(row: Plain) -> str:
    by = f" by {row['source']}" if row["source"] else ""
    if row["cause"] is not None and not row["source"].startswith("input "):
        by += f" of agent {row['cause']}"
    return f"died ({row['reason']}){by}"


def failure(outcome: str) -> str:
    return f"raised an error, and was {outcome}"


def _end(result: object, row: Plain) -> str:
    return brief(result) if row["error"] is None else f"failed ({row['error']})"


def explained(value: object) -> list[str]:
    """An agent's own explanation: a line for each entry, or a table for a list of alike rows."""
    if not isinstance(value, dict) or TAG in value:
        return [] if value is None else [brief(value)]
    lines = []
    for name, item in value.items():
        rows = item if isinstance(item, list) else []
        if not rows or not all(isinstance(r, dict) and r.keys() == rows[0].keys() for r in rows):
            lines.append(f"{name}  {brief(item)}")
            continue
        cells = [list(map(str, rows[0]))]
        cells += [
            [f"{x:.3f}" if isinstance(x, float) else brief(x) for x in r.values()] for r in rows
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += [str(name), *("  " + "  ".join(map(str.rjust, row, widths)) for row in cells)]
    return lines
