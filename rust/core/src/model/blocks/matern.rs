//! The Matérn field of smoothness one in the plane (Lindgren, Rue and Lindström, 2011).

use super::structure::{assemble, slot};
use super::{Mesh, Setting, param};
use crate::Result;
use crate::model::Cholesky;
use crate::model::{Block, Domain, Params, hyperparameters_from};
use crate::sparse::Pattern;
use std::collections::VecDeque;
use std::f64::consts::PI;
use std::sync::{Mutex, PoisonError};

/// How many log-determinants are remembered. Differences in other axes ask for the same range.
const REMEMBERED: usize = 16;

/// `Q = K C⁻¹ K / (4 π κ² sd²)` with `K = κ² C + G` and `κ² = 8 / range²`, for the lumped mass `C`
/// and the stiffness `G` of linear elements on a mesh.
pub struct Matern {
    pattern: Pattern,
    /// `C`, `G` and `G C⁻¹ G` at each position of `Q`.
    parts: Vec<[f64; 3]>,
    /// `C` and `G` at each position of `K`.
    operator: Vec<[f64; 2]>,
    cholesky: Cholesky,
    log_det_mass: f64,
    /// Recent pairs of `κ²` and `log |K|`.
    recent: Mutex<VecDeque<(f64, f64)>>,
    params: Params,
}

impl Matern {
    /// The field on a mesh. The correlation at a distance of one range is 0.14.
    pub fn new(mesh: &Mesh, sd: Setting, range: Setting) -> Result<Self> {
        let sd = param("sd", Domain::Positive, sd)?;
        let params = Params(vec![sd, param("range", Domain::Positive, range)?]);
        let (n, mut terms) = (mesh.vertices().len(), Vec::new());
        let mut mass = vec![0.0; n];
        for nodes in mesh.triangles() {
            let (sides, doubled_area) = mesh.sides(nodes);
            for (&i, a) in nodes.iter().zip(sides) {
                mass[i] += doubled_area.abs() / 6.0;
                for (&j, b) in nodes.iter().zip(sides) {
                    terms.push((i, j, (a[0] * b[0] + a[1] * b[1]) / (2.0 * doubled_area.abs())));
                }
            }
        }
        let (near, stiffness) = assemble(n, terms.iter().copied())?;
        let column = |k: usize| {
            near.column(k).iter().map(|&i| i as usize).zip(&stiffness[near.starts()[k]..])
        };
        let paths = (0..n).zip(&mass).flat_map(|(k, mass)| {
            column(k).flat_map(move |(i, x)| column(k).map(move |(j, y)| (i, j, x * y / mass)))
        });
        let (pattern, squared) = assemble(n, paths)?;
        let mut parts: Vec<_> = squared.iter().map(|&value| [0.0, 0.0, value]).collect();
        let mut operator = Vec::with_capacity(near.nnz());
        for ((i, j), &g) in near.entries().zip(&stiffness) {
            operator.push([if i == j { mass[i] } else { 0.0 }, g]);
            parts[slot(&pattern, i, j)][..2].copy_from_slice(&operator[operator.len() - 1]);
        }
        let (cholesky, log_det_mass) =
            (Cholesky::new(&near, &[])?, mass.iter().map(|c| c.ln()).sum());
        let recent = Mutex::default();
        Ok(Self { pattern, parts, operator, cholesky, log_det_mass, recent, params })
    }

    /// `log |K|`.
    fn log_det_operator(&self, kappa2: f64) -> f64 {
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, log_det)) = recent().iter().find(|(key, _)| *key == kappa2) {
            return log_det;
        }
        let values: Vec<f64> = self.operator.iter().map(|[c, g]| kappa2 * c + g).collect();
        let log_det = self.cholesky.log_det(&values);
        let mut recent = recent();
        recent.truncate(REMEMBERED - 1);
        recent.push_front((kappa2, log_det));
        log_det
    }
}

hyperparameters_from!(Matern, params);

impl Block for Matern {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let natural = self.params.natural(theta);
        let kappa2 = 8.0 / natural[1].powi(2);
        let scale = (4.0 * PI * kappa2 * natural[0].powi(2)).recip();
        for (q, [c, g, squared]) in values.iter_mut().zip(&self.parts) {
            *q = scale * (kappa2 * (kappa2 * c + 2.0 * g) + squared);
        }
        let n = self.pattern.n() as f64;
        Ok(Some(n * scale.ln() + 2.0 * self.log_det_operator(kappa2) - self.log_det_mass))
    }
}
