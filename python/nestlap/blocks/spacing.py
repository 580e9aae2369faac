"""Where the nodes of a walk and the knots of a spline go."""

import numpy as np

from nestlap._types import Floats

_FINE = 8
"""The values to a knot from which knots are placed. More would move them little."""
_WIDEST = 2
"""The most even spacings that one gap in the data counts for."""
_VOID = 3
"""A gap is a void if it is this many times as long as all the data would be at their median gap."""
_STRETCH = 10
"""Voids are shortened if they make the data this many times longer."""
_SAMPLE = 1000
"""The gaps from which their median is taken."""


def extent(places: Floats) -> float:
    """The span of rising values, as it would be without their outliers."""
    n, cut = len(places), len(places) // 10
    core = (places[-1 - cut] - places[cut]) * (n - 1) / (n - 1 - 2 * cut)
    return float(np.clip(core, 1e-3 * (places[-1] - places[0]), places[-1] - places[0]))


def shortened(places: Floats) -> Floats | None:
    """A map of rising values that cuts their voids short, if those are most of their span.

    Its rows are some values and their images. No walk can resolve both a cluster and a distance of
    thousands of times its width, and across such a void the length hardly matters.
    """
    gaps = np.diff(places)
    if len(gaps) < _VOID:
        return None
    longest = _VOID * len(gaps) * np.median(gaps[:: 1 + len(gaps) // _SAMPLE])
    if places[-1] - places[0] < _STRETCH * (cut := gaps.clip(max=longest)).sum():
        return None
    voids = np.flatnonzero(gaps > longest)
    edges = np.unique([0, *voids, *(voids + 1), len(gaps)])
    return np.array([places[edges], np.append(0, np.cumsum(cut))[edges]])


def mapped(points: Floats, values: Floats, images: Floats) -> Floats:
    """The points under a map that is linear between `values`, and has a slope of 1 beyond them."""
    return np.asarray(np.interp(points, values, images) + (points - points.clip(*values[[0, -1]])))


def thinned(places: Floats, closest: float) -> Floats:
    """The first and the last of rising values, and others at least `closest` apart."""
    closest *= 1 - 1e-9
    if np.diff(places).min() >= closest:
        return places
    after = np.searchsorted(places, places + closest).clip(np.arange(1, len(places) + 1)).tolist()
    kept = [0]
    while (following := after[kept[-1]]) < len(places):
        kept.append(following)
    return np.append(places[kept[:-1]], places[-1])


def breaks(places: Floats, intervals: int) -> Floats:
    """The ends of that many intervals over rising values, halfway between even and the quantiles.

    A wide gap, as before a far value or between clusters, takes one interval from edge to edge.
    """
    ranks = np.unique(
        np.linspace(0, len(places) - 1, _FINE * intervals + 1).round().astype(np.intp)
    )
    places, gaps = places[ranks], np.diff(places[ranks])
    cap = _cap(gaps, _WIDEST / min(intervals, len(gaps)))
    lengths = np.append(0, np.cumsum(gaps.clip(max=cap)))
    mass = intervals * (ranks / ranks[-1] + lengths / lengths[-1]) / 2
    wide = np.flatnonzero(gaps > cap)
    edges = np.unique([0, *wide, *(wide + 1), len(gaps)])
    counts, first = np.unique(mass[edges].round(), return_index=True)
    edges = np.append(edges[first[:-1]], len(gaps))
    targets = np.interp(np.arange(intervals + 1), counts, mass[edges])
    return np.asarray(np.interp(targets, mass, places))


def _cap(gaps: Floats, share: float) -> float:
    """The length that is `share` of the gaps' total, once all of them are cut to it."""
    rising = np.sort(gaps)
    totals = np.cumsum(rising) + rising * np.arange(len(gaps))[::-1]
    uncut = int((rising <= share * totals).sum())
    if not 0 < uncut < len(gaps):
        return np.inf
    return float(share * rising[:uncut].sum() / max(1 - share * (len(gaps) - uncut), share))
