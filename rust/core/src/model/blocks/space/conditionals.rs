//! Many small Gaussian conditionals of one size, solved side by side.

use crate::simd::vectorised;

/// How many systems share each instruction.
pub(super) const LANES: usize = 8;
pub(super) type Lanes = [f64; LANES];

/// The place of `(i, j)`, with `j <= i`, in a lower triangle that is stored by rows.
#[inline(always)]
pub(super) fn packed(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

/// The distribution of the last of some variables, given the others.
pub(super) struct Conditionals {
    /// The packed lower triangle of their covariance, which [`solve`](Self::solve) overwrites.
    pub covariance: Vec<Lanes>,
    /// The `u` for which `uᵀ z` is the last variable's standardised innovation. So `1 / u[last]`
    /// is its conditional sd, and `-u[j] / u[last]` the weight of another.
    pub innovation: Vec<Lanes>,
}

#[inline(always)]
fn lanes(each: impl FnMut(usize) -> f64) -> Lanes {
    std::array::from_fn(each)
}

impl Conditionals {
    pub fn new(size: usize) -> Self {
        Self {
            covariance: vec![[0.0; LANES]; packed(size, 0)],
            innovation: vec![[0.0; LANES]; size],
        }
    }

    /// Starts again, with this many independent variables of one variance.
    pub fn reset(&mut self, size: usize, variance: f64) {
        self.covariance.clear();
        self.covariance.resize(packed(size, 0), [0.0; LANES]);
        (0..size).for_each(|i| self.covariance[packed(i, i)] = [variance; LANES]);
        self.innovation.resize(size, [0.0; LANES]);
    }

    /// Finds the last row of the inverse Cholesky factor. It is NaN where there is no factor.
    pub fn solve(&mut self) {
        let (factor, u) = (&mut self.covariance[..], &mut self.innovation[..]);
        let size = u.len();
        vectorised!(_ => {
            // The diagonal holds the reciprocals of the factor's.
            for j in 0..size {
                for i in j..size {
                    let mut rest = factor[packed(i, j)];
                    let rows = factor[packed(i, 0)..][..j].iter().zip(&factor[packed(j, 0)..][..j]);
                    for (a, b) in rows {
                        rest = lanes(|l| rest[l] - a[l] * b[l]);
                    }
                    let pivot = factor[packed(j, j)];
                    factor[packed(i, j)] = match i == j {
                        true => lanes(|l| 1.0 / rest[l].sqrt()),
                        false => lanes(|l| rest[l] * pivot[l]),
                    };
                }
            }
            u.fill([0.0; LANES]);
            u[size - 1] = [1.0; LANES];
            for i in (0..size).rev() {
                let row = &factor[packed(i, 0)..][..=i];
                let own = lanes(|l| u[i][l] * row[i][l]);
                u[i] = own;
                for (other, entry) in u[..i].iter_mut().zip(row) {
                    *other = lanes(|l| other[l] - entry[l] * own[l]);
                }
            }
        });
    }
}
