"""`demo`, `ingest`, `refresh`, `status` and `sql`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..delivery import Delivery
from .app import LakePath, open_lake
from .flags import (
    Animal,
    As,
    Crs,
    Date,
    DateOrder,
    EffectiveFrom,
    IdColumn,
    Layer,
    Mapping,
    Operation,
    Source,
    TimeZone,
    given,
)
from .output import Format, FormatOption, counted, finish, print_accounts, print_holds, print_rows, say

commands = typer.Typer()


@commands.command()
def demo(
    context: typer.Context,
    lake: Annotated[str | None, typer.Option(metavar="PATH", help="A folder for it. Else ./demo-lake.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another farm.")] = 0,
) -> None:
    """Simulate a season on a farm, and run everything on it."""
    from ..demo import run_demo

    path = Path(lake or context.obj or "demo-lake")
    made, acreage = run_demo(path, seed)
    print_accounts(made.accounts())
    print()
    print_rows(acreage)
    print(f"\nThe farm is simulated. Try:\n  acrelake sql --lake {path} 'SELECT * FROM exp_demo_trial.gold'")


@commands.command()
def ingest(
    context: typer.Context,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, zips or URLs.")],
    kind: As = None,
    source: Source = None,
    crs: Crs = None,
    timezone: TimeZone = None,
    id_column: IdColumn = None,
    layer: Layer = None,
    effective_from: EffectiveFrom = None,
    operation: Operation = None,
    mapping: Mapping = None,
    animal: Animal = None,
    date_order: DateOrder = None,
    date: Date = None,
    no_refresh: Annotated[bool, typer.Option("--no-refresh", help="Only land the files.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if anything but IN_TRANSIT is held.")] = False,
    lake: LakePath = None,
) -> None:
    """Land files, refresh, and say what became of every record. Flags say what a file leaves out."""
    delivery = open_lake(context, lake).ingest(*paths, refresh=not no_refresh, **given(context))
    _print_delivery(delivery)
    finish(delivery.runs)
    if strict and delivery.accounts and any(hold.alarming for hold in delivery.accounts.holds):
        print("Records are held, and --strict allows none; see `acrelake quarantine list`.", file=sys.stderr)
        raise typer.Exit(1)


def _print_delivery(delivery: Delivery) -> None:
    known = counted(len(delivery.known), "document")
    if delivery.new:
        also = f"; {known} already in the lake" if delivery.known else ""
        say(f"Delivery {delivery.delivery_id}: {counted(len(delivery.new), 'document')}{also}")
    else:
        say(f"Nothing changed: {known} already in the lake" + (", as follows" if delivery.accounts else ""))
    if delivery.accounts:
        print_accounts(delivery.accounts)
    elif delivery.new:
        say("Landed in Bronze; `acrelake refresh` reads it")


@commands.command()
def refresh(
    context: typer.Context,
    full: Annotated[bool, typer.Option("--full", help="Rebuild everything from Bronze.")] = False,
    lake: LakePath = None,
) -> None:
    """Run what is stale, and nothing else."""
    runs = open_lake(context, lake).refresh(full=full)
    for ran in runs:
        if not ran.error:
            say(f"{ran.target} ran in {ran.seconds:.1f} s: {ran.reason}")
    if not runs:
        say("Everything is fresh")
    finish(runs)


@commands.command()
def status(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
    lake: LakePath = None,
) -> None:
    """Say what is stale and why, and what is held."""
    found = open_lake(context, lake).status()
    if as_json:
        print(json.dumps({"stale": found.stale} | asdict(found), indent=2))
        return
    for each in found.targets:
        if each.stale:
            name = f"{each.target} (experiment {each.experiment_id})" if each.experiment_id else each.target
            say(f"{name} is stale: {'; '.join(each.reasons)}")
    say("`acrelake refresh` runs them" if found.stale else "Everything is fresh")
    say("In quarantine:" if found.quarantine else "Nothing is in quarantine")
    print_holds(found.quarantine)


@commands.command()
def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="For example: SELECT * FROM gold.acreage. SHOW TABLES lists them.")],
    format: FormatOption = Format.table,
    lake: LakePath = None,
) -> None:
    """Answer a read-only query."""
    print_rows(open_lake(context, lake).sql(query, "polars"), format)
