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


def swath(fixes: NDArray[np.float64], width_m: float, spans_m: Sequence[float] | None) -> bytes | None:
    """WKB for fixes of one pass that share a width. Their columns: step, position, reach back and reach ahead.

    The whole line is widened at once, which leaves no wedges on a curve and is far quicker than a box for each fix.
    """
    fixes = fixes[fixes[:, 0].argsort()]
    plane = Plane.at(*fixes[len(fixes) // 2, 1:3])
    runs = np.split(fixes, np.flatnonzero(np.diff(fixes[:, 0]) > 1) + 1)  # The pass may leave the field and come back.
    strips = [strip for run in runs for strip in _strips(_line(run, plane, width_m), width_m, spans_m)]
    ground = shapely.transform(strips[0] if len(strips) == 1 else shapely.union_all(strips), plane.degrees)
    if not ground.is_valid:
        ground = shapely.make_valid(ground, method="structure", keep_collapsed=False)
    return None if ground.is_empty else ground.wkb


def _line(run: NDArray[np.float64], plane: Plane, width_m: float) -> shapely.LineString:
    points = plane.metres(run[:, 1:3])
    path = np.vstack([points[0] + np.nan_to_num(run[0, 3:5]), points, points[-1] + np.nan_to_num(run[-1, 5:7])])
    tolerance = max(_LEAST_SMOOTHING_M, _SMOOTHING * width_m)
    return shapely.simplify(shapely.linestrings(path), tolerance, preserve_topology=False)  # pyright: ignore


def _strips(line: shapely.LineString, width_m: float, spans_m: Sequence[float] | None) -> Iterator[BaseGeometry]:
    for left, right in np.reshape(spans_m or (-width_m / 2, width_m / 2), (-1, 2)):
        middle = line.offset_curve(-(left + right) / 2) if left + right and line.length else line
        yield shapely.buffer(middle, (right - left) / 2, quad_segs=8, cap_style="flat")
