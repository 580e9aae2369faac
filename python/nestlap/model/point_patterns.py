"""Log-Gaussian Cox processes, as Poisson counts of the points in small pixels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns, _frames
from nestlap._types import Floats, Ints
from nestlap.blocks.space.coordinates import Coordinates, distinct, is_geometry, shown
from nestlap.blocks.space.finding import field_in
from nestlap.errors import ModelError
from nestlap.formula import Parser, Table
from nestlap.formula.scope import Scope
from nestlap.model.model import Model
from nestlap.priors import Prior

_REACH = 2.0
"""A point this many pixels from the nearest centre is outside the window. At the window's edge,
the pixel that holds a point may have been left out for its centre."""


def point_process(
    formula: str,
    points: Any,
    pixels: Any,
    *,
    area: str | float,
    context: Mapping[str, Any] | None = None,
    priors: Mapping[str, Prior] | None = None,
    beta_prior: Any = None,
) -> Model:
    """The model of a point pattern whose log intensity is the formula's predictor.

    Each point is counted in the pixel with the nearest centre, and the pixels are the model's rows.
    At new rows `predict` gives the intensity, in points per unit of area, so that
    `predict(pixels, weights=area, total=True)` is the abundance. With no rows it gives each
    pixel's expected count.

    Args:
        formula: A right-hand side, such as `"~ slope + matern(x, y)"`.
        points: A frame with the columns that the `matern` term reads. Without such a term, it
            shares a geometry, or one to three coordinates and nothing else, with `pixels`.
        pixels: A frame that covers the window, with each pixel's centre and covariates.
        area: Each pixel's area within the window: the name of a column, or one number.
        context, priors, beta_prior: As in `Model.from_formula`.
    """
    if not (isinstance(formula, str) and formula.lstrip().startswith("~")):
        raise ModelError(
            f"point_process: the formula has no left side, as in '~ matern(x, y)'. Found "
            f"{formula!r:.60}."
        )
    parser = Parser(pixels, context, priors or {})
    areas = _areas(area, parser.table)
    counts = np.bincount(_pixel_of_each(formula, parser, points), minlength=len(areas))
    name = "count" + "_" * max(len(c) if c.startswith("count") else 0 for c in parser.table.columns)
    frame = pd.DataFrame(pixels) if isinstance(pixels, Mapping) else _frames.to_pandas(pixels)
    model = Model.from_formula(
        f"{name} {formula}",
        frame.assign(**{name: counts}),
        family="poisson",
        offset=np.log(areas),
        context=context,
        priors=priors,
        beta_prior=beta_prior,
    )
    # The areas are the last offset. New rows do without it, and so get the intensity.
    (part,) = model.parts
    assert part.formula is not None
    intensity = replace(part.formula, offsets=part.formula.offsets[:-1])
    return model.with_parts([replace(part, formula=intensity)])


def _areas(area: Any, pixels: Table) -> Floats:
    values = pixels[area] if isinstance(area, str) else area
    n = len(pixels.index)
    areas = _columns.numbers(values if np.ndim(values) else [values] * n, "point_process: area")
    if len(areas) != n or (areas <= 0).any():
        raise ModelError(
            f"point_process: area must be above 0 for each of the {n} pixels. Drop those that are "
            "outside the window."
        )
    return areas


def _places(formula: str, parser: Parser, points: Table) -> tuple[Coordinates, list[list[Any]]]:
    """The system, and the coordinates and then any copies' labels, of the pixels and the points."""
    predictor, tables = parser.predictor(formula), (parser.table, points)
    assert predictor.formula is not None
    pairs = zip(map(field_in, predictor.blocks), predictor.formula.readers, strict=True)
    if fields := [(field, reader) for field, reader in pairs if field]:
        field, reader = max(fields, key=lambda pair: len(pair[1].index))
        scopes = [Scope(table, predictor.formula.context) for table in tables]
        return field.coordinates, [[each.read(s) for each in reader.index] for s in scopes]
    shared = [name for name in parser.table.columns if name in points.columns]
    if shapes := [name for name in shared if is_geometry(points[name])]:
        columns: list[Any] = [table[shapes[0]] for table in tables]
    elif 1 <= len(shared) <= 3:
        columns = [pd.DataFrame({name: table[name] for name in shared}) for table in tables]
    else:
        raise ModelError(
            "point_process: with no matern term, points and pixels must share their coordinates "
            f"and no other column. They share {_columns.listed(shared) or 'none'}."
        )
    return Coordinates.of(columns[0], None, "pixels"), [[column] for column in columns]


def _pixel_of_each(formula: str, parser: Parser, points: Any) -> Ints:
    from scipy.spatial import KDTree

    system, (pixels, events) = _places(formula, parser, Table(points, "points"))
    centres = system.embedded(system.read(pixels[0], "pixels"))
    stated = system.read(events[0], "points")
    # Pixels of another copy of the field, such as another year's, are put out of reach.
    apart = 10 * np.ptp(centres, axis=0).sum()
    copies = [
        apart * pd.factorize(pd.concat([pd.Series(a), pd.Series(b)]))[0]
        for a, b in zip(pixels[1:], events[1:], strict=True)
    ]
    both = np.column_stack([np.concatenate([centres, system.embedded(stated)]), *copies])
    centres, places = np.split(both, [len(centres)])
    if len(distinct(centres)[0]) < len(centres):
        raise ModelError("point_process: several pixels have one centre. Give each place once.")
    tree = KDTree(centres)
    gaps, nearest = tree.query(places)
    sizes = tree.query(centres[nearest], [2, 3, 4])[0]
    if (outside := gaps > _REACH * np.median(sizes, axis=1).clip(max=apart / 10)).any():
        raise ModelError(
            f"point_process: {outside.sum()} of {len(places)} points are in no pixel, the first at "
            f"{shown(stated[outside.argmax()])} in row {outside.argmax()}. Drop them, or cover "
            "the whole window. Check the units too."
        )
    return np.asarray(nearest)
