"""Which consecutive fixes a swath joins.

This comes before anchoring, so a raised implement breaks a pass even when it was raised outside the field.
"""

import polars as pl

from ..conf.settings import PassRules
from ..registry.ground import metres_per_degree

_TRACK = ("device_id", "section", "job")
_SAME_WORK = ("operation_type", "crop", "product")
_SAME_IMPLEMENT = ("width_m", "spans_m")

# A step is also judged against the steps around it, since receivers report at anything from 10 Hz to once a minute.
_NEIGHBOURS = 5
_SURELY_NO_GAP_S = 10
_GAP_FACTOR = 3
_STRAIGHT_DROPOUT_S = 30  # Terminals skip records for this long in mid-pass.
_STRAIGHT_COSINE = 0.9
_NOISE_M = 3
_ACCELERATION_M_S2 = 2


def _as_before(*columns: str) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in columns)


def _usual(value: pl.Expr) -> pl.Expr:
    return value.rolling_median(_NEIGHBOURS, min_samples=1, center=True).over("track")


def link_fixes(fixes: pl.DataFrame, rules: PassRules) -> pl.DataFrame:
    """Add each fix's `pass_id`, `pass_step`, `distance_m` and reach. They arrive in order of device and time."""
    if fixes["job"].n_unique() > 1:
        fixes = fixes.sort(*_TRACK, maintain_order=True)
    eastward, northward = metres_per_degree(fixes["latitude"].to_numpy())
    steps = fixes.with_columns(
        track=(~_as_before(*_TRACK)).cum_sum(),
        seconds=pl.when(_as_before(*_TRACK)).then(pl.col("event_at").dt.epoch("us").diff() / 1e6),
        east=pl.col("longitude").diff() * pl.Series(eastward),
        north=pl.col("latitude").diff() * pl.Series(northward),
    ).with_columns(metres=(pl.col("east") ** 2 + pl.col("north") ** 2).sqrt())

    seconds, metres = pl.col("seconds"), pl.col("metres")
    in_time = seconds <= rules.max_gap_s
    allowed = seconds.clip(lower_bound=1)  # A log may run faster than its receiver.
    gap = (seconds > _SURELY_NO_GAP_S) & (seconds > _GAP_FACTOR * _usual(pl.when(in_time).then(seconds)))
    onward = (pl.col("east") * pl.col("east").shift() + pl.col("north") * pl.col("north").shift()) / metres.shift()
    gap &= ~((seconds <= _STRAIGHT_DROPOUT_S) & (onward.fill_nan(0) >= _STRAIGHT_COSINE * metres))
    usual_speed = _usual(pl.when(in_time & (metres > 0)).then(metres / allowed)).fill_null(0)
    reachable = usual_speed * allowed + _NOISE_M + _ACCELERATION_M_S2 * allowed**2 / 2
    jump = (metres > reachable) | (metres > rules.max_speed_m_s * allowed)
    at_work = pl.col("working") & pl.col("working").shift() & _as_before(*_SAME_WORK)
    steps = steps.with_columns(joined=(in_time & at_work & ~gap & ~jump).fill_null(False))

    # Where the width changes, each fix's swath stops half way. Elsewhere it may run on to its neighbour, which closes
    # the gap when that lies in another field or another day.
    share = pl.when("joined").then(pl.when(_as_before(*_SAME_IMPLEMENT)).then(1.0).otherwise(0.5))
    half_step = pl.when("joined").then(metres / 2).otherwise(0)
    in_pass = pl.col("joined") | pl.col("joined").shift(-1, fill_value=False)
    index = pl.int_range(pl.len())
    return steps.with_columns(
        pass_id=pl.when(in_pass).then(
            pl.when(~pl.col("joined")).then(pl.col("event_at").dt.epoch("us")).forward_fill()
        ),
        pass_step=pl.when(in_pass).then(index - pl.when(~pl.col("joined")).then(index).forward_fill()),
        distance_m=pl.when(in_pass).then(half_step + half_step.shift(-1, fill_value=0)),
        **{f"back_{axis}_m": -share * pl.col(axis) for axis in ("east", "north")},
        **{f"ahead_{axis}_m": (share * pl.col(axis)).shift(-1) for axis in ("east", "north")},
    ).drop("track", "seconds", "east", "north", "metres", "joined")
