"""Read-only SQL without a JVM, by the DataFusion engine inside delta-rs."""

import re
from collections.abc import Callable, Iterator, Sequence

import polars as pl
from arro3.core import Table as ArrowTable
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError

from ..conf.errors import AcrelakeError
from .tables import Table, View, mentioned

# DataFusion runs one statement a call, and any that writes (COPY, CREATE, EXPLAIN ANALYZE) starts otherwise.
_READS = re.compile(r"(?:[\s(]|--[^\r\n]*+|/\*(?:(?!/\*).)*?\*/)*+(select|with|values|describe|show)\b", re.I | re.S)
ONLY_READS = "`sql` only reads: start the query with SELECT, WITH or DESCRIBE."
_LISTS_TABLES = re.compile(r"^\s*show\b|information_schema", re.I)


def verb(query: str) -> str:
    """The word that a query starts with, which must be one that reads."""
    if not (found := _READS.match(query)):
        raise AcrelakeError(ONLY_READS)
    return found[1].lower()


def answer(
    query: str, relations: Sequence[Table | View], open_table: Callable[[Table], DeltaTable]
) -> Iterator[pl.DataFrame]:
    """Run a query, opening only the tables that it names."""
    verb(query)
    named = [each for each in relations if mentioned(each.name, query) or _LISTS_TABLES.search(query)]
    tables = {table.name: table for each in named for table in (each.tables if isinstance(each, View) else [each])}
    engine = QueryBuilder()
    engine.execute("SET datafusion.catalog.information_schema = true").read_all()
    for schema in {name.split(".")[0] for name in [*tables, *(each.name for each in named)]}:
        engine.execute(f"CREATE SCHEMA {schema}").read_all()
    for name, table in tables.items():
        engine.register(name, open_table(table))
    for view in named:
        if isinstance(view, View):
            engine.execute(f"CREATE VIEW {view.name} AS {view.sql}").read_all()
    try:
        batches = engine.execute(query)
        yield pl.DataFrame(ArrowTable.from_batches([], schema=batches.schema))
        yield from map(pl.DataFrame, batches)
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        if isinstance(error, DeltaError) and re.search(r"table '.*' not found|failed to resolve schema", cause):
            cause += f"; the tables are {', '.join(each.name for each in relations)}"
        raise AcrelakeError(f"The query failed: {cause}.") from None
