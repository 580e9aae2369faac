//! Random streams that belong to a task rather than to a thread.

use crate::special::normal_quantile;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

pub type Stream = ChaCha8Rng;

/// What a stream is for, which keeps the streams of one seed apart.
#[derive(Clone, Copy)]
pub enum Purpose {
    Correction,
    Audit,
    ParetoK,
    Importance,
    Draws,
    Chain,
}

pub fn stream(seed: u64, purpose: Purpose, task: usize) -> Stream {
    let mut rng = Stream::seed_from_u64(seed);
    rng.set_stream(((purpose as u64) << 48) + task as u64);
    rng
}

pub fn normals(rng: &mut Stream, out: &mut [f64]) {
    out.iter_mut().for_each(|x| *x = rng.sample(StandardNormal));
}

/// Plus or minus one, each with probability one half.
pub fn signs(rng: &mut Stream, out: &mut [f64]) {
    for chunk in out.chunks_mut(64) {
        let bits: u64 = rng.random();
        chunk.iter_mut().enumerate().for_each(|(k, x)| *x = 1.0 - 2.0 * (bits >> k & 1) as f64);
    }
}

/// A Latin hypercube of `count` points in the open unit cube.
pub fn hypercube(rng: &mut Stream, count: usize, dim: usize) -> Vec<Vec<f64>> {
    use rand::seq::SliceRandom;
    let mut points = vec![Vec::with_capacity(dim); count];
    let mut strata: Vec<usize> = (0..count).collect();
    for _ in 0..dim {
        strata.shuffle(rng);
        for (point, &stratum) in points.iter_mut().zip(&strata) {
            point.push((stratum as f64 + rng.random_range(1e-9..1.0 - 1e-9)) / count as f64);
        }
    }
    points
}

/// Points of the unit cube as standard normal scores.
pub fn scores(point: &[f64]) -> Vec<f64> {
    point.iter().map(|&p| normal_quantile(p)).collect()
}
