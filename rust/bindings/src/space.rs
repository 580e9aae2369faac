//! Matérn fields, meshes and kriging. Points and triangles cross as flat arrays, row after row.

use crate::blocks::{Setting, built};
use crate::convert::raise;
use crate::handles::Block;
use nestlap_core::model::blocks::{self, Anisotropy, Shape, Smoothness};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Array<'py, T> = Bound<'py, PyArray1<T>>;
/// Three coordinates a site, and the number of sites in each copy.
type Sites<'py> = (Floats<'py>, Vec<usize>);
/// A range, a ratio and an angle.
type Ellipse = (f64, f64, f64);

fn grouped<T: numpy::Element + Copy, const N: usize>(flat: PyReadonlyArray1<T>) -> Vec<[T; N]> {
    flat.as_array().to_vec().as_chunks().0.to_vec()
}

fn sites((points, counts): Sites) -> blocks::Sites {
    blocks::Sites { points: grouped(points), counts }
}

fn shape((range, ratio, angle): Ellipse) -> Shape {
    Shape { range, ratio, angle }
}

#[pyfunction]
fn matern(mesh: &Mesh, open: bool, shares: Floats, sd: Setting, range: Setting) -> PyResult<Block> {
    let edge = if open { blocks::Edge::Open } else { blocks::Edge::Reflecting };
    let (py, shares) = (shares.py(), shares.as_array().to_vec());
    built(py, || blocks::Matern::with_barriers(&mesh.0, edge, &shares, sd.0, range.0))
}

/// `settings` are those of the sd and the range, and then of any ratio and angle. In their place,
/// `stretch_sd` leaves the anisotropy free.
#[pyfunction]
fn matern_at_sites(
    points: Sites,
    nu: f64,
    neighbours: usize,
    guess: Ellipse,
    settings: Vec<Setting>,
    stretch_sd: Option<f64>,
) -> PyResult<Block> {
    let (py, points, guess) = (points.0.py(), sites(points), shape(guess));
    let settings: Vec<_> = settings.into_iter().map(|setting| setting.0).collect();
    let anisotropy = match (stretch_sd, &settings[..]) {
        (None, [_, _]) => Anisotropy::None,
        (Some(sd), [_, _]) => Anisotropy::Free { sd, centre: guess.angle },
        (None, [_, _, ratio, angle]) => {
            Anisotropy::Polar { ratio: ratio.clone(), angle: angle.clone() }
        }
        _ => return Err(crate::convert::ModelError::new_err("the settings do not fit a field")),
    };
    let priors = (settings[0].clone(), settings[1].clone(), anisotropy);
    built(py, || {
        blocks::MaternAtSites::new(points, Smoothness::new(nu)?, (neighbours, guess), priors)
    })
}

#[pyclass(frozen, module = "nestlap._core")]
struct Kriging(blocks::Kriging);

#[pymethods]
impl Kriging {
    #[new]
    fn new(nodes: Sites, places: Sites, nu: f64, guess: Ellipse) -> PyResult<Self> {
        let (py, nodes, places) = (nodes.0.py(), sites(nodes), sites(places));
        let build = || blocks::Kriging::new(&nodes, places, Smoothness::new(nu)?, shape(guess));
        py.detach(build).map(Self).map_err(raise)
    }

    fn pattern<'py>(&self, py: Python<'py>) -> (Array<'py, usize>, Array<'py, usize>) {
        let (starts, nodes) = self.0.pattern();
        (PyArray1::from_slice(py, starts), PyArray1::from_slice(py, nodes))
    }

    fn weights<'py>(&self, py: Python<'py>, at: Ellipse) -> (Array<'py, f64>, Array<'py, f64>) {
        let (weights, variances) = py.detach(|| self.0.weights(shape(at)));
        (weights.into_pyarray(py), variances.into_pyarray(py))
    }

    fn innovations<'py>(&self, py: Python<'py>, at: Ellipse) -> Array<'py, f64> {
        py.detach(|| self.0.innovations(shape(at))).into_pyarray(py)
    }

    fn colour<'py>(&self, innovations: Floats, noise: Floats<'py>) -> PyResult<Array<'py, f64>> {
        let (py, mut noise) = (noise.py(), noise.as_array().to_vec());
        self.0.colour(innovations.as_slice()?, &mut noise).map_err(raise)?;
        Ok(noise.into_pyarray(py))
    }
}

#[pyclass(frozen, module = "nestlap._core")]
struct Mesh(blocks::Mesh);

#[pymethods]
impl Mesh {
    #[new]
    fn new(vertices: Floats, triangles: PyReadonlyArray1<usize>) -> PyResult<Self> {
        blocks::Mesh::new(grouped(vertices), grouped(triangles)).map(Self).map_err(raise)
    }

    /// The corners and weights at each point. The weights are NaN outside the mesh.
    fn locate<'py>(&self, points: Floats<'py>) -> (Array<'py, usize>, Array<'py, f64>) {
        let (py, points) = (points.py(), grouped(points));
        let find = |&point| match self.0.locate(point) {
            Some((triangle, weights)) => (self.0.triangles()[triangle], weights),
            None => ([0; 3], [f64::NAN; 3]),
        };
        let (corners, weights): (Vec<_>, Vec<_>) = py.detach(|| points.iter().map(find).unzip());
        (corners.into_flattened().into_pyarray(py), weights.into_flattened().into_pyarray(py))
    }
}

#[pyfunction]
fn triangulate<'py>(
    points: Floats<'py>,
    boundary: Vec<Floats<'py>>,
    max_edge: f64,
    cutoff: Option<f64>,
    buffer: f64,
    shores: Vec<Floats<'py>>,
) -> PyResult<(Array<'py, f64>, Array<'py, usize>)> {
    let (py, points) = (points.py(), grouped(points));
    let rings: Vec<_> = boundary.into_iter().map(grouped).collect();
    let shores: Vec<_> = shores.into_iter().map(grouped).collect();
    let options = blocks::MeshOptions { max_edge, cutoff, buffer };
    let mesh = py
        .detach(|| blocks::Mesh::along_shores(&points, &rings, &shores, options))
        .map_err(raise)?;
    let (vertices, triangles) = (mesh.vertices().as_flattened(), mesh.triangles().as_flattened());
    Ok((PyArray1::from_slice(py, vertices), PyArray1::from_slice(py, triangles)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(matern, module)?)?;
    module.add_function(wrap_pyfunction!(matern_at_sites, module)?)?;
    module.add_function(wrap_pyfunction!(triangulate, module)?)?;
    module.add_class::<Kriging>()?;
    module.add_class::<Mesh>()
}
