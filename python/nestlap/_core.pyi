from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nestlap._types import Floats

__version__: str

# Handles

class _Hyperparameters:
    def axes(self) -> list[tuple[str, float, float, float]]: ...
    def reported_names(self) -> list[str]: ...
    def report(self, theta: Sequence[float] | Floats) -> list[float]: ...
    def log_prior(self, theta: Sequence[float] | Floats) -> float: ...

class Block(_Hyperparameters):
    @property
    def n(self) -> int: ...
    def precision(
        self, theta: Sequence[float] | Floats
    ) -> tuple[list[int], list[int], Floats, float | None]: ...
    def conditionals(self, theta: Floats, z: Floats) -> tuple[Floats, Floats]: ...

class Likelihood(_Hyperparameters):
    @property
    def width(self) -> int: ...
    def pointwise(self, theta: Sequence[float] | Floats, eta: Floats) -> Floats: ...
    def evaluate(
        self, theta: Sequence[float] | Floats, eta: Floats
    ) -> tuple[float, Floats, Floats]: ...
    def higher(
        self, theta: Sequence[float] | Floats, eta: Floats
    ) -> tuple[Floats, Floats] | None: ...

# Benchmarks

def time_cholesky(matrix: object, budget: float, parallel: bool) -> dict[str, float]: ...

# Built-in blocks

_Spec: TypeAlias = tuple[str, list[float]]
_Setting: TypeAlias = tuple[_Spec, float]
_Indices: TypeAlias = NDArray[np.uintp]
_Csr: TypeAlias = tuple[Floats, _Indices, _Indices, tuple[int, int]]

def iid(n: int, sd: _Setting) -> Block: ...
def slopes(
    n: int, terms: list[tuple[str, _Setting]], corr: _Spec, basis: list[list[float]] | None
) -> Block: ...
def ar1(gaps: Floats, cyclic: bool, sd: _Setting, rho: _Setting) -> Block: ...
def walk(
    gaps: Floats,
    order: int,
    cyclic: bool,
    trend_apart: bool,
    sd: _Setting,
    trend_sd: float | None = None,
) -> Block: ...
def walk_variance(gaps: Floats, order: int, cyclic: bool) -> float: ...
def icar(adjacency: sparse.csr_array, sd: _Setting) -> Block: ...
def bym2(adjacency: sparse.csr_array, sd: _Setting, mix: _Setting) -> Block: ...
def car(adjacency: sparse.csr_array, sd: _Setting, rho: _Setting) -> Block: ...
def reduced(block: Block, keep: int) -> tuple[Block, _Csr | None]: ...
def kronecker(
    first: Block, second: Block, suffix: str, outermost: bool
) -> tuple[Block, list[_Csr | None]]: ...
def triangulate(
    points: Floats, boundary: list[Floats], max_edge: float, cutoff: float | None, buffer: float
) -> tuple[Floats, _Indices]: ...

_Sites = tuple[Floats, Sequence[int]]
_Ellipse = tuple[float, float, float]

def matern(mesh: Mesh, open: bool, shares: Floats, sd: _Setting, range: _Setting) -> Block: ...
def matern_at_sites(
    points: _Sites,
    nu: float,
    neighbours: int,
    guess: _Ellipse,
    settings: Sequence[_Setting],
    stretch_sd: float | None,
) -> Block: ...

class Kriging:
    def __init__(self, nodes: _Sites, places: _Sites, nu: float, guess: _Ellipse) -> None: ...
    def pattern(self) -> tuple[NDArray[np.uintp], NDArray[np.uintp]]: ...
    def weights(self, at: _Ellipse) -> tuple[Floats, Floats]: ...
    def colour(self, at: _Ellipse, noise: Floats) -> Floats: ...

class Mesh:
    def __init__(self, vertices: Floats, triangles: _Indices) -> None: ...
    def locate(self, points: Floats) -> tuple[_Indices, Floats]: ...

class PriorField:
    def __init__(self, block: Block, rows: sparse.csr_array) -> None: ...
    def variances(self, theta: Floats, weights: Floats) -> Floats: ...
    def colour(self, theta: Floats, noise: Floats) -> Floats: ...
    def mean(self, theta: Floats) -> Floats: ...

# Users' blocks

def user_block(
    name: str,
    axes: Sequence[tuple[str, float, float, float]],
    functions: tuple[object, ...],
    pattern: tuple[int, object, object],
    null_space: tuple[object, Sequence[int]] | None,
    grow: object,
) -> Block: ...
def examine_block(
    block: Block, theta: Sequence[float]
) -> tuple[str | None, float | None, float, float]: ...

# Families

def likelihood(
    name: str,
    link: str,
    parameters: Sequence[tuple[tuple[str, Sequence[float]], float]],
    y: Floats,
    n_trials: Floats | None,
    event: Floats | None,
    weights: Floats | None,
) -> Likelihood: ...
def custom_likelihood(
    terms: Callable[[Floats, Floats], list[Floats]],
    prior: Callable[[Floats], float],
    axes: Sequence[tuple[str, float, float, float]],
    units: int,
    width: int,
) -> Likelihood: ...

# Diagnostics

def psis(
    log_ratios: Floats, tail_points: int | None
) -> tuple[float, float, Floats, int, bool, float, str | None]: ...
def chain_summaries(draws: Floats) -> list[list[float]]: ...

# Models and fits

_Job: TypeAlias = tuple[object, int, Callable[[int, int], None] | None]

class Model:
    def __init__(
        self,
        likelihoods: Sequence[Likelihood],
        offset: Floats,
        x: Floats,
        beta_mean: Floats,
        beta_root: Floats,
        terms: Sequence[tuple[Block, object, object]],
        scales: Sequence[tuple[str, tuple[str, Sequence[float]], int, int, int]],
        names: Sequence[str] = ...,
    ) -> None: ...
    def axes(self) -> list[tuple[str, float, float, float]]: ...
    def log_prior(self, theta: Sequence[float] | Floats) -> float: ...
    def log_marginal(self, theta: Sequence[float] | Floats) -> float: ...
    def gradient(self, theta: Sequence[float] | Floats) -> list[float]: ...

def nested_laplace(
    model: Model, grid: int | Floats | None, mend: bool, job: _Job
) -> dict[str, Any]: ...
def laplace(model: Model, theta: Floats | None, job: _Job) -> dict[str, Any]: ...

# Samplers

def exact(model: Model, length: object, keep_all: bool, job: _Job) -> dict[str, Any]: ...
def smc(model: Model, n_particles: int | None, job: _Job) -> dict[str, Any]: ...
def imh(
    model: Model, length: object, own: tuple[float, float | None, int], job: _Job
) -> dict[str, Any]: ...
def nuts(
    model: Model, length: object, own: tuple[float, int, float, float | None, int], job: _Job
) -> dict[str, Any]: ...
def vi(model: Model, own: tuple[int, int, float, int], job: _Job) -> dict[str, Any]: ...
def replay(
    model: Model,
    length: object,
    chosen: Sequence[Sequence[int]],
    rows: tuple[Floats, object] | None,
    job: _Job,
) -> tuple[Floats, Floats]: ...

# Posteriors

def components(
    model: Model,
    mixture: object,
    fixed: Floats,
    fields: object,
    values: Sequence[Floats],
    job: _Job,
) -> list[Floats]: ...
def draws(
    model: Model, mixture: object, theta: object, count: int, job: _Job
) -> tuple[Floats, Floats]: ...
def report(model: Model, theta: Floats) -> Floats: ...
def summarise_components(components: object, link: str, job: _Job) -> Floats: ...
def exceedance(components: object, threshold: float, job: _Job) -> Floats: ...
def summarise_values(values: Floats, weights: Floats) -> Floats: ...
