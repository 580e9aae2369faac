//! The tilted distributions of one arm's units, by quadrature on the Gaussian's own margins.
//!
//! With `e = L z` and `L Lᵀ` the covariance of a unit's predictors, `z` is standard normal under the
//! Gaussian. The tilted density is that times `f(z)`, the likelihood over the site, so no cavity is
//! ever formed. It is held as its means of Hermite polynomials in `z`. At the fixed point those of
//! degrees one and two are zero, and those of degrees three and four are its cumulants.

use super::rule::Rule;
use super::unit::{
    Matrix, Vector, congruent, identity, inner, inverse, is_full, matrices, matrices_mut, root,
    times, transposed, vectors, vectors_mut, with_width,
};
use crate::Result;
use crate::dense::{axpy, dot};
use crate::elementary::{exp, ln};
use crate::inner::laplace::Solver;
use crate::model::Arm;
use crate::simd::vectorised;
use std::array::from_fn;
use std::f64::consts::FRAC_1_SQRT_2;
use std::iter::zip;

/// The highest degree of polynomial that is kept.
const DEGREE: usize = 4;
/// `ln f` is cut here, so that its sums do not overflow.
const MAX_LOG_RATIO: f64 = 300.0;
/// The share of the old variance that a new one keeps, so that a likelihood which falls between two
/// nodes narrows the Gaussian by a finite factor.
const LEAST_VARIANCE: f64 = 0.02;
/// A cavity's precision, as a share of the margin's, may round to this far below zero.
const FLAT: f64 = 1e-6;

/// The degree of a product of Hermite polynomials along each axis.
type Degrees = Vec<usize>;

pub struct Tilted {
    width: usize,
    /// `sum(ln E[f])`, where `f` is one at the Gaussian's mean.
    pub log_ratio: f64,
    /// `L⁻¹` for each unit.
    whitening: Vec<f64>,
    degrees: Vec<Degrees>,
    /// For each of those, the tilted mean in every unit.
    means: Vec<Vec<f64>>,
}

/// All products over `width` axes of a total degree up to [`DEGREE`], the constant first.
fn all_degrees(width: usize) -> Vec<Degrees> {
    (0..width).fold(vec![Vec::new()], |shorter, _| {
        let extend = |start: Degrees| {
            (0..=DEGREE - start.iter().sum::<usize>())
                .map(move |last| [&start[..], &[last]].concat())
        };
        shorter.into_iter().flat_map(extend).collect()
    })
}

/// `He_0(z)` to `He_4(z)`.
pub fn hermite_polynomials(z: f64) -> [f64; DEGREE + 1] {
    [1.0, z, z * z - 1.0, z * (z * z - 3.0), z * z * (z * z - 6.0) + 3.0]
}

fn polynomial(degrees: &[usize], node: &[f64]) -> f64 {
    zip(degrees, node).map(|(&degree, &z)| hermite_polynomials(z)[degree]).product()
}

impl Tilted {
    /// The tilted distributions under the solver's sites, whose units have the given covariances.
    pub fn new(solver: &Solver<'_>, arm: &Arm, covariances: &[f64], rule: &Rule) -> Result<Self> {
        with_width!(M = arm.width => Self::integrate::<M>(solver, arm, covariances, rule))
    }

    fn integrate<const M: usize>(
        solver: &Solver<'_>,
        arm: &Arm,
        covariances: &[f64],
        rule: &Rule,
    ) -> Result<Self> {
        let (point, theta) = (&solver.point, &solver.conditional.theta[arm.theta.clone()]);
        let (eta, units) = (&point.eta[arm.rows.clone()], arm.rows.len() / M);
        let slopes = vectors::<M>(&point.slope[arm.rows.clone()]);
        let precisions = matrices::<M>(&point.curvature[arm.cells.clone()]);
        let mut roots = covariances.to_vec();
        vectorised!(_ => for cell in matrices_mut::<M>(&mut roots) {
            *cell = root(cell);
        });
        let (mut centre, mut moved) = (vec![0.0; units], vec![0.0; units * M]);
        arm.likelihood.pointwise(theta, eta, &mut centre)?;

        let degrees = all_degrees(M);
        let mut means = vec![vec![0.0; units]; degrees.len()];
        let mut sides = [vec![0.0; units], vec![0.0; units]];
        for (node, weight) in rule.pairs::<M>() {
            solver.check()?;
            for (side, sign) in zip(&mut sides, [1.0, -1.0]) {
                let places =
                    zip(vectors_mut::<M>(&mut moved), zip(vectors::<M>(eta), matrices(&roots)));
                vectorised!(_ => for (moved, (eta, root)) in places {
                    let e = times(root, &node);
                    *moved = from_fn(|a| eta[a] + sign * e[a]);
                });
                arm.likelihood.pointwise(theta, &moved, side)?;
            }
            // The two sides become the parts of f that are even and odd in z.
            let [even, odd] = &mut sides;
            let sites = zip(zip(slopes, precisions), zip(matrices(&roots), &centre));
            vectorised!(_ => for ((even, odd), ((slope, precision), (root, centre))) in zip(zip(&mut *even, &mut *odd), sites) {
                let e = times(root, &node);
                let (line, level) = (inner(slope, &e), 0.5 * inner(&e, &times(precision, &e)) - centre);
                let (above, below) = (ratio(*even + level - line), ratio(*odd + level + line));
                (*even, *odd) = (above + below, above - below);
            });
            for (mean, degrees) in zip(&mut means, &degrees) {
                let part = &sides[degrees.iter().sum::<usize>() % 2];
                axpy(weight * polynomial(degrees, &node), part, mean);
            }
        }

        let (totals, rest) = means.split_first_mut().expect("the constant is a polynomial");
        vectorised!(_ => {
            for (total, scale) in zip(&mut *totals, &mut centre) {
                (*total, *scale) = (ln(*total), 1.0 / *total);
            }
            for mean in rest {
                zip(mean, &centre).for_each(|(mean, scale)| *mean *= scale);
            }
            for cell in matrices_mut::<M>(&mut roots) {
                *cell = inverse(cell);
            }
        });
        Ok(Self { width: M, log_ratio: totals.iter().sum(), whitening: roots, degrees, means })
    }

    /// The tilted means of the Hermite tensor's entry on some axes.
    pub fn entry(&self, axes: &[usize]) -> &[f64] {
        let count = |a: usize| axes.iter().filter(|&&axis| axis == a).count();
        let wanted: Degrees = (0..self.width).map(count).collect();
        &self.means[self.degrees.iter().position(|d| *d == wanted).expect("the degree is kept")]
    }

    /// How far this is from the same under a finer rule, as a multiple of what is tolerable.
    /// `effects` is the arm's effective number of parameters.
    pub fn error(&self, finer: &Self, effects: f64) -> f64 {
        /// An error in the log evidence of this times the root of `effects` moves a log sd by about
        /// 0.02 of its posterior sd.
        const EVIDENCE: f64 = 0.002;
        /// The tolerable error in any unit's standardised mean or variance.
        const MOMENT: f64 = 0.02;
        /// The tolerable relative error in the cumulants, and an absolute one that is negligible.
        const CUMULANT: (f64, f64) = (0.03, 0.003);
        let room = (1.0 + effects).sqrt();
        let mut worst = (self.log_ratio - finer.log_ratio).abs() / (EVIDENCE * room);
        for (degrees, (ours, theirs)) in zip(&self.degrees, zip(&self.means, &finer.means)) {
            let gaps = zip(ours, theirs).map(|(a, b)| (a - b).abs());
            worst = worst.max(match degrees.iter().sum() {
                0 => 0.0,
                1 | 2 => gaps.fold(0.0, f64::max) / MOMENT,
                _ => {
                    let tolerable = CUMULANT.0 * dot(theirs, theirs).sqrt() + CUMULANT.1 * room;
                    gaps.map(|gap| gap * gap).sum::<f64>().sqrt() / tolerable
                }
            });
        }
        worst
    }

    /// Writes the changes of the sites that would each match its own unit's moments, and the same
    /// standardised. Returns whether every cavity is proper.
    ///
    /// Units that share an effect move it together. Dividing the standardised changes by the root of
    /// each unit's leverage, `tr(W C)`, makes their norm a bound on that joint move in sds.
    pub fn mismatch(&self, sites: Block<'_>, change: BlockMut<'_>, scaled: BlockMut<'_>) -> bool {
        with_width!(M = self.width => self.mismatch_of::<M>(sites, change, scaled))
    }

    fn mismatch_of<const M: usize>(
        &self,
        (precisions, covariances): Block<'_>,
        change: BlockMut<'_>,
        scaled: BlockMut<'_>,
    ) -> bool {
        let units = self.means[0].len();
        let usual = leverage(precisions, covariances) / units as f64 + f64::EPSILON;
        let first: [&[f64]; M] = from_fn(|a| &self.entry(&[a])[..units]);
        let second: [[&[f64]; M]; M] = from_fn(|a| from_fn(|b| &self.entry(&[a, b])[..units]));
        let (precisions, covariances) = (matrices::<M>(precisions), matrices::<M>(covariances));
        let given = zip(zip(precisions, covariances), matrices::<M>(&self.whitening));
        let change = zip(vectors_mut::<M>(change.0), matrices_mut::<M>(change.1));
        let scaled = zip(vectors_mut::<M>(scaled.0), matrices_mut::<M>(scaled.1));
        let mut proper = true;
        vectorised!(_ => for ((((precision, covariance), whitening), (change, scaled)), i) in zip(zip(given, zip(change, scaled)), 0..units) {
            let (slope, bend) = matching(from_fn(|a| first[a][i]), from_fn(|a| from_fn(|b| second[a][b][i])));
            (*change.0, *change.1) = (times(&transposed(whitening), &slope), congruent(&bend, whitening));
            let own = congruent(precision, &root(covariance));
            let cavity: Matrix<M> = from_fn(|a| from_fn(|b| (1.0 + FLAT) * identity(a, b) - own[a][b]));
            proper &= is_full(&root(&cavity));
            let scale = 1.0 / (usual + (0..M).map(|a| own[a][a].abs()).sum::<f64>()).sqrt();
            *scaled.0 = slope.map(|slope| scale * slope);
            *scaled.1 = bend.map(|row| row.map(|bend| FRAC_1_SQRT_2 * scale * bend));
        });
        proper
    }

    /// `e = L⁻¹ e` in each unit, which standardises a move of the predictors.
    pub fn whiten(&self, e: &mut [f64]) {
        with_width!(M = self.width => {
            zip(vectors_mut::<M>(e), matrices(&self.whitening)).for_each(|(e, w)| *e = times(w, e));
        });
    }

    /// `g = L⁻ᵀ g` in each unit, which takes a gradient in `z` to one in the predictors.
    pub fn unwhiten(&self, g: &mut [f64]) {
        with_width!(M = self.width => {
            let units = zip(vectors_mut::<M>(g), matrices(&self.whitening));
            units.for_each(|(g, w)| *g = times(&transposed(w), g));
        });
    }

    /// Adds to `out` the cumulants of order `N + 1`, contracted in each unit with `N` vectors.
    pub fn contract<const N: usize>(&self, with: [&[f64]; N], out: &mut [f64]) {
        let m = self.width;
        for tuple in 0..m.pow(N as u32 + 1) {
            let axes: Vec<usize> = (0..=N).map(|k| tuple / m.pow(k as u32) % m).collect();
            let (cumulants, units) = (self.entry(&axes), out.len() / m);
            with_width!(M = m => {
                let with = with.map(|values| &vectors::<M>(values)[..units]);
                // Saying that an axis is below M spares the loop its bounds checks.
                let axis = |k: usize| if axes[k] < M { axes[k] } else { 0 };
                let (free, axes): (_, [usize; N]) = (axis(N), from_fn(axis));
                for (i, (out, cumulant)) in zip(0..units, zip(vectors_mut::<M>(out), cumulants)) {
                    out[free] += (0..N).fold(*cumulant, |term, k| term * with[k][i][axes[k]]);
                }
            });
        }
    }
}

/// The precisions of an arm's sites and the covariances of its units.
pub type Block<'a> = (&'a [f64], &'a [f64]);
/// Something of an arm's slopes, and the same of its precisions.
pub type BlockMut<'a> = (&'a mut [f64], &'a mut [f64]);

/// The effective number of parameters of some units, with no term allowed to cancel another.
pub fn leverage(precisions: &[f64], covariances: &[f64]) -> f64 {
    zip(precisions, covariances).map(|(w, v)| (w * v).abs()).sum()
}

/// `f` from its log. Where the likelihood is undefined it is zero.
#[inline(always)]
pub fn ratio(log: f64) -> f64 {
    exp(if log > -MAX_LOG_RATIO { log.min(MAX_LOG_RATIO) } else { -MAX_LOG_RATIO })
}

/// The slope and precision of the site that turns a standard normal into the Gaussian with the
/// given means of the Hermite polynomials of degrees one and two.
#[inline(always)]
fn matching<const M: usize>(mean: Vector<M>, second: Matrix<M>) -> (Vector<M>, Matrix<M>) {
    let covariance: Matrix<M> = from_fn(|a| {
        let excess = |b: usize| (1.0 - LEAST_VARIANCE) * (second[a][b] - mean[a] * mean[b]);
        from_fn(|b| identity(a, b) + excess(b))
    });
    let columns = transposed(&inverse(&root(&covariance)));
    let precision: Matrix<M> = from_fn(|a| times(&columns, &columns[a]));
    (times(&precision, &mean), from_fn(|a| from_fn(|b| precision[a][b] - identity(a, b))))
}
