from collections.abc import Callable, Sequence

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
