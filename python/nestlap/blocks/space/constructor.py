"""`nl.matern`, and the check that its options go together."""

from numbers import Real
from typing import Any

from nestlap.blocks.space import polygons
from nestlap.blocks.space.anisotropy import Anisotropy
from nestlap.blocks.space.barrier import Barrier
from nestlap.blocks.space.coordinates import PROJECT_FIRST, Coordinates
from nestlap.blocks.space.field import Matern
from nestlap.blocks.space.meshes import Mesh
from nestlap.blocks.space.resolution import SMOOTHNESSES
from nestlap.errors import ModelError
from nestlap.priors import Prior, SameAs


def matern(
    coords: Any,
    mesh: Mesh | None = None,
    sd_prior: Prior | None = None,
    range_prior: Prior | None = None,
    *,
    nu: float = 1,
    sphere: bool | None = None,
    anisotropy: bool = False,
    ratio_prior: Prior | None = None,
    angle_prior: Prior | None = None,
    barrier: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Matern:
    """A Matern field with marginal sd `sd`, whose correlation is about 0.14 at `range`.

    Args:
        coords: One to three coordinates for each observation, in one unit of length, or a
            GeoPandas column of points. New rows are brought into its CRS.
        mesh: From `nl.mesh`. By default the field is held at the points themselves, or on a mesh
            that is made and refined for you where that is cheaper.
        sd_prior: By default exponential, with the predictor's spread as its mean.
        range_prior: By default `PCRange`, with 5% below a twentieth of the points' extent.
        nu: The smoothness: 0.5, 1, 1.5 or 2.5.
        sphere: Whether `coords` are longitudes and latitudes, which puts `range` in km. By default
            they are if their CRS or their names say so.
        anisotropy: Whether the range depends on the direction. `range` is then the geometric mean
            of the longest and the shortest, `ratio` is the one over the other, and `angle` is the
            direction of the longest, in degrees anticlockwise from the first coordinate's.
        ratio_prior: `Fixed` or `Uniform`, from 1 up.
        angle_prior: A prior in degrees.
        barrier: Polygons, such as land, that correlation must go round.
        by: A covariate that multiplies the effect.
        name: The name in results.
    """
    if not (mesh is None or isinstance(mesh, Mesh)):
        raise ModelError(
            f"matern: mesh must come from nl.mesh, not {mesh!r:.60}. Give x and y together as "
            "coords, and a mesh of your own as nl.mesh(vertices=, triangles=)."
        )
    if not isinstance(nu, Real) or float(nu) not in SMOOTHNESSES:
        raise ModelError(f"matern: nu must be 0.5, 1, 1.5 or 2.5, not {nu!r:.60}.")
    if not (isinstance(anisotropy, bool) and isinstance(sphere, bool | None)):
        raise ModelError("matern: anisotropy and sphere must be True or False.")
    if not anisotropy and (ratio_prior or angle_prior):
        raise ModelError("matern: there is no ratio or angle without anisotropy=True.")
    system = Coordinates.of(coords, sphere, "matern: coords")
    meshed = {"a mesh": mesh is not None, "a barrier": barrier is not None}
    _check_plane(system, meshed | {"anisotropy": anisotropy})
    if any(meshed.values()) and (nu != 1 or anisotropy):
        raise ModelError(
            "matern: with a mesh or a barrier, nu is 1 and there is no anisotropy. Leave out "
            "the one or the other."
        )
    in_units = not isinstance(range_prior, SameAs | None)
    if system.sphere and not (sphere or system.crs) and in_units:
        raise ModelError(
            f"matern: {' and '.join(system.names or [])} look like degrees. Pass sphere=True and "
            "state the prior of the range in km, or sphere=False if they are on a plane."
        )
    options: dict[str, Any] = {"mesh": mesh, "coordinates": system, "nu": float(nu)}
    given = {"sd": sd_prior, "range": range_prior}
    if anisotropy:
        options["anisotropy"] = Anisotropy.under(ratio_prior, angle_prior)
        given |= {"ratio": ratio_prior, "angle": angle_prior}
    if barrier is not None:
        options["barrier"] = Barrier(polygons.union(barrier, system.crs, "matern: barrier").wkb_hex)
    return Matern(coords, options, by, name, given)


def _check_plane(system: Coordinates, options: dict[str, bool]) -> None:
    for option in (option for option, wanted in options.items() if wanted):
        if system.sphere:
            escape = "" if system.crs else " If they are not degrees, pass sphere=False."
            raise ModelError(
                f"matern: {option} needs a plane, but coords are degrees. {PROJECT_FIRST}{escape}"
            )
        if system.dimension != 2:
            raise ModelError(f"matern: {option} needs two coordinates, not {system.dimension}.")
