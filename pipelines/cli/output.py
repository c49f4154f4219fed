"""Rows and accounts, as text."""

import re
import shutil
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any

import polars as pl
import typer

from ...silver.accounts import Accounts, Hold
from ...silver.reasons import ADVICE
from ..runner import Ran

_ISO_UTC = "%Y-%m-%dT%H:%M:%S%.fZ"
_NOUNS = {"telemetry": "telemetry record", "boundary": "boundary", "file": "unread file"}
_NOTES_SHOWN = 10


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="json is one array of row objects.")]


def say(text: str) -> None:
    """Print a line. Control characters in users' text must not steer the terminal."""
    print(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text))


def print_rows(rows: pl.DataFrame, format: Format = Format.table) -> None:
    rows = rows.select(_plain(column, format) for column in rows)
    if format == Format.json:
        print(rows.write_json())
    elif format == Format.csv:
        sys.stdout.write(rows.write_csv())
    else:
        _print_table(rows)


def _plain(column: pl.Series, format: Format) -> pl.Series:
    """Times in ISO 8601 UTC, geometry as WKT, and other bytes as hexadecimal."""
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.convert_time_zone("UTC").dt.to_string(_ISO_UTC)
    if column.dtype == pl.Binary and column.name in ("geometry", "footprint"):
        import shapely

        shapes = shapely.from_wkb(column.to_numpy(), on_invalid="ignore")
        return pl.Series(column.name, shapely.to_wkt(shapes, rounding_precision=9).tolist(), pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype.is_decimal():
        return column.cast(pl.Float64)
    if column.dtype.is_nested() and format != Format.json:
        encoded = column.rename("v").to_frame().to_struct().struct.json_encode()
        return encoded.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None).rename(column.name)
    return column


def _print_table(rows: pl.DataFrame) -> None:
    widest = max(60, shutil.get_terminal_size((200, 0)).columns // 2)
    columns = []
    for column in rows:
        cells = [column.name, *(_cell(value, column.name, widest) for value in column)]
        width = max(map(len, cells))
        cells.insert(1, "-" * width)
        columns.append([cell.rjust(width) if column.dtype.is_numeric() else cell.ljust(width) for cell in cells])
    for line in zip(*columns, strict=True):
        say("  ".join(line).rstrip())


def _cell(value: Any, name: str, widest: int) -> str:
    if isinstance(value, float):
        degrees = re.search("longitude|latitude|west|south|east|north", name)
        return f"{value:.7f}" if degrees else f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.3g}"
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return text if len(text) <= widest else text[: widest - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else re.sub('(?<=r)y$', 'ie', noun) + 's'}"


def print_accounts(accounts: Accounts) -> None:
    for kind, account in accounts.kinds.items():
        fates = f"{account.committed:,} committed, {account.duplicate:,} duplicate, {account.quarantined:,} quarantined"
        discarded = f", {account.discarded:,} discarded" if account.discarded else ""
        say(counted(account.records, _NOUNS.get(kind, kind)) + (":" if kind == "file" else f": {fates}{discarded}"))
        print_holds(hold for hold in accounts.holds if hold.kind == kind)
    for note in accounts.notes[:_NOTES_SHOWN]:
        say(f"Note: {note}")
    if more := accounts.notes[_NOTES_SHOWN:]:
        say(f"and {len(more):,} more: SELECT detail FROM silver.validated WHERE state = 'note'")


def print_holds(holds: Iterable[Hold]) -> None:
    for hold in holds:
        say(f"  {hold.records:,} {hold.reason}: {ADVICE.get(hold.reason, 'see the detail')}")
        for example in hold.examples if hold.alarming else ():
            say(f"      {example}")


def finish(runs: Iterable[Ran]) -> None:
    """Name each experiment that failed, and exit with 1 if any did."""
    failed = [ran for ran in runs if ran.error]
    for ran in failed:
        print(f"{ran.target} failed: {ran.error}.", file=sys.stderr)
    if failed:
        raise typer.Exit(1)
