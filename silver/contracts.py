"""What a record must be. pandera declares each rule; `compile_contract` turns them into expressions.

pandera's own validation makes a pass for each check and takes a second to import, so executors get only these.
"""

from collections.abc import Iterator
from functools import cache

import pandera.polars as pa

from ..conf.flags import OPERATION_TYPES
from .herd.contract import OBSERVATION
from .measurement_contract import MEASUREMENT
from .remarks.contract import REMARK
from .rules import Check, Contract, Rule, value_rules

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


def compile_contract(schema: pa.DataFrameSchema) -> Contract:
    """Rules over rows whose columns are typed, and whose given values are kept (see `rules.keep_given`)."""
    return Contract(
        str(schema.name), [rule for name, column in schema.columns.items() for rule in _rules(name, column)]
    )


def _rules(name: str, column: pa.Column) -> Iterator[Rule]:
    checks = (Check(str(check.error), str(check.name), check.statistics) for check in column.checks)
    return value_rules(name, column.dtype, checks, nullable=column.nullable)


@cache
def compiled() -> dict[str, Contract]:
    """Every contract, by the kind of record that it checks."""
    return {
        str(schema.name).split("/")[0]: compile_contract(schema)
        for schema in (TELEMETRY, OBSERVATION, MEASUREMENT, REMARK)
    }
