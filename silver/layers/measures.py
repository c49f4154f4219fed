"""What can be told of many shapes at once from their vertices alone."""

import numpy as np
from numpy.typing import NDArray

from ...registry.ground import AXIS_M, ECCENTRICITY_SQUARED
from .wkb import LINE, POINT, POLYGON, Shapes

# The area between the equator and a parallel, as a series in the square of the latitude's sine.
_BAND = [(power + 1) / (2 * power + 1) * ECCENTRICITY_SQUARED**power for power in reversed(range(5))]
_SPHERE_RADIUS_SQUARED = AXIS_M**2 * (1 - ECCENTRICITY_SQUARED) * sum(_BAND)
_ROUNDING = 1e-9
_SHORT = 1e-4


def areas_m2(shapes: Shapes) -> NDArray[np.float64]:
    """On the WGS84 ellipsoid, by way of the sphere onto which it maps with every area kept."""
    if not shapes.run_role.any():
        return np.zeros(len(shapes))
    sine = np.sin(np.radians(shapes.xy[:, 1]))
    sine *= np.polyval(np.divide(_BAND, sum(_BAND)), sine * sine)
    half = sine / (1 + np.sqrt(np.maximum(0, 1 - sine * sine)))  # The tangent of half the latitude.
    turn, rise, run = np.diff(shapes.xy[:, 0]) * (np.pi / 360), half[:-1] + half[1:], 1 + half[:-1] * half[1:]
    turn[shapes.run_first[1:] - 1] = 0
    # Half the area between each edge and the equator. For a short edge, two terms of the series give every digit.
    slope, long = rise / run, np.flatnonzero(np.abs(turn) > _SHORT)
    excess = turn * slope * (1 + turn * turn * (1 - slope * slope) / 3)
    excess[long] = np.arctan2(np.sin(turn[long]) * rise[long], np.cos(turn[long]) * run[long])
    return 2 * _SPHERE_RADIUS_SQUARED * shapes.by_row(np.abs(shapes.along_edges(excess)) * shapes.run_role)


def surely_valid(shapes: Shapes) -> NDArray[np.bool_]:
    """Points, lines with a length, and single rings that go once round their middle without ever turning back."""
    west, south, east, north = shapes.bounds
    valid = (shapes.types <= POINT) | ((shapes.types == LINE) & ((west < east) | (south < north)))
    if not shapes.run_role.any():
        return valid
    first, size = shapes.run_first, shapes.run_size
    x, y = (axis - np.repeat(shapes.by_run(axis) / size, size) for axis in shapes.xy.T)
    one, other = x[:-1] * y[1:], x[1:] * y[:-1]
    turn, doubt = one - other, _ROUNDING * np.abs(one)
    steady = np.abs(shapes.along_edges((turn > doubt).astype(np.int8) - (turn < -doubt))) == size - 1
    once = shapes.along_edges(np.diff(y > 0)) == 2
    closed = (shapes.xy[first] == shapes.xy[first + size - 1]).all(axis=1) & (size > 3)
    only_ring = np.diff(shapes.offsets) == 13 + 16 * shapes.by_row(size)
    return valid | ((shapes.types == POLYGON) & only_ring & (shapes.by_row(steady & once & closed) == 1))


def wraps_round(shapes: Shapes) -> NDArray[np.bool_]:
    """An edge crosses longitude 180, so on a flat map it would run the long way round the Earth."""
    if not (shapes.bounds[2] - shapes.bounds[0] > 180).any():
        return np.zeros(len(shapes), bool)
    x = shapes.xy[:, 0]
    on_edge = np.abs(x) >= 180 - _ROUNDING
    return shapes.by_row(shapes.along_edges((np.abs(np.diff(x)) > 180) & ~(on_edge[:-1] & on_edge[1:]))) > 0
