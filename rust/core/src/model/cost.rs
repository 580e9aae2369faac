//! What one solve of a model costs.

use super::Model;

/// Rough times in nanoseconds, from sizes alone, so that choices based on them are reproducible.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// One pass over the observations and one solve.
    pub step: f64,
    /// Assembling and factorising `H`.
    pub factor: f64,
    /// The calls to blocks and likelihoods that cannot run side by side, per `theta`.
    pub serial: f64,
}

impl Cost {
    /// One inner solve from a warm start.
    pub fn solve(&self) -> f64 {
        self.arithmetic() + self.serial
    }

    /// The same without callbacks, so that a model fits alike in whichever language it is written.
    pub fn arithmetic(&self) -> f64 {
        4.0 * self.step + 2.0 * self.factor
    }
}

impl Model {
    pub(crate) fn cost(&self) -> Cost {
        let (structure, symbolic) = (&self.structure, &self.structure.symbolic);
        let (rows, entries) = (self.rows() as f64, self.design.values.len() as f64);
        let (n, nnz) = (self.design.n as f64, symbolic.nnz() as f64);
        let p = self.coefficients.n_dense() as f64;
        let border =
            p + self.fields.iter().map(|field| 2.0 * field.null.pins.len() as f64).sum::<f64>();
        let (reading, linking) = if self.cross_products.is_some() {
            (structure.entries.len() as f64 + n * p, 0.5 * structure.entries.len() as f64)
        } else if structure.by_square {
            (2.0 * rows * self.design.runs().pieces() as f64, 0.3 * structure.pairs as f64 + n * n)
        } else {
            (1.5 * entries, 1.5 * structure.pairs as f64)
        };
        let pass = rows * (2.0 + 0.4 * p) + reading + 2.0 * structure.prior.len() as f64;
        let assembly = linking + p * (0.5 * entries + 0.05 * p * rows);
        let calls: f64 = self.arms.iter().map(|arm| arm.likelihood.overhead()).sum();
        Cost {
            step: 500.0 + pass + 1.2 * nnz + n * (4.0 + 0.5 * border),
            factor: 1000.0
                + assembly
                + 0.08 * symbolic.flops()
                + nnz * (3.0 + 0.3 * border)
                + n * (8.0 + 0.05 * border * border),
            serial: 4.0 * calls
                + self.fields.iter().map(|field| field.block.overhead()).sum::<f64>(),
        }
    }
}
