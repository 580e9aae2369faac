//! The cubic B-spline basis.

use crate::Result;
use crate::error::require;

/// Cubic B-splines, which go on straight beyond the fourth knot from either end.
pub struct Spline {
    knots: Vec<f64>,
}

impl Spline {
    /// `knots` rise, and only the four at either end may be equal. There are four fewer splines.
    pub fn new(knots: Vec<f64>) -> Result<Self> {
        let n = knots.len();
        require!(
            n >= 8 && knots.is_sorted() && knots[3..n - 3].is_sorted_by(|a, b| a < b),
            "a cubic spline needs eight rising knots"
        );
        Ok(Self { knots })
    }

    /// The first of the four splines that are not zero at `x`, and their values.
    #[inline]
    pub fn at(&self, x: f64) -> (usize, [f64; 4]) {
        let n = self.knots.len();
        let within = x.clamp(self.knots[3], self.knots[n - 4]);
        let first = self.knots[4..n - 4].partition_point(|&knot| knot <= within);
        let near = &self.knots[first..first + 8];
        // The recurrence of Cox and de Boor. Its last step also carries the value on by its slope.
        let mut values = [1.0, 0.0, 0.0, 0.0];
        for degree in 1..4 {
            let beyond = if degree == 3 { 3.0 * (x - within) } else { 0.0 };
            let mut carried = 0.0;
            for j in 0..degree {
                let (low, high) = (near[4 + j - degree], near[4 + j]);
                let share = values[j] * (within - low + beyond) / (high - low);
                (values[j], carried) = (carried + values[j] - share, share);
            }
            values[degree] = carried;
        }
        (first, values)
    }
}
