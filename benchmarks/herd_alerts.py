"""Recall and false alerts on simulated herds, beside the plain rules: mean imputation, and no floor under the MAD.

    python benchmarks/herd_alerts.py [--seeds 101 102 103 104 105] [--cows 200] [--days 90]

It calls the Arrow functions that Gold runs, without Spark. The defaults were chosen on seeds below 100.
"""

import argparse

import polars as pl

from acrelake.conf.settings import load_settings
from acrelake.gold.herd.alerts import alerts
from acrelake.gold.herd.baselines import animal_days
from acrelake.gold.herd.days import sensor_days
from acrelake.pipelines.simulator import Herd, simulate_herd
from acrelake.silver.references.herd import ANIMALS, LOCATIONS

# What each rule is there to find, and what else makes it true.
EVENTS = {
    "HeatSignature": ["estrus"],
    "RuminationDrop": ["illness"],
    "ThermalStress": ["fever", "hot day"],
    "SensorSilent": ["dead collar"],
    "HerdHeatStress": ["hot day"],
}


def raised(herd: Herd, *, plain: bool) -> pl.DataFrame:
    settings = load_settings()
    days, baseline = settings.herd.days, settings.herd.baseline
    if plain:
        days = days.model_copy(update={"profile_days": 0})
        baseline = baseline.model_copy(update={"mad_floor_share": 0, "mad_floor": {}})
    sensors = sensor_days(herd.observations(), LOCATIONS.table.of([]), settings.metrics, days)
    graded = animal_days(sensors, settings.metrics, baseline)
    return alerts(graded, sensors, ANIMALS.table.of([]), settings.herd.alerts)


def tally(herd: Herd, *, plain: bool) -> pl.DataFrame:
    """An event is found by an alert on any day that it touches. An alert on no such day is false."""
    found, counts = raised(herd, plain=plain), []
    events = herd.planted.with_row_index().with_columns(day=pl.date_ranges("first_day", "last_day")).explode("day")
    for rule, causes in EVENTS.items():
        own, sought = found.filter(rule=rule), events.filter(event=causes[0])
        true = events.filter(pl.col("event").is_in(causes))
        false = own.join(true, on=["animal_id", "day"], how="anti").join(
            true.filter(event="hot day"), on="day", how="anti"
        )
        hit = sought.join(own, on=["animal_id", "day"], nulls_equal=True)
        counts.append((rule, sought["index"].n_unique(), hit["index"].n_unique(), false.height))
    return pl.DataFrame(counts, schema=["rule", "planted", "found", "false"], orient="row")


def main(seeds: list[int], cows: int, days: int) -> None:
    herds = [simulate_herd(cows, days, seed=seed) for seed in seeds]
    ours, plain = (
        pl.concat(tally(herd, plain=plain) for herd in herds).group_by("rule", maintain_order=True).sum()
        for plain in (False, True)
    )
    hundreds = len(seeds) * cows * (days - load_settings().herd.baseline.least_days) / 100
    print(
        "| Rule | Planted | Recall | False per 100 cow-days | Plain: recall | Plain: false |\n|---|---|---|---|---|---|"
    )
    for (rule, planted, found, false), (_, _, plain_found, plain_false) in zip(ours.rows(), plain.rows(), strict=True):
        print(
            f"| `{rule}` | {planted:,} | {found / planted:.1%} | {false / hundreds:.3f} "
            f"| {plain_found / planted:.1%} | {plain_false / hundreds:.3f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103, 104, 105])
    parser.add_argument("--cows", type=int, default=200)
    parser.add_argument("--days", type=int, default=90)
    options = parser.parse_args()
    main(options.seeds, options.cows, options.days)
