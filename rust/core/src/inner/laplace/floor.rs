//! A stand-in for `W` where the likelihood is not log-concave and `H` does not factorise.

use crate::model::Model;

/// A predictor's scale in a unit is at least this share of its mean over the units.
const LEAST_SCALE: f64 = 1e-6;

/// Writes `W` with each diagonal moved a `share` of the way to a floor, at which the unit's matrix
/// is diagonally dominant and so semi-definite.
///
/// Dominance is measured with each predictor scaled by the root of its own curvature. A mean in
/// hundreds and a log sd in ones then stiffen alike, whatever the unit of the response.
pub(super) fn raise(model: &Model, curvature: &[f64], share: f64, out: &mut [f64]) {
    out.copy_from_slice(curvature);
    for arm in model.arms.iter().filter(|arm| !arm.rows.is_empty()) {
        let (m, cells) = (arm.width, &mut out[arm.cells.clone()]);
        let least = |a: usize| {
            let total: f64 = cells.chunks(m * m).map(|w| w[a * (m + 1)].abs()).sum();
            if total > 0.0 {
                LEAST_SCALE * total * (m * m) as f64 / cells.len() as f64
            } else {
                1.0
            }
        };
        let (least, mut scales): (Vec<f64>, _) = ((0..m).map(least).collect(), vec![0.0; m]);
        for w in cells.chunks_mut(m * m) {
            (0..m).for_each(|a| scales[a] = w[a * (m + 1)].abs().max(least[a]).sqrt());
            for (a, row) in w.chunks_mut(m).enumerate() {
                let others = (0..m).filter(|&b| b != a).map(|b| row[b].abs() / scales[b]);
                let floor = row[a].abs().max(scales[a] * others.sum::<f64>());
                row[a] += share * (floor - row[a]);
            }
        }
    }
}
