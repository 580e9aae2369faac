//! Random walks of the first and second order, at any spacing (Lindgren and Rue, 2008).

use super::structure::{Structure, assemble, sum_to_zero};
use crate::Result;
use crate::dense::{axpy, dot};
use crate::error::require;
use crate::model::NullSpace;
use sprs::CsVec;

/// A walk whose steps, or whose changes of slope, are independent with variance in proportion to
/// the length that they span. It sums to zero, and a second-order trend has a flat prior.
pub struct Walk {
    gaps: Vec<f64>,
    second_order: bool,
    cyclic: bool,
    /// What multiplies the variance of each node's change of slope, or nothing if all are alike.
    rates: Vec<f64>,
}

impl Walk {
    /// `gaps` lie between successive nodes. The last gap of a cycle leads back to the first node.
    pub fn new(gaps: Vec<f64>, order: usize, cyclic: bool) -> Result<Self> {
        require!(order == 1 || order == 2, "a walk has order 1 or 2, not {order}");
        require!(gaps.iter().all(|gap| *gap > 0.0 && gap.is_finite()), "gaps must be positive");
        let walk = Self { gaps, second_order: order == 2, cyclic, rates: Vec::new() };
        require!(walk.n() > order, "a walk of order {order} needs {} nodes or more", order + 1);
        Ok(walk)
    }

    /// Lets a second-order walk bend more at some nodes, by a multiplier of each one's variance.
    pub fn with_rates(self, rates: Vec<f64>) -> Result<Self> {
        let sound = rates.iter().all(|rate| *rate > 0.0 && rate.is_finite());
        require!(sound && rates.len() == self.n(), "a walk needs a positive rate for each node");
        Ok(Self { rates, ..self })
    }

    fn n(&self) -> usize {
        self.gaps.len() + usize::from(!self.cyclic)
    }

    /// The gap that follows node `k`, and the one before it.
    fn around(&self, k: usize) -> (f64, f64) {
        (self.gaps[k], self.gaps[k.checked_sub(1).unwrap_or(self.gaps.len() - 1)])
    }

    /// The variance of the shock on leaving node `k`: a step, or a change of slope.
    fn mass(&self, k: usize) -> f64 {
        let (after, before) = self.around(k);
        match self.second_order {
            false => after,
            true if k == 0 && !self.cyclic => 0.0,
            true => 0.5 * (before + after) * self.rates.get(k).unwrap_or(&1.0),
        }
    }

    /// The nodes' positions, less their mean.
    fn trend(&self) -> Vec<f64> {
        let mut time = running(self.gaps.iter().copied());
        time.truncate(self.n());
        let mean = time.iter().sum::<f64>() / time.len() as f64;
        time.iter().map(|t| t - mean).collect()
    }

    /// The precision, scaled so that the geometric mean of the marginal variances is one.
    ///
    /// With `trend_apart`, a second-order walk is constrained off its trend too, and one more node
    /// holds the trend's coefficient. Rounding in a large precision then cannot swamp the data,
    /// which alone determine that direction.
    pub fn structure(&self, trend_apart: bool) -> Result<Structure> {
        self.assembled(trend_apart, trend_apart)
    }

    /// As [`structure`](Self::structure), for a walk that is constrained to have no trend.
    pub fn without_trend(&self) -> Result<Structure> {
        self.assembled(true, false)
    }

    fn assembled(&self, off_trend: bool, trend_node: bool) -> Result<Structure> {
        let (n, scale, has_trend) = (self.n(), self.variance(), self.second_order && !self.cyclic);
        let size = n + usize::from(has_trend && trend_node);
        let shocks = (0..self.gaps.len()).filter(|&k| self.mass(k) > 0.0);
        let terms = shocks.clone().flat_map(|k| {
            let ((after, before), weight) = (self.around(k), scale / self.mass(k));
            let (a, b, width) =
                if self.second_order { (after.recip(), before.recip(), 3) } else { (1.0, 0.0, 2) };
            let stencil = [((k + 1) % n, a), (k, -a - b), ((k + n - 1) % n, b)];
            let stencil = stencil.into_iter().take(width);
            (stencil.clone())
                .flat_map(move |(i, x)| stencil.clone().map(move |(j, y)| (i, j, weight * (x * y))))
        });
        let (pattern, values) = assemble(size, terms)?;

        // The matrix-tree theorem, and its analogue for second differences.
        let ln_gaps: f64 = self.gaps.iter().map(|gap| gap.ln()).sum();
        let (ln_n, ln_length) = ((n as f64).ln(), self.gaps.iter().sum::<f64>().ln());
        let differences = match (self.second_order, self.cyclic) {
            (false, false) => ln_n,
            (false, true) => ln_n + ln_length,
            (true, false) => ln_n + dot(&self.trend(), &self.trend()).ln() - 2.0 * ln_gaps,
            (true, true) => {
                ln_n + 2.0 * (ln_length - ln_gaps) + (0..n).map(|k| self.mass(k)).sum::<f64>().ln()
            }
        };
        let mut pins = if has_trend { vec![0, n - 1] } else { vec![0] };
        let log_det = differences - shocks.map(|k| self.mass(k).ln()).sum::<f64>()
            + (n - pins.len()) as f64 * scale.ln();
        let mut constraints = vec![sum_to_zero(size, (0..n).collect())];
        if has_trend && off_trend {
            let (trend, length) = (self.trend(), self.gaps.iter().sum::<f64>());
            constraints.push(CsVec::new(
                size,
                (0..n).collect(),
                trend.iter().map(|t| t / length).collect(),
            ));
            pins.extend(n..size);
        }
        Ok(Structure { pattern, values, log_det, null_space: NullSpace { constraints, pins } })
    }

    /// The geometric mean of the marginal variances before scaling, off the null space.
    ///
    /// It is found by summing shocks, because a long walk's precision is too ill-conditioned to
    /// invert.
    pub fn variance(&self) -> f64 {
        let (n, m, mut path) = (self.n(), self.gaps.len(), Path::new(self));
        let mut ones = vec![1.0; n];
        ones.resize(m + 1, 0.0);
        if self.cyclic {
            let mut end = vec![0.0; m + 1];
            end[m] = 1.0;
            if self.second_order {
                // The slope comes back to its start, and that start brings the value back.
                path.condition(path.sds.clone());
                let time = running(self.gaps.iter().copied());
                path.remove(time.iter().map(|t| t / time[m]).collect(), &end);
            } else {
                path.condition(path.transposed(&end));
            }
        } else if self.second_order {
            let trend = self.trend();
            let length = dot(&trend, &trend);
            path.remove(trend.iter().map(|t| t / length).collect(), &trend);
        }
        path.remove(vec![1.0 / n as f64; m + 1], &ones);
        (path.variances[..n].iter().map(|v| v.ln()).sum::<f64>() / n as f64).exp()
    }
}

/// Zero, then the partial sums.
fn running(terms: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut total = 0.0;
    let sums = terms.map(|term| {
        total += term;
        total
    });
    std::iter::once(0.0).chain(sums).collect()
}

/// The walk as a linear map `F` of white noise: sums from a start at rest, less terms `a uᵀ`.
struct Path<'a> {
    walk: &'a Walk,
    sds: Vec<f64>,
    less: Vec<(Vec<f64>, Vec<f64>)>,
    /// The diagonal of `F Fᵀ`.
    variances: Vec<f64>,
}

impl<'a> Path<'a> {
    fn new(walk: &'a Walk) -> Self {
        let masses = (0..walk.gaps.len()).map(|k| walk.mass(k));
        let (mut slope, mut cross) = (0.0, 0.0);
        let variances = running(masses.clone().zip(&walk.gaps).map(|(mass, gap)| {
            slope += mass;
            let growth = gap * (2.0 * cross + gap * slope);
            cross += gap * slope;
            if walk.second_order { growth } else { mass }
        }));
        Self { walk, sds: masses.map(f64::sqrt).collect(), less: Vec::new(), variances }
    }

    /// `F e`.
    fn apply(&self, noise: &[f64]) -> Vec<f64> {
        let mut z = running(noise.iter().zip(&self.sds).map(|(e, sd)| e * sd));
        if self.walk.second_order {
            z = running(z[1..].iter().zip(&self.walk.gaps).map(|(slope, gap)| slope * gap));
        }
        self.less.iter().for_each(|(a, u)| axpy(-dot(u, noise), a, &mut z));
        z
    }

    /// `Fᵀ b`.
    fn transposed(&self, b: &[f64]) -> Vec<f64> {
        let mut tails = running(b[1..].iter().rev().copied());
        if self.walk.second_order {
            tails = running(tails[1..].iter().zip(self.walk.gaps.iter().rev()).map(|(s, g)| s * g));
        }
        let mut e: Vec<f64> = tails.iter().rev().zip(&self.sds).map(|(s, sd)| s * sd).collect();
        self.less.iter().for_each(|(a, u)| axpy(-dot(a, b), u, &mut e));
        e
    }

    fn lower(&mut self, a: Vec<f64>, u: Vec<f64>) {
        let (shared, length) = (self.apply(&u), dot(&u, &u));
        for ((variance, a), shared) in self.variances.iter_mut().zip(&a).zip(shared) {
            *variance += a * (a * length - 2.0 * shared);
        }
        self.less.push((a, u));
    }

    /// Replaces `z` by `z - a bᵀz`.
    fn remove(&mut self, a: Vec<f64>, b: &[f64]) {
        self.lower(a, self.transposed(b));
    }

    /// Conditions on the noise being orthogonal to `u`.
    fn condition(&mut self, u: Vec<f64>) {
        let length = dot(&u, &u);
        self.lower(self.apply(&u).iter().map(|a| a / length).collect(), u);
    }
}
