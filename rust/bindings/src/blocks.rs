//! Constructors of the built-in blocks.

use crate::convert::{csr, raise};
use crate::handles::Block;
use crate::priors::{PriorSpec, prior};
use nestlap_core::model::{self, blocks};
use nestlap_core::sparse::Pattern;
use nestlap_core::sprs::CsMat;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use std::sync::Arc;

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// A sparse matrix as its values, column indices, row starts and shape.
type Csr<'py> = (Array<'py, f64>, Array<'py, usize>, Array<'py, usize>, (usize, usize));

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

fn exported<'py>(py: Python<'py>, matrix: &CsMat<f64>) -> Csr<'py> {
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

#[pyfunction]
fn ar1(py: Python<'_>, gaps: Floats, cyclic: bool, sd: Setting, rho: Setting) -> PyResult<Block> {
    let gaps = gaps.as_array().to_vec();
    built(py, || blocks::Ar1::new(&gaps, cyclic, sd.0, rho.0))
}

#[pyfunction]
#[pyo3(signature = (gaps, order, cyclic, trend_apart, sd, trend_sd=None))]
fn walk(
    py: Python<'_>,
    gaps: Floats,
    order: usize,
    cyclic: bool,
    trend_apart: bool,
    sd: Setting,
    trend_sd: Option<f64>,
) -> PyResult<Block> {
    let gaps = gaps.as_array().to_vec();
    built(py, || {
        let structure = blocks::Walk::new(gaps, order, cyclic)?.structure(trend_apart)?;
        let walk = blocks::Scaled::new(structure, sd.0)?;
        trend_sd.into_iter().try_fold(walk, blocks::Scaled::with_trend_sd)
    })
}

#[pyfunction]
fn walk_variance(gaps: Floats, order: usize, cyclic: bool) -> PyResult<f64> {
    Ok(blocks::Walk::new(gaps.as_array().to_vec(), order, cyclic).map_err(raise)?.variance())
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
    add!(iid, slopes, ar1, walk, walk_variance, icar, bym2, car);
    add!(reduced, kronecker);
    module.add_class::<PriorField>()
}
