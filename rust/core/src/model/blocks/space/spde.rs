//! The Matérn field of smoothness one in the plane (Lindgren, Rue and Lindström, 2011).

use super::Mesh;
use crate::Result;
use crate::error::require;
use crate::model::Cholesky;
use crate::model::blocks::structure::{assemble, slot};
use crate::model::blocks::{Setting, param};
use crate::model::{Block, Domain, Params, hyperparameters_from};
use crate::sparse::Pattern;
use std::collections::VecDeque;
use std::f64::consts::PI;
use std::sync::{Mutex, PoisonError};

/// How many log-determinants are remembered. Differences in other axes ask for the same range.
const REMEMBERED: usize = 16;

/// What the edge of a mesh is to the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// The end of the domain. The variance doubles there, and grows everywhere as the square of a
    /// range that is longer than the mesh.
    Reflecting,
    /// A cut through a field that goes on. A Robin condition keeps the variance near `sd²`, and is
    /// scaled so that it tends to just that as the range grows.
    Open,
}

/// `Q = K C⁻¹ K / (4 π κ² sd²)` with `K = κ² C + κ B + G` and `κ² = 8 / range²`, for the lumped mass
/// `C` and the stiffness `G` of linear elements. `B` is diagonal, and zero but on an open edge.
pub struct Matern {
    pattern: Pattern,
    /// The coefficients of `K C⁻¹ K` at each position of `Q`, from that of `κ⁴` down.
    parts: Vec<[f64; 5]>,
    /// `C`, `B` and `G` at each position of `K`.
    operator: Vec<[f64; 3]>,
    cholesky: Cholesky,
    log_det_mass: f64,
    /// Recent pairs of `κ` and `log |K|`.
    recent: Mutex<VecDeque<(f64, f64)>>,
    params: Params,
}

impl Matern {
    /// The field on a mesh. The correlation at a distance of one range is 0.14.
    pub fn new(mesh: &Mesh, edge: Edge, sd: Setting, range: Setting) -> Result<Self> {
        Self::with_barriers(mesh, edge, &vec![1.0; mesh.triangles().len()], sd, range)
    }

    /// The field whose range in each triangle is that share of `range`. A small share makes a
    /// barrier (Bakka et al., 2019): its square weights `G` and the `C` that is inverted.
    pub fn with_barriers(
        mesh: &Mesh,
        edge: Edge,
        shares: &[f64],
        sd: Setting,
        range: Setting,
    ) -> Result<Self> {
        let valid = shares.iter().all(|share| share.is_normal() && *share > 0.0);
        require!(valid && shares.len() == mesh.triangles().len(), "each triangle needs a share");
        let sd = param("sd", Domain::Positive, sd)?;
        let params = Params(vec![sd, param("range", Domain::Positive, range)?]);
        let (n, mut terms) = (mesh.vertices().len(), Vec::new());
        let (mut mass, mut weighted) = (vec![0.0; n], vec![0.0; n]);
        for (nodes, share) in mesh.triangles().iter().zip(shares) {
            let (sides, doubled_area) = mesh.sides(nodes);
            for (&i, a) in nodes.iter().zip(sides) {
                mass[i] += doubled_area.abs() / 6.0;
                weighted[i] += share * share * doubled_area.abs() / 6.0;
                for (&j, b) in nodes.iter().zip(sides) {
                    let stiffness = (a[0] * b[0] + a[1] * b[1]) / (2.0 * doubled_area.abs());
                    terms.push((i, j, share * share * stiffness));
                }
            }
        }
        let (near, stiffness) = assemble(n, terms.iter().copied())?;
        let column = |k: usize| {
            near.column(k).iter().map(|&i| i as usize).zip(&stiffness[near.starts()[k]..])
        };
        let paths = (0..n).zip(&weighted).flat_map(|(k, mass)| {
            column(k).flat_map(move |(i, x)| column(k).map(move |(j, y)| (i, j, x * y / mass)))
        });
        let (pattern, squared) = assemble(n, paths)?;
        let shores = mesh.shores();
        let robin = match edge {
            Edge::Reflecting => 0.0,
            Edge::Open => (4.0 * PI * mass.iter().sum::<f64>()).sqrt() / shores.iter().sum::<f64>(),
        };
        let mut parts: Vec<_> = squared.iter().map(|&value| [0.0, 0.0, 0.0, 0.0, value]).collect();
        let mut operator = Vec::with_capacity(near.nnz());
        for ((i, j), &g) in near.entries().zip(&stiffness) {
            let [v, w] = [i, j].map(|k| mass[k] / weighted[k]);
            let [r, s] =
                [(i, v), (j, w)].map(|(k, ratio)| robin * shores[k] / (mass[k] * ratio.sqrt()));
            let c = if i == j { mass[i] } else { 0.0 };
            operator.push([c, c * r, g]);
            let part = [c * v, 2.0 * c * r * v, g * (v + w) + c * r * r * v, g * (r * v + s * w)];
            parts[slot(&pattern, i, j)][..4].copy_from_slice(&part);
        }
        let (cholesky, log_det_mass) =
            (Cholesky::new(&near, &[])?, weighted.iter().map(|c| c.ln()).sum());
        let recent = Mutex::default();
        Ok(Self { pattern, parts, operator, cholesky, log_det_mass, recent, params })
    }

    /// `log |K|`.
    fn log_det_operator(&self, kappa: f64) -> f64 {
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, log_det)) = recent().iter().find(|(key, _)| *key == kappa) {
            return log_det;
        }
        let values: Vec<f64> = self.operator.iter().map(|part| polynomial(part, kappa)).collect();
        let log_det = self.cholesky.log_det(&values);
        let mut recent = recent();
        recent.truncate(REMEMBERED - 1);
        recent.push_front((kappa, log_det));
        log_det
    }
}

/// Horner's rule, with the leading coefficient first.
fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    coefficients[1..].iter().fold(coefficients[0], |sum, c| sum * x + c)
}

hyperparameters_from!(Matern, params);

impl Block for Matern {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let natural = self.params.natural(theta);
        let kappa = 8_f64.sqrt() / natural[1];
        let scale = (4.0 * PI * (kappa * natural[0]).powi(2)).recip();
        for (q, part) in values.iter_mut().zip(&self.parts) {
            *q = scale * polynomial(part, kappa);
        }
        let n = self.pattern.n() as f64;
        Ok(Some(n * scale.ln() + 2.0 * self.log_det_operator(kappa) - self.log_det_mass))
    }
}
