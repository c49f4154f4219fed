"""Each fix to the field it was in, under the boundary in force at the time. Fixes are never moved."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..conf.settings import AnchoringRules
from ..registry.ground import Plane

Indices = NDArray[np.intp]
_NOWHERE = -1


def revisions_of(shard: pl.DataFrame) -> pl.DataFrame:
    """Those that `fixes.revisions_near` found for a shard."""
    return shard["revisions"].explode().struct.unnest().drop_nulls("zone_id")


def anchor(fixes: pl.DataFrame, revisions: pl.DataFrame, rules: AnchoringRules) -> pl.DataFrame:
    """Add `zone_id` and `boundary_revision`, or the `reason` that there is none.

    `revisions` has `zone_id`, `revision`, `geometry`, `effective_from` and `effective_until`.
    """
    revisions = revisions.sort("zone_id", "revision")  # A tie goes to the first.
    xy, at = fixes.select("longitude", "latitude").to_numpy(), fixes["event_at"].dt.epoch("us").to_numpy()
    chosen, ambiguous = _locate(xy, at, revisions, rules.tolerance_m)
    swapped = np.zeros(len(xy), dtype=bool)
    lost = np.flatnonzero(chosen == _NOWHERE)
    swapped[lost] = _locate(xy[lost, ::-1], at[lost], revisions, rules.tolerance_m)[0] != _NOWHERE

    index = pl.Series(chosen).set(pl.Series((chosen == _NOWHERE) | ambiguous), None)
    reason = (
        pl.when(pl.Series(ambiguous)).then(pl.lit("AMBIGUOUS_ZONE"))
        .when(pl.Series(swapped)).then(pl.lit("SWAPPED_COORDINATES"))
        .when(index.is_null() & pl.col("working")).then(pl.lit("OUT_OF_BOUNDS"))
        .when(index.is_null()).then(pl.lit("IN_TRANSIT"))
    )  # fmt: skip
    return fixes.with_columns(
        zone_id=revisions["zone_id"].gather(index), boundary_revision=revisions["revision"].gather(index), reason=reason
    )


def _locate(
    xy: NDArray[np.float64], at: NDArray[np.int64], revisions: pl.DataFrame, tolerance: float
) -> tuple[Indices, NDArray[np.bool_]]:
    """For each point, the revision that it is deepest in or nearest to; and whether it is deep in several."""
    nearby = [
        (index, shape, near, shapely.intersects_xy(shape, xy[near, 0], xy[near, 1]))
        for index, shape, near in _nearby(xy, at, revisions, tolerance)
    ]
    chosen, containing = np.full(len(xy), _NOWHERE, dtype=np.intp), np.zeros(len(xy), dtype=int)
    for index, _, near, inside in nearby:
        chosen[near[inside]] = index
        containing[near[inside]] += 1

    # Distances cost far more than containment, so only the points that are in no field or in several are measured.
    deepest, deep_in = np.full(len(xy), -np.inf), np.zeros(len(xy), dtype=int)
    for index, shape, near, inside in nearby:
        open_question = np.where(inside, containing[near] > 1, containing[near] == 0)
        if open_question.any():
            near, inside = near[open_question], inside[open_question]
            depth = _distance_to_edge(shape, xy[near], tolerance) * np.where(inside, 1, -1)
            better = (depth >= -tolerance) & (depth > deepest[near])
            chosen[near[better]], deepest[near[better]] = index, depth[better]
            deep_in[near] += depth > tolerance
    return chosen, deep_in > 1


def _nearby(
    xy: NDArray[np.float64], at: NDArray[np.int64], revisions: pl.DataFrame, tolerance: float
) -> Iterator[tuple[int, BaseGeometry, Indices]]:
    """Each revision, with the points that lie in its box while it is in force."""
    eastward = np.argsort(xy[:, 0])
    longitudes = xy[eastward, 0]
    periods = pl.col("effective_from", "effective_until").dt.epoch("us").fill_null(np.iinfo(np.int64).max)
    for index, (wkb, start, end) in enumerate(revisions.select("geometry", periods).iter_rows()):
        shape = shapely.from_wkb(wkb)
        margin = 1.01 * tolerance / Plane.around(shape).scale
        (west, south), (east, north) = shape.bounds[:2] - margin, shape.bounds[2:] + margin
        near = eastward[longitudes.searchsorted(west) : longitudes.searchsorted(east, "right")]
        near = near[(xy[near, 1] >= south) & (xy[near, 1] <= north) & (at[near] >= start) & (at[near] < end)]
        if len(near):
            shapely.prepare(shape)
            yield index, shape, near


def _distance_to_edge(shape: BaseGeometry, xy: NDArray[np.float64], limit: float) -> NDArray[np.float64]:
    """Metres, to the millimetre so that a shared edge is a tie; infinite past the limit."""
    plane = Plane.around(shape)
    edge, points = plane.flatten(shape.boundary), np.asarray(shapely.points(plane.metres(xy)))
    shapely.prepare(edge)
    close = shapely.dwithin(edge, points, limit + 0.001)
    distance = np.full(len(xy), np.inf)
    distance[close] = shapely.length(shapely.shortest_line(edge, points[close])).round(3)
    return distance
