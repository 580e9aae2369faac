//! What the data still ask of each predictor, at the mode of the field.

use super::Target;
use super::conditional::{Conditional, Point};
use crate::model::{Arm, Model};
use crate::{Control, Monitor, Result};

impl Model {
    /// For each likelihood, its first derivative in each predictor and minus its second, at the
    /// mode of the field given `theta`.
    ///
    /// # Errors
    ///
    /// If `theta` is infeasible, the solve or a callback fails, or the monitor is cancelled.
    pub fn residuals(&self, theta: &[f64], monitor: &Monitor) -> Result<Vec<[Vec<f64>; 2]>> {
        self.check(theta)?;
        let (mut conditional, mut point) = (Conditional::new(self), Point::new(self));
        Target::new(self, &Control::default(), monitor)?.alone(|solver| {
            solver.require(theta, None)?;
            point.x.copy_from_slice(&solver.point.x);
            conditional.set(theta, solver.run())?;
            conditional.evaluate(&mut point)
        })?;
        let of_arm = |arm: &Arm| {
            let units = point.curvature[arm.cells.clone()].chunks(arm.width * arm.width);
            let diagonal = units.flat_map(|unit| unit.iter().step_by(arm.width + 1));
            [point.slope[arm.rows.clone()].to_vec(), diagonal.copied().collect()]
        };
        Ok(self.arms.iter().map(of_arm).collect())
    }
}
