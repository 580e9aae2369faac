"""The posterior of an expression in the names of `summary()`."""

import ast
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.control import Job
from nestlap.errors import ModelError, ReliabilityWarning
from nestlap.formula import trust
from nestlap.formula.functions import predefined
from nestlap.formula.scope import evaluate
from nestlap.formula.split import QUOTED
from nestlap.formula.trees import free_names, syntax
from nestlap.results.draws import Draws
from nestlap.results.margins import Margins
from nestlap.results.posterior import Functions
from nestlap.results.result import Result
from nestlap.results.summaries import LEVEL, levels_of, summary_frame

_POINTS = 20_000
"""The number of quantiles that stand for the marginal of one combination of coefficients."""
_DRAWS = 4000
"""The joint draws behind any other expression. A mean's Monte Carlo error is then 0.016 sd."""
_WIDTHS = 3
"""An sd of this many 95% intervals is set by a few extreme values. A normal's is a quarter, and
that of a log-normal whose interval spans a factor of 100,000 is about 3."""
_COMBINATION = "<combination>"


def hypothesis(fit: Result, expressions: Sequence[str], level: float, job: Job) -> pd.DataFrame:
    """See `Fit.hypothesis`."""
    levels, posterior = levels_of(level), _Posterior(fit, job)
    if not expressions or not all(isinstance(text, str) for text in expressions):
        raise ModelError("hypothesis takes one or more expressions as text, such as 'a - b'.")
    rows = []
    for text in expressions:
        tree, names, weights = posterior.values_for(_parsed(text, fit.parameter_names))
        values = np.asarray(evaluate(tree, _functions() | dict(names), text), np.float64)
        if values.shape != weights.shape or not np.isfinite(values[weights > 0]).all():
            raise ModelError(f"hypothesis: {text} is not a finite number all over the posterior.")
        kept = weights > 0
        rows.append(_core.summarise_values(values[kept, None], weights[kept], levels)[0])
        if _has_no_moments(values[kept], weights[kept]):
            rows[-1][:2] = np.copysign(np.inf, rows[-1][0]), np.inf
            warnings.warn(
                f"hypothesis: the mean and sd of {text} are ruled by a far tail. They do not "
                "exist, or cannot be estimated, and are given as inf. Use the median and interval.",
                ReliabilityWarning,
                stacklevel=3,
            )
    return summary_frame(np.array(rows), pd.Index(expressions, name="hypothesis"), level)


def _has_no_moments(values: Floats, weights: Floats) -> bool:
    """Whether the sd comes from far beyond the interval, as that of a ratio or exp(sd^2) can."""
    summary = _core.summarise_values(values[:, None], weights, levels_of(LEVEL))
    _, sd, low, _, high = summary[0]
    return bool(high > low and not sd <= _WIDTHS * (high - low))


def _functions() -> dict[str, Any]:
    from scipy import special

    names = {name: f for name, f in predefined().items() if name in (*trust.SAFE_NAMES, "np")}
    return names | {"expit": special.expit, "logit": special.logit, "__builtins__": {}}


def _parsed(text: str, names: Sequence[str]) -> ast.expr:
    """The tree in which each parameter is one name, however it is spelt, and `and` is `&`."""
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    options = [QUOTED, *(rf"(?<![\w.]){re.escape(name)}(?![\w.\[(])" for name in present)]
    quoted = re.sub("|".join(options), lambda m: f"Q({m[0]!r})" if m[0] in present else m[0], text)
    if re.search(r"(?<![<>!])=", re.sub(QUOTED, "", quoted)):
        raise ModelError(
            f"hypothesis: in {text}, an equality has no probability. Ask for the difference, or "
            "compare with < or >."
        )
    tree: ast.expr = _Elementwise().visit(syntax(quoted))
    read = [name for name in free_names(tree) if name in names or name not in _functions()]
    if not read or not set(read) <= set(names):
        unknown = listed(name for name in read if name not in names) or "nothing"
        raise ModelError(
            f"hypothesis: {text} names {unknown}, and the parameters are {listed(names, 20)}. It "
            "may also use arithmetic, comparisons, exp, log, sqrt, abs, expit and logit."
        )
    try:
        trust.check(tree, text, ("expit", "logit"))
    except ModelError:
        raise ModelError(f"hypothesis: {text} does more than arithmetic on parameters.") from None
    return tree


class _Elementwise(ast.NodeTransformer):
    """Rewrites Python's logic for arrays, and `a > b` as `a - b > 0`."""

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        triples = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        zero = ast.Constant(0)
        each = [ast.Compare(ast.BinOp(a, ast.Sub(), b), [op], [zero]) for a, op, b in triples]
        return self._joined(each, ast.BitAnd())

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        both = isinstance(node.op, ast.And)
        return self._joined(node.values, ast.BitAnd() if both else ast.BitOr())

    def _joined(self, nodes: Sequence[ast.expr], operator: ast.operator) -> ast.expr:
        return reduce(lambda left, right: ast.BinOp(left, operator, right), nodes)


class _Posterior:
    """Weighted values of parameters, with no Monte Carlo error where that can be had."""

    def __init__(self, fit: Result, job: Job) -> None:
        self.fit, self.job, self.names = fit, job, set(fit.parameter_names)

    def values_for(self, tree: ast.expr) -> tuple[ast.expr, Mapping[str, Any], Floats]:
        """A tree with the same value, the values of its names, and their weights."""
        fit, model, read = self.fit, self.fit.model, self._read(tree)
        if read <= set(model.reported_names):
            values = model.run(lambda core: _core.report(core, fit.theta.points))
            return tree, dict(zip(model.reported_names, values.T, strict=True)), fit.theta.weights
        core = self._core(tree)
        if read <= set(model.coef_names) and self._is_linear(core):
            values = self._combination(core, read)
            reduced = _Replace(core).visit(tree)
            return reduced, {_COMBINATION: values}, np.ones(len(values))
        return tree, {n: self._draws[n].to_numpy() for n in read}, np.ones(len(self._draws))

    def _read(self, node: ast.AST) -> set[str]:
        return self.names.intersection(free_names(node, functions=False))

    def _core(self, node: ast.expr) -> ast.expr:
        """The smallest part of a tree that holds every mention of a parameter."""
        children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        holders = [each for each in children if isinstance(each, ast.expr) and self._read(each)]
        return self._core(holders[0]) if len(holders) == 1 else node

    def _is_linear(self, node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self._is_linear(left) and self._is_linear(right)
            case ast.BinOp(left, ast.Mult() | ast.Div(), right) if not self._read(right):
                return self._is_linear(left)
            case ast.BinOp(left, ast.Mult(), right) if not self._read(left):
                return self._is_linear(right)
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                return self._is_linear(operand)
        return isinstance(node, ast.Name) or not self._read(node)

    def _combination(self, node: ast.expr, read: set[str]) -> Floats:
        """Quantiles of `c + a' beta`, whose `c` and `a` are found at zero and the unit vectors."""
        model, names = self.fit.model, sorted(read)
        units = dict(zip(names, np.eye(len(names), len(names) + 1), strict=True))
        at = evaluate(node, _functions() | units, ast.unparse(node))
        weights = np.zeros((1, len(model.coef_names)))
        weights[0, [model.coef_names.index(name) for name in names]] = at[:-1] - at[-1]
        if not (weights.any() and np.isfinite(at).all()):
            return np.full(1, at[-1])
        fields = sparse.csr_array((1, sum(block.n_latent for block in model.blocks)))
        margins = Margins.of(model, self.fit.posterior, Functions(weights, fields), self.job)
        return np.asarray(at[-1] + margins.spread(_POINTS)[:, 0])

    @cached_property
    def _draws(self) -> pd.DataFrame:
        fit = self.fit
        batches = fit.posterior.batches(
            fit.model, fit.theta, fit.posterior.enough(_DRAWS), self.job
        )
        return pd.concat([Draws(fit.model, each.theta, each.x).to_frame() for each in batches])


class _Replace(ast.NodeTransformer):
    def __init__(self, node: ast.expr) -> None:
        self.node = node

    def visit(self, node: ast.AST) -> Any:
        return ast.Name(_COMBINATION, ast.Load()) if node is self.node else super().visit(node)
