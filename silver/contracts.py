"""What a record must be. pandera declares each rule; `compile_contract` turns them into expressions.

pandera's own validation makes a pass for each check and takes a second to import, so executors get only these.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import pandera.polars as pa
import polars as pl

from ..conf.flags import OPERATION_TYPES
from .herd.contract import OBSERVATION
from .measurement_contract import MEASUREMENT
from .rules import Contract, Rule, given, quoting

TELEMETRY = pa.DataFrameSchema(
    {
        "device_id": pa.Column(str, pa.Check.str_length(min_value=8, error="INVALID_DEVICE_ID")),
        "event_seq": pa.Column(int, pa.Check.ge(0, error="INVALID_SEQUENCE")),
        "latitude": pa.Column(float, pa.Check.in_range(-90, 90, error="LATITUDE_OUT_OF_RANGE")),
        "longitude": pa.Column(float, pa.Check.in_range(-180, 180, error="LONGITUDE_OUT_OF_RANGE")),
        "operation_type": pa.Column(str, pa.Check.isin(OPERATION_TYPES, error="INVALID_OPERATION")),
        "application_rate": pa.Column(float, pa.Check.ge(0, error="INVALID_RATE"), nullable=True),
        "width_m": pa.Column(float, pa.Check.in_range(0, 150, error="INVALID_WIDTH"), nullable=True),
        "yield_kg_ha": pa.Column(float, pa.Check.ge(0, error="INVALID_VALUE"), nullable=True),
        "moisture_pct": pa.Column(float, pa.Check.ge(0, error="INVALID_VALUE"), nullable=True),
        "working": pa.Column(bool, nullable=True),
    },
    name="telemetry/1",
)

# For each kind of check: the test that a value must pass, and what to say of one that does not.
_CHECKS: dict[str, Callable[[pl.Expr, dict[str, Any]], tuple[pl.Expr, str]]] = {
    "greater_than_or_equal_to": lambda value, of: (value >= of["min_value"], f"is below {of['min_value']}"),
    "in_range": lambda value, of: (
        value.is_between(of["min_value"], of["max_value"]),
        f"is not between {of['min_value']} and {of['max_value']}",
    ),
    "isin": lambda value, of: (
        value.is_in(list(of["allowed_values"])),
        f"is not one of {', '.join(map(str, of['allowed_values']))}",
    ),
    "str_length": lambda value, of: (
        value.str.len_chars() >= of["min_value"],
        f"has fewer than {of['min_value']} characters",
    ),
}


def compile_contract(schema: pa.DataFrameSchema) -> Contract:
    """Rules over rows whose columns are typed, and whose given values are kept (see `rules.keep_given`)."""
    return Contract(
        str(schema.name), [rule for name, column in schema.columns.items() for rule in _rules(name, column)]
    )


def _rules(name: str, column: pa.Column) -> Iterator[Rule]:
    value = pl.col(name)
    # The text is only looked at where the typed value is null, which is rare.
    blank = (pl.when(value.is_null()).then(given(name)).cast(pl.String).str.strip_chars() == "").fill_null(True)
    if not column.nullable:
        yield Rule("MISSING_FIELD", value.is_null() & blank, pl.lit(f"{name} is missing"))
    words = {"Int64": "a whole number", "Float64": "a number", "Boolean": "true or false"}
    yield Rule("INVALID_VALUE", ~blank, quoting(name, f"is not {words.get(str(column.dtype), column.dtype)}"))
    for check in column.checks:
        passes, complaint = _CHECKS[str(check.name)](value, check.statistics)
        yield Rule(str(check.error), ~passes, quoting(name, complaint))


@cache
def compiled() -> dict[str, Contract]:
    """Every contract, by the kind of record that it checks."""
    return {
        str(schema.name).split("/")[0]: compile_contract(schema) for schema in (TELEMETRY, OBSERVATION, MEASUREMENT)
    }
