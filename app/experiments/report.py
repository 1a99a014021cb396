"""A sweep's report: one HTML file, with no script and nothing to fetch."""

import itertools
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from . import intervals, plots
from .gates import Finding
from .intervals import Estimate
from .job import FINISHED, SERIES_POINTS, Result, spaced
from .journal import MEANS, RECEIPT, TABLE
from .plan import Cell, Design, label_of, spell_point, spell_run
from .plots import COLOURS, Curve, Strip, number
from .receipts import Receipt
from .table import Mean, Row, Sweep

MAX_METRICS = 24
MAX_STRIPS = 40
MAX_LISTED = 200

_STYLE = """
:root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1b2029;--soft:#5b6472;
--rule:#e2e5ea;--pass:#177245;--partial:#8f6200;--fail:#b3261e;--c0:#2563c9;--c1:#d9631e;
--c2:#13896b;--c3:#b4439a;--c4:#a38300;--c5:#6e56cf;--c6:#1596b8;--c7:#6b7280}
@media(prefers-color-scheme:dark){:root{--page:#101318;--card:#191d24;--ink:#e6e9ee;--soft:#9aa4b2;
--rule:#2c323c;--pass:#58c98b;--partial:#e3b341;--fail:#ff8078;--c0:#6ca6ff;--c1:#ff9a57;
--c2:#43c9a3;--c3:#ea85d2;--c4:#dcc04a;--c5:#a996ff;--c6:#5ad0ee;--c7:#aab2bf}}
*{box-sizing:border-box}
body{margin:0 auto;padding:2rem 1rem;max-width:72rem;background:var(--page);color:var(--ink);
font:15px/1.5 system-ui,sans-serif}
h1{margin:0;font-size:1.7rem}h2{margin:0 0 .6rem;font-size:1.1rem}
h1,h2,p,li,code{overflow-wrap:anywhere}p{margin:.3rem 0}
section{margin-top:1rem;padding:1.1rem 1.3rem;background:var(--card);border:1px solid var(--rule);
border-radius:10px}
.soft,figcaption,th{color:var(--soft)}figcaption,th,.legend{font-size:.85rem}
.pair{display:grid;gap:1rem 2rem;
grid-template-columns:repeat(auto-fill,minmax(min(24rem,100%),1fr))}
.stack{display:grid;gap:1rem;align-content:start}
figure{margin:0}figcaption{margin-bottom:.3rem}svg{display:block;width:100%;height:auto}
svg text{fill:var(--soft);font-size:12px}svg g text{fill:var(--ink)}
.rule{stroke:var(--rule)}.band{fill:currentColor;opacity:.16}
polyline{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round}
.run{fill:currentColor;opacity:.35}.mean{fill:currentColor;stroke:var(--card);stroke-width:1.5}
.interval{stroke:currentColor;stroke-width:3;stroke-linecap:round}
.zone{fill:var(--pass);opacity:.1}
.threshold{stroke:var(--pass);stroke-width:1.5;stroke-dasharray:4 3}
.legend{display:flex;flex-wrap:wrap;gap:0 1rem;margin:.3rem 0 0;padding:0;list-style:none}
.legend i{display:inline-block;width:.9rem;height:.25rem;margin-right:.35rem;vertical-align:middle;
border-radius:2px;background:currentColor}
.verdict{padding:.1em .5em;border:1.5px solid;border-radius:6px;font-size:.8em;font-weight:700;
vertical-align:.1em;white-space:nowrap}
.PASS{color:var(--pass)}.PARTIAL{color:var(--partial)}.FAIL{color:var(--fail)}
.WITHHELD{color:var(--soft)}
.scroll{overflow-x:auto}table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}
th,td{padding:.4rem 1.2rem .4rem 0;border-bottom:1px solid var(--rule);
text-align:left;vertical-align:top}
th{font-weight:600}tr:last-child td{border:0}
small{display:block;color:var(--soft);white-space:nowrap}code{font:.85rem ui-monospace,monospace}
""" + "".join(f".c{n}{{color:var(--c{n})}}" for n in range(COLOURS))


def page(design: Design, sweep: Sweep, results: list[Result], receipt: Receipt | None) -> str:
    """`results` are in the order of the sweep's runs."""
    finished: list[list[Result]] = [[] for _ in design.cells]
    for run, result in zip(sweep.runs, results, strict=True):
        if result.finished:
            finished[run.cell].append(result)
    means: dict[str, dict[int, Mean]] = {gate.metric: {} for gate in design.gates}
    for mean in sweep.means:
        means.setdefault(mean.metric, {})[mean.cell] = mean
    means = {name: cells for name, cells in means.items() if cells}  # the gates' come first
    shown = dict(itertools.islice(means.items(), MAX_METRICS))
    seeds = f"{len(design.seeds):,} seed" + "s" * (len(design.seeds) > 1)
    cells = f" in each of {len(design.cells):,} cells" * (len(design.cells) > 1)
    body = [
        f"<h1>{escape(design.name)} {_badge(sweep.verdict) if sweep.verdict else ''}</h1>",
        f'<p class="soft">{sweep.finished:,} of {len(sweep.runs):,} runs finished: '
        f"{seeds}{cells}. Means are over finished runs, and their bars and "
        "bands are 95% intervals (Student's t).</p>",
        _gates(sweep.findings),
        _unfinished(sweep),
        _summary(design, finished, shown),
        *(_metric(design, finished, name, cells) for name, cells in shown.items()),
        _more(len(means) - MAX_METRICS, "metrics", MEANS),
        _provenance(design, sweep, receipt),
    ]
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{escape(design.name)}: a Tickwork sweep</title><style>{_STYLE}</style></head>"
        f"<body>{''.join(body)}</body></html>\n"
    )


def _gates(findings: list[Finding]) -> str:
    parts = []
    for gate, group in itertools.groupby(findings[:MAX_STRIPS], lambda finding: finding.gate):
        lines, rows = [], []
        for finding in group:
            lines.append(f"<p>{_badge(finding.verdict)} {escape(str(finding))}.</p>")
            if finding.estimate is not None:
                estimate = Estimate(finding.estimate, finding.low, finding.high)
                rows.append(Strip(spell_point(_brief(finding.settings)), 0, estimate))
        plot = plots.strips(gate.quantity, rows, (gate.at_least, gate.at_most)) if rows else ""
        parts.append(f"<div>{''.join(lines)}</div><div>{plot}</div>")
    more = _more(len(findings) - MAX_STRIPS, "findings", RECEIPT)
    return _section("Gates", f'<div class="pair">{"".join(parts)}</div>{more}') if parts else ""


def _unfinished(sweep: Sweep) -> str:
    causes: dict[tuple[str, str], list[Row]] = {}
    for run in sweep.runs:
        if run.status not in FINISHED:
            causes.setdefault((run.status, run.note), []).append(run)
    rows = [
        map(escape, (status, f"{len(runs):,}", why, _name(runs[0])))
        for (status, why), runs in list(causes.items())[:MAX_STRIPS]
    ]
    listed = _table(["status", "runs", "why", "the first"], rows)
    more = _more(len(causes) - len(rows), "causes", TABLE)
    return _section("Not finished", listed + more) if causes else ""


def _name(run: Row) -> str:
    return spell_run(run.seed, label_of(run.arm, _brief(run.settings)))


def _summary(
    design: Design, finished: list[list[Result]], means: dict[str, dict[int, Mean]]
) -> str:
    rows = []
    for n, cell in enumerate(design.cells[:MAX_LISTED]):
        runs = len(finished[n])
        entries = (_entry(cells[n], runs) if n in cells else "" for cells in means.values())
        rows.append([escape(_label(cell)), f"{runs:,}", *entries])
    more = _more(len(design.cells) - MAX_LISTED, "cells", MEANS)
    return _section("Last values", _table(["cell", "runs", *means], rows) + more)


def _entry(mean: Mean, runs: int) -> str:
    spread, notes = 0.0, []
    if mean.low is not None and mean.high is not None and mean.low < mean.high:
        spread = mean.high - mean.mean
        notes.append(f"{number(mean.low, spread)} to {number(mean.high, spread)}")
    if mean.runs < runs:
        notes.append(f"recorded by {mean.runs:,} of the runs")
    return number(mean.mean, spread) + "".join(f"<small>{note}</small>" for note in notes)


def _metric(design: Design, finished: list[list[Result]], name: str, means: dict[int, Mean]) -> str:
    numbers = list(means)[:MAX_STRIPS]
    rows = [
        Strip(
            _label(design.cells[n]),
            place if len(means) <= COLOURS else 0,
            _estimate(means[n]),
            [result.metrics[name] for result in finished[n] if name in result.metrics],
        )
        for place, n in enumerate(numbers)
    ]
    responses = [_response(design, name, means, key) for key in design.cells[0].settings]
    responses = list(filter(None, responses))
    height = 2.3 * plots.HEIGHT if len(responses) == 1 else plots.HEIGHT
    dots = _first(plots.MAX_DOTS, max(len(row.values) for row in rows), "runs")
    caption = f"Last value{_first(len(rows), len(means), 'cells')}; a dot is a run{dots}"
    figures = [_figure(caption, plots.strips(f"{name}: last values", rows, height=height))]
    spread = [list(means)[at] for at in spaced(len(means) - 1, COLOURS - 1)]
    lines = [
        Curve(place, _over_time(design.cells[n], finished[n], name))
        for place, n in enumerate(spread)
    ]
    caption = "Over time" + f" ({len(spread)} of {len(means):,} cells)" * (len(spread) < len(means))
    legend = _legend([_label(design.cells[n]) for n in spread])
    figures.append(_figure(caption, plots.curves(f"{name} over time", "tick", lines) + legend))
    figures += responses
    if len(figures) == 3:  # the strips are the tallest, so the other two stand beside them
        figures[1:] = [f'<div class="stack">{"".join(figures[1:])}</div>']
    return _section(name, f'<div class="pair">{"".join(figures)}</div>')


def _over_time(cell: Cell, results: list[Result], name: str) -> list[tuple[float, Estimate]]:
    table = np.array([np.frombuffer(r.series[name], "<f8") for r in results if name in r.series])
    samples = (column[~np.isnan(column)].tolist() for column in table.T)
    ticks = spaced(cell.config["ticks"], SERIES_POINTS)
    return [(t, intervals.mean(sample)) for t, sample in zip(ticks, samples, strict=True) if sample]


def _response(design: Design, name: str, means: dict[int, Mean], key: str) -> str:
    """The last value against a setting that takes three numbers or more."""
    values = [mean.settings[key] for mean in means.values()]
    if not all(type(v) in (int, float) and np.isfinite(v) for v in values) or len(set(values)) < 3:
        return ""
    groups: dict[str, list[tuple[float, Estimate]]] = {}
    for mean in sorted(means.values(), key=lambda mean: mean.settings[key]):
        others = {other: value for other, value in mean.settings.items() if other != key}
        label = label_of(mean.arm, _brief(others))
        groups.setdefault(label, []).append((mean.settings[key], _estimate(mean)))
    lines = [Curve(*pair) for pair in enumerate(groups.values())][:COLOURS]
    plot = plots.curves(f"{name} against {key}", key, lines, dotted=True)
    caption = f"Last value against {key}" + _first(len(lines), len(groups), "lines")
    return _figure(caption, plot + _legend(list(groups)[:COLOURS]))


def _provenance(design: Design, sweep: Sweep, receipt: Receipt | None) -> str:
    code = design.code
    facts = {
        "first run": sweep.runs[0].command,
        "commit": f"{code.commit}{', with changes' * code.dirty}" if code.commit else "unknown",
        "source hash": code.source_hash,
        **code.model_files,
        "made with": ", ".join(f"{name} {version}" for name, version in code.versions.items()),
        **{name: f"{count:,}" for name, count in sweep.usage.items()},
        **({"receipt": receipt.hash} if receipt else {}),
    }
    rows = [[escape(name), f"<code>{escape(fact)}</code>"] for name, fact in facts.items() if fact]
    return _section("What made it", _table([], rows))


def _estimate(mean: Mean) -> Estimate:
    return Estimate(mean.mean, mean.low, mean.high)


def _label(cell: Cell) -> str:
    return label_of(cell.arm, _brief(cell.settings)) or "all runs"


def _brief(settings: dict[str, Any]) -> dict[str, Any]:
    """With each key cut to its last word, if that is enough to tell them apart."""
    brief = {key.rpartition(".")[2]: value for key, value in settings.items()}
    return brief if len(brief) == len(settings) else settings


def _first(shown: int, count: int, what: str) -> str:
    return f" (the first {shown} of {count:,} {what})" * (shown < count)


def _more(count: int, what: str, file: str) -> str:
    return f'<p class="soft">{count:,} more {what} are in {file}.</p>' * (count > 0)


def _badge(verdict: str) -> str:
    return f'<span class="verdict {verdict}">{verdict}</span>'


def _legend(labels: list[str]) -> str:
    items = [f'<li><i class="c{n}"></i>{escape(label)}</li>' for n, label in enumerate(labels)]
    return f'<ul class="legend">{"".join(items)}</ul>' * (len(items) > 1)


def _figure(caption: str, html: str) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{html}</figure>"


def _section(title: str, html: str) -> str:
    return f"<section><h2>{escape(title)}</h2>{html}</section>"


def _table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """The header is text, and the rows are HTML."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="scroll"><table>{f"<tr>{head}</tr>" * bool(head)}{body}</table></div>'
