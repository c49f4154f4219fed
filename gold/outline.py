"""The ground under one stretch of a pass."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..registry.ground import Plane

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
    fixes = fixes[fixes[:, 0].argsort()]
    plane = Plane.at(*fixes[len(fixes) // 2, 1:3])
    runs = np.split(fixes, np.flatnonzero(np.diff(fixes[:, 0]) > 1) + 1)  # The pass may leave the field and come back.
    tolerance = _SECTION_SMOOTHING_M if section else max(_LEAST_SMOOTHING_M, _SMOOTHING * width_m)
    width_m += 2 * tolerance if section else 0
    strips = [strip for run in runs for strip in _strips(_line(run, plane, tolerance), width_m, spans_m)]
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


def _line(run: NDArray[np.float64], plane: Plane, tolerance: float) -> shapely.LineString:
    points = plane.metres(run[:, 1:3])
    path = np.vstack([points[0] + np.nan_to_num(run[0, 3:5]), points, points[-1] + np.nan_to_num(run[-1, 5:7])])
    return shapely.simplify(shapely.linestrings(path), tolerance, preserve_topology=False)  # pyright: ignore


def _strips(line: shapely.LineString, width_m: float, spans_m: Sequence[float] | None) -> Iterator[BaseGeometry]:
    for left, right in np.reshape(spans_m or (-width_m / 2, width_m / 2), (-1, 2)):
        middle = line.offset_curve(-(left + right) / 2) if left + right and line.length else line
        yield shapely.buffer(middle, (right - left) / 2, quad_segs=8, cap_style="flat")
