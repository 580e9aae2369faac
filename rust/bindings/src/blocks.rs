//! Constructors of the built-in blocks.

use crate::convert::{csr, raise};
use crate::handles::Block;
use crate::priors::{PriorSpec, prior};
use nestlap_core::model::{self, Domain, NullSpace, Param, Params, blocks};
use nestlap_core::sparse::Pattern;
use nestlap_core::sprs::CsMat;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;

pub type Floats<'py> = PyReadonlyArray1<'py, f64>;
pub type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// A sparse matrix as its values, column indices, row starts and shape.
pub type Csr<'py> = (Array<'py, f64>, Array<'py, usize>, Array<'py, usize>, (usize, usize));

/// A prior's spec, and a starting value.
pub struct Setting(pub blocks::Setting);

impl FromPyObject<'_, '_> for Setting {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (spec, start): (PriorSpec, f64) = object.extract()?;
        Ok(Self((prior(spec)?, start)))
    }
}

/// Builds a block with Python detached.
pub fn built<B: model::Block + 'static>(
    py: Python<'_>,
    build: impl FnOnce() -> nestlap_core::Result<B> + Send,
) -> PyResult<Block> {
    Ok(Block(Arc::new(py.detach(build).map_err(raise)?)))
}

fn graph(adjacency: &Bound<'_, PyAny>) -> PyResult<Pattern> {
    let matrix = csr(adjacency)?;
    let links: Vec<_> = matrix.iter().map(|(_, at)| at).filter(|(i, j)| i < j).collect();
    Pattern::from_entries(matrix.rows(), links.iter().copied()).map_err(raise)
}

pub fn exported<'py>(py: Python<'py>, matrix: &CsMat<f64>) -> Csr<'py> {
    let (starts, columns, values) = matrix.clone().into_raw_storage();
    (values.into_pyarray(py), columns.into_pyarray(py), starts.into_pyarray(py), matrix.shape())
}

#[pyfunction]
fn iid(py: Python<'_>, n: usize, sd: Setting) -> PyResult<Block> {
    built(py, || blocks::Scaled::new(blocks::Structure::identity(n)?, sd.0))
}

#[pyfunction]
fn slopes(
    py: Python<'_>,
    n: usize,
    terms: Vec<(String, Setting)>,
    corr: PriorSpec,
    basis: Option<Vec<Vec<f64>>>,
) -> PyResult<Block> {
    let (terms, corr) = (terms.into_iter().map(|(name, sd)| (name, sd.0)).collect(), prior(corr)?);
    built(py, || blocks::Slopes::new(n, terms, corr, basis))
}

/// Matrices, each with the powers of the parameters by which it is multiplied.
type Terms<'py> = Vec<(Bound<'py, PyAny>, Vec<i32>)>;

fn sum(terms: Terms<'_>) -> PyResult<blocks::Sum> {
    let parts = terms.iter().map(|(matrix, _)| csr(matrix)).collect::<PyResult<Vec<_>>>()?;
    blocks::Sum::of_powers(&parts, terms.into_iter().map(|(_, powers)| powers).collect())
        .map_err(raise)
}

/// Null vectors, as the rows of a CSR array, with their pins.
pub fn null_space(given: Option<(Bound<'_, PyAny>, Vec<usize>)>) -> PyResult<NullSpace> {
    let Some((vectors, pins)) = given else { return Ok(NullSpace::default()) };
    let constraints = csr(&vectors)?.outer_iterator().map(|row| row.to_owned()).collect();
    Ok(NullSpace { constraints, pins })
}

/// `parameters` holds names, domains and settings, and `determinant` powers of cheaper sums.
#[pyfunction]
fn weighted_sum<'py>(
    py: Python<'py>,
    parameters: Vec<(String, String, Setting)>,
    terms: Terms<'py>,
    null: Option<(Bound<'py, PyAny>, Vec<usize>)>,
    determinant: Option<Vec<(f64, Terms<'py>)>>,
) -> PyResult<Block> {
    let param = |(name, domain, Setting((prior, start))): (String, String, Setting)| {
        let domain = match domain.as_str() {
            "positive" => Domain::Positive,
            "unit" => Domain::Unit,
            "correlation" => Domain::Correlation,
            _ => return Err(PyValueError::new_err(format!("unknown domain {domain}"))),
        };
        Param::new(&name, domain, prior, start).map_err(raise)
    };
    let params = Params(parameters.into_iter().map(param).collect::<PyResult<_>>()?);
    let (whole, null) = (sum(terms)?, null_space(null)?);
    let factor = |(power, terms)| Ok((power, sum(terms)?));
    let factors = determinant.map(|own| own.into_iter().map(factor).collect::<PyResult<Vec<_>>>());
    let factors = factors.transpose()?;
    built(py, || {
        let block = blocks::WeightedSum::new(whole, params, null)?;
        factors.into_iter().try_fold(block, blocks::WeightedSum::with_determinant)
    })
}

#[pyfunction]
fn ar1(
    py: Python<'_>,
    gaps: Floats,
    cyclic: bool,
    signed: bool,
    sd: Setting,
    rho: Setting,
) -> PyResult<Block> {
    let gaps = gaps.as_array().to_vec();
    built(py, || blocks::Ar1::with_sign(&gaps, cyclic, signed, sd.0, rho.0))
}

#[pyfunction]
fn ar(py: Python<'_>, n: usize, sd: Setting, pacf: Vec<Setting>) -> PyResult<Block> {
    built(py, || blocks::Ar::new(n, sd.0, pacf.into_iter().map(|own| own.0).collect()))
}

/// The gaps, the order, whether it is cyclic, and any rates at the nodes of a walk.
type WalkShape<'py> = (Floats<'py>, usize, bool, Option<Floats<'py>>);

fn walk_of((gaps, order, cyclic, rates): WalkShape<'_>) -> PyResult<blocks::Walk> {
    let walk = blocks::Walk::new(gaps.as_array().to_vec(), order, cyclic).map_err(raise)?;
    rates
        .iter()
        .map(|own| own.as_array().to_vec())
        .try_fold(walk, blocks::Walk::with_rates)
        .map_err(raise)
}

/// `trend_sd` is that of the trend's coefficient: 0 for no trend, and infinite for a flat prior.
#[pyfunction]
fn walk(
    py: Python<'_>,
    shape: WalkShape<'_>,
    trend_apart: bool,
    trend_sd: f64,
    sd: Setting,
) -> PyResult<Block> {
    let walk = walk_of(shape)?;
    built(py, || {
        if trend_sd == 0.0 {
            return blocks::Scaled::new(walk.without_trend()?, sd.0);
        }
        let block = blocks::Scaled::new(walk.structure(trend_apart)?, sd.0)?;
        if trend_sd.is_finite() { block.with_trend_sd(trend_sd) } else { Ok(block) }
    })
}

#[pyfunction]
fn walk_variance(shape: WalkShape<'_>) -> PyResult<f64> {
    Ok(walk_of(shape)?.variance())
}

/// Row after row, the columns and the values of the four splines that reach each point, and then
/// `spare` zeros for the caller to fill.
#[pyfunction]
fn spline_basis<'py>(
    knots: Floats<'py>,
    points: Floats<'py>,
    spare: usize,
) -> PyResult<(Array<'py, isize>, Array<'py, f64>)> {
    let spline = blocks::Spline::new(knots.as_array().to_vec()).map_err(raise)?;
    let (py, points, width) = (points.py(), points.as_array(), 4 + spare);
    let (mut columns, mut values) =
        (vec![0; width * points.len()], vec![0.0; width * points.len()]);
    let rows = columns.chunks_exact_mut(width).zip(values.chunks_exact_mut(width));
    for (&x, (columns, values)) in points.iter().zip(rows) {
        let (first, own) = spline.at(x);
        columns[..4].copy_from_slice(&[0, 1, 2, 3].map(|j| (first + j) as isize));
        values[..4].copy_from_slice(&own);
    }
    Ok((columns.into_pyarray(py), values.into_pyarray(py)))
}

/// From pairs of parents, with -1 for an unknown one: each animal's inbreeding and Mendelian
/// variance, or else a cycle.
#[pyfunction]
fn inbreeding<'py>(
    parents: PyReadonlyArray1<'py, isize>,
) -> PyResult<(Array<'py, f64>, Array<'py, f64>, Vec<usize>)> {
    let py = parents.py();
    let known = |pair: &[isize; 2]| pair.map(|parent| usize::try_from(parent).ok());
    let pedigree =
        blocks::Pedigree::new(parents.as_slice()?.as_chunks().0.iter().map(known).collect());
    let pedigree = pedigree.map_err(raise)?;
    let (found, cycle) = match py.detach(|| pedigree.inbreeding()) {
        Ok(found) => (found, Vec::new()),
        Err(cycle) => (Vec::new(), cycle),
    };
    let left: Vec<_> = (0..found.len()).map(|i| pedigree.mendelian_variance(i, &found)).collect();
    Ok((found.into_pyarray(py), left.into_pyarray(py), cycle))
}

/// For each arm, the likelihood's slope and curvature in each predictor at the field's mode.
#[pyfunction]
fn residuals<'py>(
    py: Python<'py>,
    model: &crate::model::Model,
    theta: Vec<f64>,
) -> PyResult<Vec<[Array<'py, f64>; 2]>> {
    let arms = crate::work::watch(py, Some(1), None, |monitor| model.0.residuals(&theta, monitor))?;
    Ok(arms.into_iter().map(|arm| arm.map(|own| own.into_pyarray(py))).collect())
}

#[pyclass(frozen, module = "nestlap._core")]
struct Extension(Arc<blocks::Extension>);

#[pymethods]
impl Extension {
    #[new]
    fn new(whole: &Block, new: PyReadonlyArray1<bool>) -> PyResult<Self> {
        let extension = blocks::Extension::new(&whole.0, &new.as_array().to_vec());
        Ok(Self(Arc::new(extension.map_err(raise)?)))
    }

    /// The new nodes given the fitted ones, less their mean.
    fn block(&self) -> Block {
        Block(self.0.clone())
    }

    fn mean_weights<'py>(&self, py: Python<'py>, theta: Vec<f64>) -> PyResult<Csr<'py>> {
        Ok(exported(py, &py.detach(|| self.0.mean_weights(&theta)).map_err(raise)?))
    }
}

#[pyfunction]
fn icar(adjacency: &Bound<'_, PyAny>, sd: Setting) -> PyResult<Block> {
    let graph = graph(adjacency)?;
    built(adjacency.py(), || blocks::Scaled::new(blocks::Structure::icar(graph)?, sd.0))
}

#[pyfunction]
fn bym2(adjacency: &Bound<'_, PyAny>, sd: Setting, mix: Setting) -> PyResult<Block> {
    let graph = graph(adjacency)?;
    built(adjacency.py(), || blocks::Bym2::new(graph, sd.0, mix.0))
}

#[pyfunction]
fn car(adjacency: &Bound<'_, PyAny>, sd: Setting, rho: Setting) -> PyResult<Block> {
    let graph = graph(adjacency)?;
    built(adjacency.py(), || blocks::Car::new(graph, sd.0, rho.0))
}

#[pyfunction]
fn tied(py: Python<'_>, block: &Block, back: Vec<usize>) -> PyResult<Block> {
    built(py, || blocks::Tied::new(Arc::clone(&block.0), &back))
}

#[pyfunction]
fn reduced<'py>(
    py: Python<'py>,
    block: &Block,
    keep: usize,
) -> PyResult<(Block, Option<Csr<'py>>)> {
    Ok(match py.detach(|| blocks::Reduced::new(&block.0, keep)).map_err(raise)? {
        Some(reduced) => {
            let basis = exported(py, reduced.basis());
            (Block(Arc::new(reduced)), Some(basis))
        }
        None => (Block(Arc::clone(&block.0)), None),
    })
}

#[pyfunction]
fn kronecker<'py>(
    py: Python<'py>,
    first: &Block,
    second: &Block,
    suffix: &str,
    outermost: bool,
) -> PyResult<(Block, [Option<Csr<'py>>; 2])> {
    let product =
        py.detach(|| blocks::Kronecker::new(&first.0, &second.0, suffix)).map_err(raise)?;
    let bases = product.bases().map(|basis| basis.map(|basis| exported(py, basis)));
    Ok((Block(Arc::new(if outermost { product.without_trend_pins() } else { product })), bases))
}

#[pyclass(frozen, module = "nestlap._core")]
struct PriorField(blocks::PriorField);

#[pymethods]
impl PriorField {
    #[new]
    fn new(py: Python<'_>, block: &Block, rows: &Bound<'_, PyAny>) -> PyResult<Self> {
        let rows = csr(rows)?;
        py.detach(|| blocks::PriorField::new(&block.0, rows)).map(Self).map_err(raise)
    }

    fn variances<'py>(&self, theta: Vec<f64>, weights: Floats<'py>) -> PyResult<Array<'py, f64>> {
        let (py, weights) = (weights.py(), weights.as_array().to_vec());
        Ok(py.detach(|| self.0.variances(&theta, &weights)).map_err(raise)?.into_pyarray(py))
    }

    fn colour<'py>(&self, theta: Vec<f64>, noise: Floats<'py>) -> PyResult<Array<'py, f64>> {
        let (py, noise) = (noise.py(), noise.as_array().to_vec());
        Ok(py.detach(|| self.0.colour(&theta, &noise)).map_err(raise)?.into_pyarray(py))
    }

    fn mean<'py>(&self, py: Python<'py>, theta: Vec<f64>) -> PyResult<Array<'py, f64>> {
        Ok(self.0.mean(&theta).map_err(raise)?.into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    macro_rules! add {
        ($($function:ident),*) => { $(module.add_function(wrap_pyfunction!($function, module)?)?;)* };
    }
    add!(weighted_sum, ar, spline_basis, inbreeding, residuals);
    module.add_class::<Extension>()?;
    add!(iid, slopes, ar1, walk, walk_variance, icar, bym2, car);
    add!(reduced, tied, kronecker);
    module.add_class::<PriorField>()
}
