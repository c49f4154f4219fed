"""Metres on the WGS84 ellipsoid, for things the size of a field."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

AXIS_M = 6_378_137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3


def metres_per_degree(latitude: Any) -> tuple[Any, Any]:
    """The length of a degree eastward and northward, at one latitude or at many."""
    angle = np.radians(latitude)
    shrink = 1 - ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    across = np.radians(AXIS_M) / np.sqrt(shrink)
    return across * np.cos(angle), across * (1 - ECCENTRICITY_SQUARED) / shrink


@dataclass(frozen=True)
class Plane:
    """A flat map in metres around a point. Within 2 km of it, a short distance is right to 0.05 %."""

    origin: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def at(cls, longitude: Any, latitude: Any) -> "Plane":
        """With arrays, a plane at each point, for as many coordinates."""
        return cls(np.array([longitude, latitude]).T, np.array(metres_per_degree(latitude)).T)

    @classmethod
    def around(cls, shape: BaseGeometry) -> "Plane":
        west, south, east, north = shape.bounds
        return cls.at((west + east) / 2, (south + north) / 2)

    def __getitem__(self, which: Any) -> "Plane":
        return Plane(self.origin[which], self.scale[which])

    def metres(self, degrees: NDArray[np.float64]) -> NDArray[np.float64]:
        return (degrees - self.origin) * self.scale

    def degrees(self, metres: NDArray[np.float64]) -> NDArray[np.float64]:
        return metres / self.scale + self.origin

    def flatten(self, shape: BaseGeometry) -> BaseGeometry:
        return shapely.transform(shape, self.metres)


def geodesic_area(shape: BaseGeometry) -> float:
    """Square metres. pyproj adds a hole that winds like its shell, so the rings are oriented first."""
    from pyproj import Geod

    return Geod(ellps="WGS84").geometry_area_perimeter(shapely.orient_polygons(shape))[0]
