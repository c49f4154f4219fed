"""Time telemetry to acreage, whole process, beside the stock pipeline, and check that the answers agree.

    python benchmarks/acreage.py [--fields 200] [--seed 7]

A field has about 10,000 events. The last field's telemetry is kept back for a second, daily load.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from acrelake.pipelines.simulator import Faults, simulate_farm
from acrelake.storage.jars import ensure_jars
from acrelake.storage.java import find_java

ACRELAKE = Path(sys.executable).with_name("acrelake")
STOCK = Path(__file__).with_name("stock_pipeline.py")
AGREEMENT = 0.005


def seconds(*command: str | Path) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - started


def keep_back_last_day(log: Path) -> Path:
    """Move the events of a machine's last field to a file of their own."""
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[:-10_000]))
    (daily := log.with_name("daily.jsonl")).write_bytes(b"".join(lines[-10_000:]))
    return daily


def disagreement(ours: Path, stock: Path) -> float:
    """The greatest relative difference in any field's swept or covered area."""
    areas = ["swept_m2", "covered_m2"]
    both = pl.read_delta(str(ours / "gold/acreage")).join(pl.read_delta(str(stock / "gold")), on="zone_id", how="full")
    ratios = both.select((pl.col(area) / pl.col(f"{area}_right") - 1).abs().fill_null(1) for area in areas)
    return max(ratios.max().row(0))


def main(fields: int, seed: int, folder: Path) -> None:
    os.environ["STOCK_JARS"] = os.pathsep.join(map(str, ensure_jars(find_java())))
    os.environ |= {"SCARF_NO_ANALYTICS": "true", "PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    seconds(ACRELAKE, "demo", "--lake", folder / "warm-up")  # Fills the caches that a first run leaves.
    faults = Faults(redrawn_field=False, state_plane_field=False)
    farm = simulate_farm(folder / "farm", fields=fields, side_m=515, operations=["plant"], faults=faults, seed=seed)
    ours, stock, (outlines,) = folder / "acrelake", folder / "stock", farm.boundaries
    daily = [keep_back_last_day(farm.telemetry[-1])]

    print(f"{farm.events:,} events in {fields:,} fields, on {os.cpu_count()} cores\n")
    print("| Whole process | Acrelake | Stock pipeline | Ratio | Areas differ by |\n|---|---|---|---|---|")
    for name, files in (("First load", [*farm.telemetry, *farm.late_uploads]), ("10,000 more events", daily)):
        mine = seconds(ACRELAKE, "ingest", "--lake", ours, outlines, *files)
        theirs = seconds(sys.executable, STOCK, stock, outlines, *files)
        apart = disagreement(ours, stock)
        print(f"| {name} | {mine:.1f} s | {theirs:.1f} s | {theirs / mine:.2f}x | {apart:.2%} at most |", flush=True)
        if apart > AGREEMENT:
            raise SystemExit("The answers disagree.")
    for command in (["status"], ["sql", "SELECT sum(covered_acres) FROM gold.acreage"], ["refresh"]):
        median = sorted(seconds(ACRELAKE, "--lake", ours, *command) for _ in range(5))[2]
        print(f"| `{command[0]}` with nothing stale | {median:.2f} s | | | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=int, default=200)
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.fields, options.seed, Path(scratch))
