//! The adaptive grid: a lattice in whitened coordinates, grown until the mass left out is negligible.

use super::cells::Grid;
use super::frame::Frame;
use crate::Result;
use crate::curve::blend;
use crate::dense::product;
use crate::inner::laplace::Outcome;
use crate::inner::laplace::Target;
use crate::posterior::Cloud;
use std::collections::{BTreeMap, BTreeSet};

/// The most axes that a lattice serves.
pub(crate) const MAX_DIM: usize = 3;
/// The squared Hellinger distance between neighbouring slices of a Gaussian 1.65 sds apart. An
/// axis whose slices differ by more has its step halved.
const COARSE: f64 = 0.58;

/// The share of the mass that may lie in cells beside an infeasible one, where the rule is crude.
const CLIFF: f64 = 0.01;
const MAX_HALVINGS: usize = 8;

type Key = [i32; MAX_DIM];

struct Cell {
    outcome: Outcome,
    /// The corrected log density in `u`.
    value: f64,
    correction: f64,
}

pub(crate) struct Lattice<'a> {
    frames: &'a [Frame],
    steps: Vec<f64>,
    cells: BTreeMap<Key, Cell>,
    /// The highest cell's value.
    pub top: f64,
}

fn moved(mut key: Key, j: usize, by: i32) -> Key {
    key[j] += by;
    key
}

impl<'a> Lattice<'a> {
    /// `None` if it would take too many cells to resolve the posterior.
    ///
    /// The trapezoid rule converges exponentially on a smooth density, so a step of 1.4 sds gives
    /// a Gaussian's variance to 0.3%. A skewed density takes smaller steps and deeper tails.
    pub fn grow(target: &Target<'_>, frames: &'a [Frame]) -> Result<Option<Self>> {
        let (d, main) = (target.dim(), &frames[0]);
        let cheap = target.affordable(2e7, 0, 1000) >= 100;
        let gaussian = frames.len() == 1 && main.is_gaussian();
        let (base, depth) = match d {
            _ if gaussian && !(cheap && d < 3) => (1.4, 6.0),
            0 | 1 => (0.7, 10.0),
            2 => (1.15, 8.0),
            _ => (1.35, 7.5),
        };
        let step = |j: usize| {
            let [low, high] = main.profiles[j].widths();
            let other = |frame: &Frame| {
                let direction =
                    product(frame.whitening.inverse.as_ref(), main.whitening.root.col_as_slice(j));
                1.0 / direction.iter().map(|z| z * z).sum::<f64>().sqrt()
            };
            base * frames[1..]
                .iter()
                .map(other)
                .fold(low.min(high).min(if gaussian { 1.1 } else { 1.5 }), f64::min)
        };
        let mut lattice = Self {
            frames,
            steps: (0..d).map(step).collect(),
            cells: BTreeMap::new(),
            top: f64::NEG_INFINITY,
        };
        let limit = target.affordable(3e10, 2000, 40_000);
        let mut front: BTreeSet<Key> =
            frames.iter().map(|frame| lattice.locate(&frame.whitening.centre).0).collect();
        // The cells that are sure to be needed go in one batch, which keeps the threads busy.
        let sure =
            |key: &Key| (0..d).map(|j| (f64::from(key[j]) * base).powi(2)).sum::<f64>() < 9.0;
        front.extend(
            (0..7_i32.pow(d as u32))
                .map(|k| {
                    std::array::from_fn(|j| if j < d { k / 7_i32.pow(j as u32) % 7 - 3 } else { 0 })
                })
                .filter(sure),
        );
        let mut halvings = 0;
        loop {
            let keys: Vec<Key> = front.into_iter().collect();
            if lattice.cells.len() + keys.len() > limit {
                return Ok(None);
            }
            let solved = target.map(keys.len(), 1.0, |k, solver| {
                let u = lattice.point(keys[k], &[0.0; MAX_DIM]);
                let (outcome, correction) = main.solve(target, solver, &u)?;
                Ok(Cell { outcome, value: target.density(outcome, &u) + correction, correction })
            })?;
            lattice.top = solved.iter().map(|cell| cell.value).fold(lattice.top, f64::max);
            lattice.cells.extend(keys.iter().copied().zip(solved));
            front = lattice.unsolved_beside(&keys, depth);
            if !front.is_empty() {
                continue;
            }
            let unresolved =
                |j: usize| (lattice.roughness(j) / COARSE).max(lattice.cliff(j) / CLIFF);
            let Some(j) = (0..d)
                .filter(|&j| unresolved(j) > 1.0)
                .max_by(|&a, &b| unresolved(a).total_cmp(&unresolved(b)))
            else {
                return Ok(lattice.top.is_finite().then_some(lattice));
            };
            if halvings == MAX_HALVINGS {
                return Ok(None);
            }
            halvings += 1;
            lattice.steps[j] *= 0.5;
            lattice.cells = lattice
                .cells
                .into_iter()
                .map(|(key, cell)| (moved(key, j, key[j]), cell))
                .collect();
            front =
                lattice.unsolved_beside(&lattice.cells.keys().copied().collect::<Vec<_>>(), depth);
        }
    }

    fn value(&self, key: Key) -> f64 {
        self.cells.get(&key).map_or(f64::NEG_INFINITY, |cell| cell.value - self.top)
    }

    fn unsolved_beside(&self, keys: &[Key], depth: f64) -> BTreeSet<Key> {
        let beside = |&key: &Key| {
            (0..self.steps.len()).flat_map(move |j| [moved(key, j, -1), moved(key, j, 1)])
        };
        keys.iter()
            .filter(|&&key| self.value(key) > -depth)
            .flat_map(beside)
            .filter(|key| !self.cells.contains_key(key))
            .collect()
    }

    /// The squared Hellinger distance between the lattice and itself moved one step along an axis.
    fn roughness(&self, j: usize) -> f64 {
        let overlap = |by| {
            self.cells
                .keys()
                .map(|&key| (0.5 * (self.value(key) + self.value(moved(key, j, by)))).exp())
                .sum::<f64>()
        };
        2.0 * (1.0 - overlap(1) / overlap(0))
    }

    /// The share of the mass in cells whose neighbour along an axis has none.
    fn cliff(&self, j: usize) -> f64 {
        let dead = |key| self.cells.get(&key).is_some_and(|cell| cell.value == f64::NEG_INFINITY);
        let mass = |keep: &dyn Fn(Key) -> bool| {
            self.cells
                .keys()
                .filter(|key| keep(**key))
                .map(|&key| self.value(key).exp())
                .sum::<f64>()
        };
        mass(&|key| dead(moved(key, j, -1)) || dead(moved(key, j, 1))) / mass(&|_| true)
    }

    fn point(&self, key: Key, within: &[f64; MAX_DIM]) -> Vec<f64> {
        let z: Vec<f64> = self
            .steps
            .iter()
            .enumerate()
            .map(|(j, step)| step * (f64::from(key[j]) + within[j]))
            .collect();
        self.frames[0].whitening.outward(&z)
    }

    /// The lowest corner of the cube that holds `u`, and the place within it.
    fn locate(&self, u: &[f64]) -> (Key, [f64; MAX_DIM]) {
        let z = self.frames[0].whitening.inward(u);
        let place: [f64; MAX_DIM] =
            std::array::from_fn(|j| z.get(j).map_or(0.0, |z| (z / self.steps[j]).clamp(-1e6, 1e6)));
        (place.map(|x| x.floor() as i32), place.map(|x| x - x.floor()))
    }

    /// The values at the `4^d` points around a cube, the first axis varying fastest.
    fn stencil(&self, corner: Key, value: impl Fn(Key) -> f64) -> Vec<f64> {
        let d = self.steps.len();
        let key = |k: i32| {
            std::array::from_fn(|j| corner[j] + if j < d { (k >> (2 * j) & 3) - 1 } else { 0 })
        };
        (0..1 << (2 * d)).map(|k| value(key(k))).collect()
    }

    /// The log density at `u` by cubic interpolation, up to a constant.
    pub fn interpolate(&self, u: &[f64]) -> f64 {
        let (corner, within) = self.locate(u);
        cubic(&self.stencil(corner, |key| self.value(key)), &within)
    }

    /// The correction at `u`, with no solve.
    pub fn correction(&self, u: &[f64]) -> f64 {
        let (main, (corner, within)) = (&self.frames[0], self.locate(u));
        if !main.pointwise {
            return main.correction(u);
        }
        let stencil = self.stencil(corner, |key| {
            self.cells.get(&key).map_or(f64::NEG_INFINITY, |cell| cell.correction)
        });
        Some(cubic(&stencil, &within))
            .filter(|value| value.is_finite())
            .unwrap_or_else(|| main.level(u))
    }

    /// A fine cloud in `u` with the interpolated density, from which quantiles are smooth.
    pub fn cloud(&self) -> Cloud {
        let d = self.steps.len();
        let middle = [0.5; MAX_DIM];
        let cubes: Vec<_> =
            self.cells.keys().map(|&key| (key, self.stencil(key, |key| self.value(key)))).collect();
        // Points go by the root of the density, so that the tails have their share.
        let shares: Vec<f64> =
            cubes.iter().map(|(_, stencil)| (0.5 * cubic(stencil, &middle)).exp()).collect();
        let scale = [1.0, 1000.0, 4000.0, 8000.0][d] / shares.iter().sum::<f64>();
        let (mut points, mut log_weights) = (Vec::new(), Vec::new());
        for ((key, stencil), share) in cubes.iter().zip(shares) {
            let count = (share * scale).ceil();
            for k in 0..count as usize {
                let turn = points.len() as f64;
                let within = [
                    (k as f64 + 0.5) / count,
                    (0.5 + turn * 0.618_033_988_75).fract(),
                    (0.5 + turn * 0.414_213_562_37).fract(),
                ];
                points.push(self.point(*key, &within));
                log_weights.push(cubic(stencil, &within) - count.ln());
            }
        }
        Cloud::from_log_weights(points, &log_weights)
    }

    /// The cells, and the log of the integral.
    pub fn grid(&self, target: &Target<'_>) -> Result<(Grid, f64)> {
        let theta = self
            .cells
            .keys()
            .map(|&key| target.space.theta(&self.point(key, &[0.0; MAX_DIM])))
            .collect();
        let volume =
            self.frames[0].whitening.log_det + self.steps.iter().map(|step| step.ln()).sum::<f64>();
        let (outcomes, log_weights): (_, Vec<f64>) =
            self.cells.values().map(|cell| (cell.outcome, cell.value + volume)).unzip();
        Grid::new(target, theta, outcomes, &log_weights)
    }
}

/// Interpolates a stencil one axis at a time. It is minus infinity if a corner of the cube is.
fn cubic(stencil: &[f64], within: &[f64]) -> f64 {
    if let [value] = stencil {
        return *value;
    }
    let (part, t) = (stencil.len() / 4, within[stencil.len().ilog2() as usize / 2 - 1]);
    let [a, b, c, d] = std::array::from_fn(|k| cubic(&stencil[k * part..][..part], within));
    if !(b + c).is_finite() {
        return f64::NEG_INFINITY;
    }
    let bend =
        |a: f64, b: f64, c: f64| Some(0.5 * (a - 2.0 * b + c)).filter(|bend| bend.is_finite());
    b + t * (c - b + (t - 1.0) * blend(bend(a, b, c), bend(b, c, d), (t + 1.0) / 3.0))
}
