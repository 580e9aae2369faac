//! Smooth curves through a few values of a log density.

/// Where a cubic's bend lies between the bends `near` and `far` of the parabolas on either side,
/// `share` of the way. It is kept within twice the milder one, so a cliff causes no overshoot.
pub fn blend(near: Option<f64>, far: Option<f64>, share: f64) -> f64 {
    match (near, far) {
        (Some(a), Some(b)) => {
            let limit = if a * b > 0.0 { 2.0 * a.abs().min(b.abs()) } else { a.abs().min(b.abs()) };
            (a + share * (b - a)).clamp(-limit, limit)
        }
        (Some(bend), None) | (None, Some(bend)) => bend,
        (None, None) => 0.0,
    }
}

/// A piecewise cubic through knots, exact for a parabola.
#[derive(Clone, Debug)]
pub struct Curve {
    pub knots: Vec<(f64, f64)>,
}

impl Curve {
    /// There must be a knot, and all must be finite and distinct.
    pub fn new(mut knots: Vec<(f64, f64)>) -> Self {
        knots.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self { knots }
    }

    fn slope(&self, k: usize) -> f64 {
        (self.knots[k + 1].1 - self.knots[k].1) / (self.knots[k + 1].0 - self.knots[k].0)
    }

    /// Half the second derivative of the parabola through knot `k` and its neighbours.
    fn bend(&self, k: usize) -> Option<f64> {
        (k > 0 && k + 1 < self.knots.len()).then(|| {
            (self.slope(k) - self.slope(k - 1)) / (self.knots[k + 1].0 - self.knots[k - 1].0)
        })
    }

    /// Beyond the knots, the last parabola goes on for three of its intervals and then levels off.
    pub fn at(&self, x: f64) -> f64 {
        let last = self.knots.len() - 1;
        if last == 0 {
            return self.knots[0].1;
        }
        let k = self.knots[1..last].partition_point(|knot| knot.0 < x);
        let ((a, y), (b, _)) = (self.knots[k], self.knots[k + 1]);
        let x = x.clamp(a - 3.0 * (b - a), b + 3.0 * (b - a));
        let (before, after) = (self.knots[k.saturating_sub(1)].0, self.knots[last.min(k + 2)].0);
        let bend = blend(self.bend(k), self.bend(k + 1), (x - before) / (after - before));
        y + (x - a) * (self.slope(k) + (x - b) * bend)
    }

    pub fn span(&self) -> (f64, f64) {
        (self.knots[0].0, self.knots[self.knots.len() - 1].0)
    }

    /// Like [`at`](Self::at), but falling in a straight line beyond the knots.
    pub fn with_tails(&self, x: f64) -> f64 {
        let ((low, high), last) = (self.span(), self.knots.len() - 1);
        let fall = match x {
            _ if last == 0 => 1e3,
            x if x < low => self.slope(0),
            _ => -self.slope(last - 1),
        };
        let inside = x.clamp(low, high);
        self.at(inside) - (x - inside).abs() * fall.max(1.0 / (high - low).max(1e-3))
    }
}
