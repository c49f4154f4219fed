"""Row rules as Polars expressions, and the single pass that applies them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl


@dataclass(frozen=True)
class Rule:
    code: str
    broken: pl.Expr
    detail: pl.Expr


@dataclass(frozen=True)
class Contract:
    name: str
    """With its version, as in `telemetry/1`."""
    rules: Sequence[Rule]


class Check(NamedTuple):
    code: str
    name: str
    """As pandera names the check, and its `statistics`."""
    statistics: dict[str, Any]


# For each kind of check: the test that a value must pass, and what to say of one that does not.
_CHECKS: dict[str, Callable[[pl.Expr, dict[str, Any]], tuple[pl.Expr, str]]] = {
    "greater_than_or_equal_to": lambda value, of: (value >= of["min_value"], f"is below {of['min_value']}"),
    "less_than_or_equal_to": lambda value, of: (value <= of["max_value"], f"is above {of['max_value']}"),
    "str_matches": lambda value, of: (value.str.contains(f"^(?:{of['pattern']})$"), f"does not match {of['pattern']}"),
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
_TYPES = {"Int64": "a whole number", "Float64": "a number", "Boolean": "true or false", "Date": "an ISO 8601 date"}


def value_rules(name: str, dtype: object, checks: Iterable[Check], *, nullable: bool) -> Iterator[Rule]:
    """For a column that is typed, and whose given values are kept."""
    value = pl.col(name)
    # The text is only looked at where the typed value is null, which is rare.
    blank = (pl.when(value.is_null()).then(given(name)).cast(pl.String).str.strip_chars() == "").fill_null(True)
    if not nullable:
        yield Rule("MISSING_FIELD", value.is_null() & blank, pl.lit(f"{name} is missing"))
    yield Rule("INVALID_VALUE", ~blank, quoting(name, f"is not {_TYPES.get(str(dtype), dtype)}"))
    for check in checks:
        passes, complaint = _CHECKS[check.name](value, check.statistics)
        yield Rule(check.code, ~passes, quoting(name, complaint))


def given(column: str) -> pl.Expr:
    """The value as the file had it, which `keep_given` sets aside before it is typed."""
    return pl.col(f"given {column}")


def keep_given(rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    return rows.with_columns(
        (pl.col(name) if name in rows.schema else pl.lit(None)).alias(f"given {name}") for name in columns
    )


def quoting(column: str, complaint: str) -> pl.Expr:
    """A detail such as `latitude 91 is not between -90 and 90`."""
    return pl.concat_str(pl.lit(f"{column} "), given(column).cast(pl.String).str.head(80), pl.lit(f" {complaint}"))


def typed(rows: pl.DataFrame, column: str, kind: pl.DataType) -> pl.Expr:
    """A column as its contract's type; null where it is absent, blank, or not of that type."""
    value = pl.col(column) if column in rows.schema else pl.lit(None, kind)
    if rows.schema.get(column) != pl.String:
        value = value.cast(kind, strict=False)
    elif kind == pl.String:
        value = value.str.strip_chars().replace("", None)
    elif kind == pl.Boolean:
        words = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
        value = value.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
    elif kind.is_integer():
        value = value.str.strip_chars().str.strip_suffix(".0").cast(kind, strict=False)
    else:
        value = value.str.strip_chars().cast(kind, strict=False)
    return (pl.when(value.is_finite()).then(value) if kind.is_float() else value).alias(column)


def sort_out(rows: pl.DataFrame, rules: Sequence[Rule]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that break no rule; and the `record`, `reasons` and `detail` of the others."""
    broken = rows.select(pl.any_horizontal(rule.broken for rule in rules).fill_null(False)).to_series()
    if not broken.any():
        return rows, pl.DataFrame(schema={"record": pl.Int64, "reasons": pl.List(pl.String), "detail": pl.String})
    codes = pl.concat_list(pl.when(rule.broken).then(pl.lit(rule.code)) for rule in rules)
    details = pl.concat_str(
        [pl.when(rule.broken).then(rule.detail) for rule in rules], separator="; ", ignore_nulls=True
    )
    held = rows.filter(broken).select(
        "record", reasons=codes.list.drop_nulls().list.unique().list.sort(), detail=details
    )
    return rows.filter(~broken), held
