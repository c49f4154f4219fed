"""Animals that share an id are told apart, as `101 (north)` and `101 (south)`."""

import polars as pl

from .official_ids import IS_OFFICIAL, LOOKS_OFFICIAL

_AS_GIVEN = ["animal_id", "animal_scheme", "location_id"]

SEEN_SQL = """
    SELECT DISTINCT animal_id, animal_scheme, location_id FROM silver.submissions AS once
    LEFT JOIN (SELECT reading, record FROM silver.resubmissions WHERE source IS NOT NULL AND NOT stands) AS fallen
        ON once.reading = fallen.reading AND once.record = fallen.record
    WHERE state = 'committed' AND animal_id IS NOT NULL AND fallen.reading IS NULL
"""
"""Each way in which the records that stand name an animal."""


def namesakes(seen: pl.DataFrame) -> pl.DataFrame:
    """Those that need another name, each with what she is `known_as`."""
    scheme, place = pl.col("animal_scheme"), pl.col("location_id")

    def only(column: pl.Expr, *among: str) -> pl.Expr:
        return pl.when(column.drop_nulls().n_unique() == 1).then(column.max()).over(among)

    def differing(column: pl.Expr, *among: str) -> pl.Expr:
        return pl.when(column.n_unique().over(among) > 1).then(column)

    # What a file leaves unsaid is filled in where only one animal can be meant.
    rows = seen.with_columns(scheme.str.to_lowercase(), given=pl.struct(_AS_GIVEN))
    rows = rows.with_columns(place.fill_null(only(place, "animal_id")))
    anywhere = pl.when(LOOKS_OFFICIAL | place.is_null()).then(only(scheme, "animal_id"))
    rows = rows.with_columns(pl.coalesce(scheme, only(scheme, "animal_id", "location_id"), anywhere))
    rows = rows.with_columns(location_id=pl.when(~IS_OFFICIAL).then(place))
    marks = differing(place, "animal_id"), differing(scheme, "animal_id", "location_id")
    rows = rows.with_columns(mark=pl.concat_str(marks, separator=", ", ignore_nulls=True)).filter(pl.col("mark") != "")
    return rows.select("given", known_as=pl.format("{} ({})", "animal_id", "mark")).unnest("given")


def told_apart(rows: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    """Records, or rows of the register, with each namesake's `animal_id` as she is known."""
    if names.is_empty():
        return rows
    on = [name for name in _AS_GIVEN if name in rows.schema]
    named = rows.join(names.select(*on, "known_as").unique(), on=on, how="left", nulls_equal=True)
    return named.with_columns(animal_id=pl.coalesce("known_as", "animal_id")).drop("known_as")


def with_entry(rows: pl.DataFrame, animals: pl.DataFrame, column: str) -> pl.DataFrame:
    """Add a column of the register: from her row at her location, or else from the row with her official id."""
    sole = animals.filter(LOOKS_OFFICIAL).select("animal_id", elsewhere=column)
    here = animals.select("animal_id", "location_id", column)
    joined = rows.join(here, on=["animal_id", "location_id"], how="left").join(sole, on="animal_id", how="left")
    return joined.with_columns(pl.coalesce(column, "elsewhere")).drop("elsewhere")
