"""The ground under one stretch of a pass."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..registry.ground import Plane
from ..silver.passes import CHORD_STEPS, JITTER_SHARE, JITTER_STEPS

# Smoothing by this share of the width keeps GPS noise from fraying the edges, and leaves few vertices to unite.
_SMOOTHING = 0.01
_LEAST_SMOOTHING_M = 0.05
# Sections are drawn one by one. Each is widened by as much as it is smoothed, or slivers would open between them.
_SECTION_SMOOTHING_M = 0.02
_SEAM_M = 0.02


def swath(
    fixes: NDArray[np.float64], width_m: float, spans_m: Sequence[float] | None, *, section: bool = False
) -> bytes | None:
    """WKB for fixes of one pass that share a width. Their columns: step, position, reach back and reach ahead.

    The whole line is widened at once, which leaves no wedges on a curve and is far quicker than a box for each fix.
    """
    fixes = fixes[fixes[:, 0].argsort(kind="stable")]
    plane = Plane.at(*fixes[len(fixes) // 2, 1:3])
    unbroken = fixes[-1, 0] - fixes[0, 0] < len(fixes)  # The pass may leave the field and come back.
    runs = [fixes] if unbroken else np.split(fixes, np.flatnonzero(np.diff(fixes[:, 0]) > 1) + 1)
    tolerance = _SECTION_SMOOTHING_M if section else max(_LEAST_SMOOTHING_M, _SMOOTHING * width_m)
    width_m += 2 * tolerance if section else 0
    strips = [strip for run in runs for strip in _strips(_line(run, plane, tolerance, width_m), width_m, spans_m)]
    return _as_wkb(strips[0] if len(strips) == 1 else shapely.union_all(strips), plane)


def united(patches: Sequence[bytes]) -> bytes | None:
    """WKB for the ground under polygons that an export drew, without the hairline seams that rounding leaves."""
    shapes = shapely.from_wkb(np.array(patches, dtype=object))
    plane = Plane.around(shapely.GeometryCollection(list(shapes)))
    parts = shapely.make_valid(shapely.transform(shapely.get_parts(shapes), plane.metres), method="structure")
    ground = shapely.union_all(shapely.buffer(parts, _SEAM_M, join_style="mitre", mitre_limit=2))
    return _as_wkb(ground.buffer(-_SEAM_M, join_style="mitre").simplify(_SEAM_M), plane)


def _as_wkb(flat: BaseGeometry, plane: Plane) -> bytes | None:
    ground = shapely.transform(flat, plane.degrees)
    if not ground.is_valid:
        ground = shapely.make_valid(ground, method="structure", keep_collapsed=False)
    return None if ground.is_empty else ground.wkb


def _line(run: NDArray[np.float64], plane: Plane, tolerance: float, width_m: float) -> shapely.LineString:
    points = plane.metres(run[:, 1:3])
    path = np.concatenate([points[:1] + run[0, 3:5], points, points[-1:] + run[-1, 5:7]])
    line = _simplified(path, tolerance)
    frayed = len(path) > JITTER_STEPS and shapely.get_num_points(line) > len(path) / 3
    return _simplified(_steadied(path), tolerance) if frayed and _jitters(path, width_m) else line


def _simplified(path: NDArray[np.float64], tolerance: float) -> shapely.LineString:
    return shapely.simplify(shapely.linestrings(path), tolerance, preserve_topology=False)  # pyright: ignore


def _jitters(path: NDArray[np.float64], width_m: float) -> bool:
    """Whether it zigzags from fix to fix, in steps too short for a machine of this width to have driven so."""
    bends, step = np.diff(path, 2, axis=0), np.median(np.hypot(*np.diff(path, axis=0).T))
    return bool(step < width_m and np.median(-(bends[1:] * bends[:-1]).sum(axis=1)) > JITTER_SHARE * step**2)


def _steadied(path: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each point as the mean of those about it. The ends stay where they are."""
    at, sums = np.arange(len(path)), np.vstack([(0, 0), path.cumsum(axis=0)])
    reach = np.minimum(at, at[::-1]).clip(max=CHORD_STEPS)
    return (sums[at + reach + 1] - sums[at - reach]) / (2 * reach + 1)[:, None]


def _strips(line: shapely.LineString, width_m: float, spans_m: Sequence[float] | None) -> Iterator[BaseGeometry]:
    edges = spans_m or (-width_m / 2, width_m / 2)
    for left, right in zip(edges[::2], edges[1::2], strict=True):
        middle = line.offset_curve(-(left + right) / 2) if left + right and line.length else line
        yield shapely.buffer(middle, (right - left) / 2, quad_segs=8, cap_style="flat")
