"""What a table of coordinates means: its columns' names, its CRS, and whether it is in degrees."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._extras import require
from nestlap._records import Saved
from nestlap._types import Floats, Ints
from nestlap.errors import ModelError

EARTH_RADIUS = 6371.0088
"""The mean radius, in km."""
_DEGREES = "EPSG:4326"
_LONGITUDE = re.compile(r"(.*[\W_])?(lon|long|lng)|.*longitude", re.IGNORECASE)
_LATITUDE = re.compile(r"(.*[\W_])?lat|.*latitude", re.IGNORECASE)
_TOO_FAR = 3
"""New points this many of the data's extents away from them must be in another unit."""
_SAMPLE = 512
"""About the number of sites at which their density is measured."""

PROJECT_FIRST = "Project them first, as with GeoPandas' to_crs(frame.estimate_utm_crs())."


@dataclass(frozen=True)
class Coordinates(Saved):
    """The system of the fitted points, into which new ones are brought."""

    saved_as = "coordinates"

    dimension: int = 2
    names: list[str] | None = None
    crs: str | None = None
    sphere: bool = False
    """Whether points are a longitude and a latitude, in that order."""
    swapped: bool = False
    """Whether the columns give the latitude first."""

    @classmethod
    def of(cls, coords: Any, sphere: bool | None, what: str) -> Self:
        """The system that a GeoPandas column declares, or that a table's names and values imply."""
        crs = crs_of(coords)
        if crs is not None and crs.is_geographic and sphere is False:
            raise ModelError(f"{what} are degrees ({crs.name}), and not a plane. {PROJECT_FIRST}")
        if crs is not None:
            sphere = bool(sphere or crs.is_geographic)
            return cls(crs=_DEGREES if sphere else crs.to_wkt(), sphere=sphere)
        points, names = _table(coords, what)
        if not 1 <= points.shape[1] <= 3 or (sphere and points.shape[1] != 2):
            wanted = "a longitude and a latitude" if sphere else "one to three coordinates"
            raise ModelError(f"{what} has shape {points.shape}. Give {wanted} for each point.")
        order = _named_as_degrees(names)
        if sphere is None:
            sphere = order is not None and not _off_the_globe(points[:, order]).any()
            if sphere and points.shape[1] > 2:
                raise ModelError(f"{what} mix degrees with a third coordinate. {PROJECT_FIRST}")
        return cls(points.shape[1], names, None, sphere, sphere and order == [1, 0])

    def read(self, coords: Any, what: str) -> Floats:
        """A row for each point, in this system."""
        if (crs := crs_of(coords)) is not None:
            if own := self.crs or (self.sphere and _DEGREES):
                coords = coords.to_crs(own)
            elif crs.is_geographic:
                raise ModelError(
                    f"{what} are degrees ({crs.name}), but the fitted points are on a plane with "
                    "no CRS. Project them as those were."
                )
        points, names = _table(coords, what)
        if points.shape[1] != self.dimension:
            raise ModelError(
                f"{what} has shape {points.shape}. Give {self.dimension} coordinates a point."
            )
        points = points[:, self._order(names, is_geometry(coords))]
        if self.sphere and (off := _off_the_globe(points)).any():
            longitude, latitude = points[off.argmax()]
            raise ModelError(
                f"{what}: row {off.argmax()} has the longitude {longitude:.7g} and the latitude "
                f"{latitude:.7g}. Give degrees, with latitudes between -90 and 90."
            )
        return points

    def _order(self, names: list[str] | None, geometry: bool) -> list[int]:
        """The column that holds each coordinate."""
        if self.sphere and (order := _named_as_degrees(names)):
            return order
        order = list(range(self.dimension))
        if names and self.names and sorted(names) == sorted(set(self.names)):
            order = [names.index(name) for name in self.names]
        return order[::-1] if self.swapped and not geometry else order

    def embedded(self, points: Floats) -> Floats:
        """Three coordinates a point. Distances on the sphere are straight lines, in km."""
        if not self.sphere:
            return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
        longitude, latitude = np.radians(points.T)
        ring = np.cos(latitude)
        directions = [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        return np.asarray(EARTH_RADIUS * np.column_stack(directions))

    def read_near(self, coords: Any, fitted: Floats, what: str) -> Floats:
        """New points, unless they are so far from the fitted ones that their unit must be wrong."""
        points = self.read(coords, what)
        if self.sphere or (self.crs and crs_of(coords) is not None):
            return points
        low, high = fitted.min(axis=0), fitted.max(axis=0)
        gaps = np.linalg.norm(points - points.clip(low, high), axis=1)
        if (far := gaps > _TOO_FAR * diameter(fitted)).any():
            raise ModelError(
                f"{what}: {far.sum()} of {len(points)} points are far outside the data, the first "
                f"at {shown(points[far.argmax()])} in row {far.argmax()}. The data span "
                f"{shown(low)} to {shown(high)}. Check the units and the order of the columns."
            )
        return points


def is_geometry(values: Any) -> bool:
    """Whether this is a GeoPandas column or frame."""
    return hasattr(values, "geom_type") and hasattr(values, "crs")


def crs_of(values: Any) -> Any:
    """The pyproj CRS of a GeoPandas column, if it is one and has one."""
    return values.crs if is_geometry(values) else None


def with_geometry(table: pd.DataFrame, source: Any) -> pd.DataFrame:
    """A table with a row, or several in turn, for each row of `source`, and any shapes of those."""
    if getattr(source, "active_geometry_name", None) is None or not len(source):
        return table
    shapes = source.geometry.array.repeat(len(table) // len(source))
    geopandas = require("geopandas", "geo", "predict")
    frame: pd.DataFrame = geopandas.GeoDataFrame(table, geometry=shapes)
    return frame


def _table(coords: Any, what: str) -> tuple[Floats, list[str] | None]:
    if is_geometry(coords):
        if not np.all(coords.geom_type == "Point"):
            raise ModelError(f"{what} must be points. For polygons, take their centroids.")
        shapes = getattr(coords, "geometry", coords)
        coords = np.column_stack([shapes.x, shapes.y])
    points, names = _columns.matrix(coords, what)
    if not len(points):
        raise ModelError(f"{what} has shape {points.shape}. Give a row for each point.")
    return points, names


def plane_points(coords: Any, what: str) -> Floats:
    """Rows of x and y."""
    if (crs := crs_of(coords)) is not None and crs.is_geographic:
        raise ModelError(f"{what} are degrees ({crs.name}), and not a plane. {PROJECT_FIRST}")
    points = _table(coords, what)[0]
    if points.shape[1] != 2:
        raise ModelError(f"{what} has shape {points.shape}. Give a row of x and y for each point.")
    return points


def _named_as_degrees(names: list[str] | None) -> list[int] | None:
    """The columns that are called longitude and latitude, if there are both."""
    found = [
        [k for k, name in enumerate(names or []) if pattern.fullmatch(name)]
        for pattern in (_LONGITUDE, _LATITUDE)
    ]
    return [found[0][0], found[1][0]] if all(found) else None


def _off_the_globe(points: Floats) -> Any:
    return (np.abs(points) > [360, 90]).any(axis=1)


def shown(point: Floats) -> str:
    """A point as messages give it."""
    return "(" + ", ".join(f"{x:.7g}" for x in point) + ")"


def diameter(points: Floats) -> float:
    """The diagonal of the bounding box."""
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def distinct(rows: Floats) -> tuple[Floats, Ints]:
    """The distinct rows in rising order, and each row's place among them."""
    order = np.lexsort(rows.T[::-1])
    ordered, new = rows[order], np.ones(len(rows), bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    codes = np.empty(len(rows), np.intp)
    codes[order] = np.cumsum(new) - 1
    return ordered[new], codes


def neighbourhood(sites: Floats, count: int) -> float:
    """The median distance from a site within which lie `count` others, or all of them."""
    from scipy.spatial import KDTree  # It takes a tenth of a second to import.

    sample = sites[:: 1 + len(sites) // _SAMPLE]
    return float(np.median(KDTree(sites).query(sample, [min(count + 1, len(sites))])[0]))
