"""The CPU time and peak memory of a whole `tickwork export`, and the speed of the environment."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import EXAMPLES, cpu_seconds, print_table

import tickwork

HERD, GOATS = EXAMPLES / "commons/herd.toml", EXAMPLES / "commons/commons.toml"
CASES = [
    ("20 actors", GOATS, 20, 5000),
    ("a cohort of 10,000", HERD, 10_000, 100),
    ("a cohort of 10,000", HERD, 10_000, 1000),
    ("`colony`", "colony", 300, 100),
]
ENV_TICKS = 200


def export(trace: Path, format: str) -> tuple[int, float, float]:
    command = [sys.executable, "-m", "tickwork", "export", trace, "--format", format, "--json"]
    command += ["--code", EXAMPLES / "commons", "--out", trace.with_suffix(f".{format}")]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    rows = sum(table["rows"] for table in json.load(process.stdout)["tables"].values())
    usage = os.wait4(process.pid, 0)[2]
    return rows, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def exports(folder: Path):
    for number, (name, config, count, ticks) in enumerate(CASES):
        # In a process of its own, since a child's peak memory starts from its parent's.
        trace = folder / f"{number}.trace"
        command = [sys.executable, "-m", "tickwork", "run", config, "--ticks", str(ticks)]
        command += ["--set", f"agents.0.count={count}", "--out", trace]
        subprocess.run(command, capture_output=True, check=True)
        (rows, parquet, memory), (_, csv, _) = export(trace, "parquet"), export(trace, "csv")
        yield (
            name,
            f"{ticks:,}",
            f"{rows:,}",
            f"{parquet:.1f} s",
            f"{csv:.1f} s",
            f"{memory:.0f} MiB",
        )


def steps(folder: Path, count: int):
    env = tickwork.parallel_env(
        lambda step: 1.0, ticks=ENV_TICKS, set={"agents.0.count": count}, out=folder
    )
    taken = []

    def episode():
        env.reset(seed=0)
        taken.clear()
        while env.agents:
            taken.append(len(env.agents))
            env.step(dict.fromkeys(env.agents, len(taken) % 4))

    seconds = min(cpu_seconds(episode) for _ in range(3))
    return count, f"{len(taken) / seconds:,.0f}", f"{sum(taken) / seconds:,.0f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(("run", "ticks", "rows", "Parquet", "CSV", "peak memory"), exports(Path(name)))
        print()
        header = "founders", "steps a second", "agents' steps a second"
        print_table(header, (steps(Path(name), count) for count in (10, 300)))
