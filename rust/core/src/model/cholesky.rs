//! Factorisations of a block's own matrices.

use crate::Result;
use crate::sparse::{Factor, Layout, Pattern, Run, Symbolic};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

static NEVER: AtomicBool = AtomicBool::new(false);
const ALONE: Run<'static> = Run { parallel: false, cancel: &NEVER };

/// Factorises matrices of one pattern, with the rows of some pinned nodes set to the identity's.
pub struct Cholesky {
    symbolic: Arc<Symbolic>,
    /// Pairs of a place in the pattern and a place in the factor's input.
    copies: Vec<(u32, u32)>,
    pins: Vec<usize>,
}

impl Cholesky {
    pub fn new(pattern: &Pattern, pins: &[usize]) -> Result<Self> {
        Self::within(pattern, pattern, pins)
    }

    /// As [`Cholesky::new`], with a selected inverse that covers a `wider` pattern.
    pub fn within(wider: &Pattern, pattern: &Pattern, pins: &[usize]) -> Result<Self> {
        let symbolic = Symbolic::new(wider, Layout::Auto)?;
        let mut pinned = vec![false; pattern.n()];
        pins.iter().for_each(|&i| pinned[i] = true);
        let copies = (pattern.entries().enumerate())
            .filter(|&(_, (i, j))| i <= j && !pinned[i] && !pinned[j])
            .filter_map(|(k, (i, j))| Some((k as u32, symbolic.input_slot(i, j)? as u32)))
            .collect();
        Ok(Self { symbolic, copies, pins: pins.to_vec() })
    }

    /// The buffers that [`factorise_in`](Self::factorise_in) works in.
    pub fn workspace(&self) -> (Factor, Vec<f64>) {
        let mut input = vec![0.0; self.symbolic.input_len()];
        let slots = self.pins.iter().filter_map(|&i| self.symbolic.input_slot(i, i));
        slots.for_each(|slot| input[slot] = 1.0);
        (Factor::new(&self.symbolic), input)
    }

    /// False if the matrix is not positive definite.
    pub fn factorise_in(
        &self,
        values: &[f64],
        (factor, input): &mut (Factor, Vec<f64>),
        run: Run<'_>,
    ) -> bool {
        self.copies.iter().for_each(|&(from, to)| input[to as usize] = values[from as usize]);
        factor.factorise(input, run)
    }

    /// The factor, unless the matrix is not positive definite.
    pub fn factorise(&self, values: &[f64]) -> Option<Factor> {
        let mut work = self.workspace();
        self.factorise_in(values, &mut work, ALONE).then_some(work.0)
    }

    /// The log-determinant, or NaN if the matrix is not positive definite.
    pub fn log_det(&self, values: &[f64]) -> f64 {
        self.factorise(values).map_or(f64::NAN, |factor| factor.log_det())
    }

    /// Turns `k` columns of white noise, row-major, into draws that are zero at the pins.
    pub fn colour(&self, factor: &Factor, mut noise: Vec<f64>, k: usize) -> Vec<f64> {
        let mut out = vec![0.0; noise.len()];
        factor.backward(&mut noise, &mut out, k);
        self.pins.iter().for_each(|&i| out[i * k..][..k].fill(0.0));
        out
    }

    /// The covariance of those draws, times a vector.
    pub fn solve(&self, factor: &Factor, b: &[f64]) -> Vec<f64> {
        let mut half = vec![0.0; b.len()];
        factor.forward(b, &mut half, 1);
        self.colour(factor, half, 1)
    }

    /// That covariance at any position in the pattern.
    pub fn covariance(&self, factor: &Factor) -> impl Fn(usize, usize) -> f64 + use<'_> {
        let mut inverse = vec![0.0; self.symbolic.inverse_len()];
        factor.selected_inverse(&mut inverse, ALONE);
        let slots = self.pins.iter().filter_map(|&i| self.symbolic.inverse_slot(i, i));
        slots.for_each(|slot| inverse[slot] = 0.0);
        move |i, j| self.symbolic.inverse_slot(i, j).map_or(f64::NAN, |slot| inverse[slot])
    }
}
