"""The only classes that a file can hold, under tags that never change.

A class may move or be renamed. Its tag and the meaning of its stored attributes may not: give a new
attribute a default on the class, and keep every file under tests/data/format1 loading.
"""

from nestlap import families, priors
from nestlap.blocks import areal, autoregression, groups, products, spde, spline, walks
from nestlap.blocks.closure import ClosureBlock
from nestlap.blocks.meshes import Mesh
from nestlap.blocks.timeline import Timeline
from nestlap.diagnostics.grid import Grid
from nestlap.diagnostics.sampling import Run
from nestlap.families.response import Response
from nestlap.families.user import Custom
from nestlap.formula import Formula, readers
from nestlap.formula.design import Design
from nestlap.formula.expression import Context, Expression
from nestlap.graphs import Graph
from nestlap.inference import approximate, marginal, posterior, sampled, variational
from nestlap.inference.control import Control
from nestlap.inference.exact import ExactFit
from nestlap.inference.kept import Kept
from nestlap.model import Model
from nestlap.model.arm import Arm, Part
from nestlap.model.scales import Scale

CLASSES: dict[str, type] = {
    "fit.laplace": approximate.LaplaceFit,
    "fit.nested": approximate.NestedFit,
    "fit.exact": ExactFit,
    "fit.marginal": marginal.MarginalFit,
    "fit.nuts": marginal.NutsFit,
    "fit.variational": variational.VariationalFit,
    "fit.kept": Kept,
    "fit.length": sampled.Length,
    "fit.run": Run,
    "fit.cloud": posterior.Cloud,
    "fit.mixture": posterior.Mixture,
    "fit.control": Control,
    "fit.grid": Grid,
    "model": Model,
    "model.arm": Arm,
    "model.part": Part,
    "model.response": Response,
    "model.scale": Scale,
    "formula": Formula,
    "formula.columns": readers.Columns,
    "formula.context": Context,
    "formula.design": Design,
    "formula.expression": Expression,
    "formula.groups": readers.Groups,
    "formula.reader": readers.Reader,
    "graph": Graph,
    "mesh": Mesh,
    "timeline": Timeline,
    "block.ar1": autoregression.Ar1,
    "block.bym2": areal.Bym2,
    "block.car": areal.Car,
    "block.icar": areal.Icar,
    "block.iid": groups.Iid,
    "block.matern": spde.Matern,
    "block.product": products.Product,
    "block.rw1": walks.Rw1,
    "block.rw2": walks.Rw2,
    "block.slopes": groups.Slopes,
    "block.smooth": spline.Smooth,
    "block.user": ClosureBlock,
    "family.bernoulli": families.Bernoulli,
    "family.beta": families.Beta,
    "family.beta_binomial": families.BetaBinomial,
    "family.binomial": families.Binomial,
    "family.gamma": families.Gamma,
    "family.gaussian": families.Gaussian,
    "family.hurdle_beta": families.HurdleBeta,
    "family.hurdle_negative_binomial": families.HurdleNegativeBinomial,
    "family.hurdle_poisson": families.HurdlePoisson,
    "family.lognormal": families.LogNormal,
    "family.negative_binomial": families.NegativeBinomial,
    "family.poisson": families.Poisson,
    "family.student_t": families.StudentT,
    "family.user": Custom,
    "family.weibull": families.Weibull,
    "family.zero_inflated_negative_binomial": families.ZeroInflatedNegativeBinomial,
    "family.zero_inflated_poisson": families.ZeroInflatedPoisson,
    "prior.beta": priors.Beta,
    "prior.exponential": priors.Exponential,
    "prior.fixed": priors.Fixed,
    "prior.gamma": priors.Gamma,
    "prior.half_normal": priors.HalfNormal,
    "prior.half_t": priors.HalfT,
    "prior.lkj": priors.LKJ,
    "prior.lognormal": priors.LogNormal,
    "prior.normal": priors.Normal,
    "prior.on_precision": priors.OnPrecision,
    "prior.pc_correlation": priors.PCCorrelation,
    "prior.pc_mix": priors.PCMix,
    "prior.pc_range": priors.PCRange,
    "prior.pc_sd": priors.PCSd,
    "prior.uniform": priors.Uniform,
}
TAGS = {kind: tag for tag, kind in CLASSES.items()}
