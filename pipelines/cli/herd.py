"""`acrelake herd`."""

from collections.abc import Iterator
from typing import Annotated

import polars as pl
import typer

from ..morning import MorningList
from .app import LakePath, open_lake
from .output import Format, FormatOption, counted, print_rows, say

commands = typer.Typer()

_LISTED = 20  # Nobody walks a longer list.
_FEVER_OVER_HERD = 3.0
_WORDS = {
    "HeatSignature": "is likely in heat",
    "RuminationDrop": "may be ill",
    "ThermalStress": "is running hot",
    "SensorSilent": "has a silent sensor",
}


@commands.command()
def herd(
    context: typer.Context,
    day: Annotated[str | None, typer.Option(metavar="DATE", help="A farm day. Else the newest whole one.")] = None,
    everything: Annotated[bool, typer.Option("--all", help=f"Every animal, not the first {_LISTED}.")] = False,
    format: FormatOption = Format.table,
    lake: LakePath = None,
) -> None:
    """The morning list: which animals to look at, and why."""
    opened = open_lake(context, lake)
    morning = opened.herd(day)
    if format != Format.table:
        print_rows(morning.alerts, format)
        return
    print_morning(morning, everything=everything)
    if "gold.alerts" in opened.status().stale:
        say("This list is stale; `acrelake refresh` brings it up to date")


def print_morning(morning: MorningList, *, everything: bool = False) -> None:
    if morning.day is None:
        say("The lake has no herd data; `acrelake ingest` reads ICAR files and sensor exports")
        return
    young = f", {morning.without_baseline:,} of them too new to have a normal" if morning.without_baseline else ""
    say(f"{morning.day:%A} {morning.day}: {counted(morning.animals, 'animal')} with enough data{young}")
    for barn in morning.quiet:
        say(str(barn))
    for line in _lines(morning.alerts, None if everything else _LISTED):
        say(line)
    if morning.alerts.is_empty():
        say("No alerts" if morning.animals else "Nothing can be said of that day")


def _lines(alerts: pl.DataFrame, limit: int | None) -> Iterator[str]:
    hot = alerts.filter(rule="HerdHeatStress")
    for location, evidence in hot.select("location_id", "evidence").rows():
        yield f"Hot day{f' at {location}' if location else ''}: {evidence}. Check fans, shade and water"
    animals = alerts.drop_nulls("animal_id")
    if limit:  # On a hot day the herd's line stands for every cow that is no hotter than the rest.
        animals = animals.join(
            hot.select("location_id", usual="score"),
            on="location_id",
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        as_the_rest = (pl.col("rule") == "ThermalStress") & (pl.col("score") < pl.col("usual") + _FEVER_OVER_HERD)
        animals = animals.filter(~as_the_rest.fill_null(False))
    filled = pl.when(pl.col("quality") == "Imputed").then(pl.lit(", some hours estimated")).otherwise(pl.lit(""))
    where = pl.format(" at {}", "location_id").fill_null("") if alerts["location_id"].n_unique() > 1 else pl.lit("")
    animals = animals.with_columns(
        who=pl.format("{} ({})", "name", "animal_id").fill_null(pl.col("animal_id")) + where,
        finding=pl.format("{}: {}{}", pl.col("rule").replace(_WORDS), "evidence", filled),
    )
    silent = pl.col("rule") == "SensorSilent"
    for heading, rows in (("Look at:", animals.filter(~silent)), ("Not watched:", animals.filter(silent))):
        lines = rows.group_by("who", maintain_order=True).agg(pl.col("finding").str.join("; and "))
        if lines.height:
            yield heading
        for place, (who, finding) in enumerate(lines.rows()[:limit], start=1):
            yield f"{place:>3}. {who} {finding}"
        if limit and lines.height > limit:
            yield f"     and {lines.height - limit:,} more; --all lists them"
