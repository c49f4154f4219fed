"""`acrelake experiment`."""

from pathlib import Path

import typer

from .app import LakePath, open_lake
from .output import Format, FormatOption, print_rows, say

commands = typer.Typer(help="Register experiments, and see which are stale.", no_args_is_help=True)


@commands.command()
def add(context: typer.Context, file: Path, lake: LakePath = None) -> None:
    """Register an experiment from its YAML file. From then on, editing the file makes it stale."""
    experiment = open_lake(context, lake).experiments.add(file)
    say(f"Registered {experiment.id}; `acrelake refresh` runs it into {experiment.schema_name}.gold")


@commands.command("list")
def list_experiments(context: typer.Context, format: FormatOption = Format.table, lake: LakePath = None) -> None:
    """List each experiment, and why it is stale if it is."""
    print_rows(open_lake(context, lake).experiments.list(), format)
