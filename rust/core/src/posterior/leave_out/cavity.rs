//! The Gaussian with some units' sites divided out of it.
//!
//! Let their predictors be `e = offset + R t`, with `t` standard normal. Without the sites `t` has
//! the precision `P = I - Rᵀ W R = L Lᵀ` and the linear term `h = Rᵀ (W offset - g)`, so
//! `t = L⁻ᵀ (y + ξ)` for `y = L⁻¹ h` and a standard normal `ξ`.

use super::super::factorised::places;
use super::super::sites::{Sites, log_site};
use crate::dense::{axpy, dot};

/// A pivot of `P` below this means that the rest of the data leave a direction free.
const IMPROPER: f64 = 1e-9;

/// Its buffers serve one set of units after another.
#[derive(Default)]
pub(super) struct Cavity {
    rank: usize,
    /// `L`, by rows.
    lower: Vec<f64>,
    linear: Vec<f64>,
    weighted: Vec<f64>,
    /// The log of the Gaussian's mean of the inverse of the sites, or NaN if that is infinite.
    pub log_mass: f64,
    /// The mean of `e`.
    pub mean: Vec<f64>,
    /// The columns of `R L⁻ᵀ`, which are the loadings of `e` on `ξ`.
    pub loadings: Vec<f64>,
}

impl Cavity {
    /// Divides by the sites raised to `power`. `columns` holds those of `R`, end to end.
    pub fn divide(
        &mut self,
        sites: &Sites<'_>,
        units: &[usize],
        (offset, columns): (&[f64], &[f64]),
        power: f64,
    ) {
        let (n, r) = (offset.len(), columns.len() / offset.len());
        self.rank = r;
        self.lower.resize(r * r, 0.0);
        self.linear.resize(r, 0.0);
        self.mean.clear();
        self.mean.extend(offset);
        self.loadings.clear();
        self.loadings.extend(columns);
        let at_offset = places(sites, units).map(|(place, own)| {
            log_site(&sites.slope[place.rows()], &sites.curvature[place.cells()], &offset[own])
        });
        self.log_mass = -power * at_offset.sum::<f64>();
        site_force(sites, units, offset, 1.0, &mut self.weighted);
        for (h, column) in self.linear.iter_mut().zip(columns.chunks(n)) {
            *h = power * dot(column, &self.weighted);
        }
        for (a, column) in columns.chunks(n).enumerate() {
            site_force(sites, units, column, 0.0, &mut self.weighted);
            let (above, row) = self.lower.split_at_mut(a * r);
            let (earlier, own) = self.loadings.split_at_mut(a * n);
            for b in 0..a {
                let entry = -power * dot(&self.weighted, &columns[b * n..]);
                row[b] = (entry - dot(&row[..b], &above[b * r..])) / above[b * r + b];
                axpy(-row[b], &earlier[b * n..][..n], &mut own[..n]);
            }
            let pivot = 1.0 - power * dot(&self.weighted, column) - dot(&row[..a], row);
            row[a] = if pivot > IMPROPER { pivot.sqrt() } else { f64::NAN };
            let y = (self.linear[a] - dot(&row[..a], &self.linear)) / row[a];
            own[..n].iter_mut().for_each(|value| *value /= row[a]);
            axpy(y, &own[..n], &mut self.mean);
            self.linear[a] = y;
            self.log_mass += 0.5 * y * y - row[a].ln();
        }
    }

    /// The `ξ` of the last two coordinates of `t`, or of the last one, when they are `s`.
    pub fn scores(&self, s: &[f64]) -> [f64; 2] {
        let (r, first) = (self.rank, self.rank - s.len());
        let mut scores = [0.0; 2];
        for (a, score) in (first..r).zip(&mut scores) {
            *score =
                (a..r).map(|b| self.lower[b * r + a] * s[b - first]).sum::<f64>() - self.linear[a];
        }
        scores
    }

    /// The determinant of the map from those `count` coordinates to their `ξ`.
    pub fn jacobian(&self, count: usize) -> f64 {
        (self.rank - count..self.rank).map(|a| self.lower[a * (self.rank + 1)]).product()
    }

    /// The squared length of the move of `t`, and the variance of `t` along that move.
    pub fn movement(&mut self) -> (f64, f64) {
        let (r, lower, t) = (self.rank, &self.lower, &mut self.weighted);
        t.clone_from(&self.linear);
        for a in (0..r).rev() {
            t[a] = (t[a] - (a + 1..r).map(|b| lower[b * r + a] * t[b]).sum::<f64>())
                / lower[a * r + a];
        }
        let squared = dot(t, t);
        for a in 0..r {
            t[a] = (t[a] - dot(&lower[a * r..][..a], t)) / lower[a * r + a];
        }
        (squared, dot(t, t) / squared)
    }

    /// The largest share of the Gaussian's precision in any direction that the sites gave. It is
    /// also the shape of the tail of the importance ratios that would leave them out.
    pub fn leverage(&self) -> f64 {
        let least = (0..self.rank).map(|a| self.lower[a * (self.rank + 1)]).fold(1.0, f64::min);
        if self.log_mass.is_nan() { 1.0 } else { 1.0 - least * least }
    }
}

/// Writes `W e - slope_share g`.
pub(super) fn site_force(
    sites: &Sites<'_>,
    units: &[usize],
    e: &[f64],
    slope_share: f64,
    out: &mut Vec<f64>,
) {
    out.clear();
    for (place, own) in places(sites, units) {
        let rows =
            sites.curvature[place.cells()].chunks(place.width).zip(&sites.slope[place.rows()]);
        out.extend(rows.map(|(w, g)| dot(w, &e[own.clone()]) - slope_share * g));
    }
}
