"""Polygons as users hold them: GeoPandas columns, Shapely shapes, or rings of corners."""

from typing import Any

import numpy as np

from nestlap._extras import require
from nestlap._types import Floats
from nestlap.blocks.space.coordinates import PROJECT_FIRST, crs_of, is_geometry, plane_points
from nestlap.errors import ModelError


def shapely(purpose: str) -> Any:
    """The Shapely package."""
    return require("shapely", "geo", purpose)


def _is_shape(value: Any) -> bool:
    return hasattr(value, "__geo_interface__")


def _corners(region: Any, what: str) -> list[Floats] | None:
    """The rings, if they are given as plain corners."""
    if isinstance(region, str) or (isinstance(region, list | tuple) and not region):
        raise ModelError(
            f"{what} must be polygons or their corners, not {region!r:.60}. Read a file with "
            "geopandas.read_file."
        )
    listed = isinstance(region, list | tuple | np.ndarray) and np.shape(region[:1])[:1] == (1,)
    if _is_shape(region) or is_geometry(region) or (listed and _is_shape(region[0])):
        return None
    nested = listed and np.ndim(region[0]) == 2
    return [plane_points(ring, what) for ring in (region if nested else [region])]


def union(region: Any, crs: Any, what: str) -> Any:
    """One Shapely shape, in the CRS of the points if both have one. Shared borders vanish."""
    library = shapely(what)
    if (rings := _corners(region, what)) is not None:
        if min(map(len, rings)) < 3:
            raise ModelError(f"{what}: a ring needs three corners or more.")
        whole = library.Polygon()
        for ring in rings:  # A ring inside another is a hole.
            whole = whole.symmetric_difference(library.make_valid(library.Polygon(ring)))
        return whole
    if (own := crs_of(region)) is not None:
        if crs is not None:
            region = region.to_crs(crs)
        elif own.is_geographic:
            raise ModelError(f"{what} is in degrees ({own.name}). {PROJECT_FIRST}")
    if is_geometry(region):
        region = getattr(region, "geometry", region)
    elif _is_shape(region):
        region = [region]
    shapes = [library.geometry.shape(each) if _is_shape(each) else None for each in region]
    if not all(each and each.geom_type in ("Polygon", "MultiPolygon") for each in shapes):
        raise ModelError(f"{what} must be made of polygons.")
    return library.union_all(library.make_valid(shapes, method="structure", keep_collapsed=False))


def rings_of(region: Any, crs: Any, what: str) -> list[Floats]:
    """The corners of each outer ring and hole."""
    if (rings := _corners(region, what)) is not None:
        return rings
    library = shapely(what)
    found = library.get_rings(library.get_parts(union(region, crs, what)))
    return [library.get_coordinates(ring) for ring in found]
