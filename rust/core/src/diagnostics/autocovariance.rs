//! The autocovariance of centred chains, averaged over them.

use std::f64::consts::TAU;

/// Lags below this are summed directly. A chain that needs more gets all of them by transform.
const DIRECT_LAGS: usize = 256;

/// Gives lags on demand, since a chain that mixes well needs only a few.
pub struct Autocovariance<'a> {
    centred: &'a [f64],
    length: usize,
    all: Option<Vec<f64>>,
}

impl<'a> Autocovariance<'a> {
    /// Takes an even number of centred chains of one length, end to end.
    pub fn new(centred: &'a [f64], length: usize) -> Self {
        Self { centred, length, all: None }
    }

    /// The sum of products at a lag, over the number of draws.
    pub fn at(&mut self, lag: usize) -> f64 {
        let products = if lag < DIRECT_LAGS {
            self.centred.chunks(self.length).map(|chain| dot(chain, &chain[lag..])).sum()
        } else {
            self.all.get_or_insert_with(|| every_lag(self.centred, self.length))[lag]
        };
        products / self.centred.len() as f64
    }
}

/// The dot product over the length of `short`, in lanes that vectorise.
fn dot(long: &[f64], short: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (long[..short.len()].as_chunks::<8>(), short.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|k| lanes[k] + a[k] * b[k]);
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(lanes).sum()
}

/// The sums of products at every lag, as the transform of the power spectrum.
///
/// Two chains share a transform as `a + ib`, whose autocovariance has the real part wanted.
fn every_lag(centred: &[f64], length: usize) -> Vec<f64> {
    let size = (2 * length).next_power_of_two();
    let roots: Vec<_> = (0..size / 2).map(|k| (-TAU * k as f64 / size as f64).sin_cos()).collect();
    let mut power = vec![(0.0, 0.0); size];
    for pair in centred.chunks(2 * length) {
        let mut signal: Vec<_> = (0..length).map(|t| (pair[t], pair[length + t])).collect();
        signal.resize(size, (0.0, 0.0));
        fourier(&mut signal, &roots);
        power.iter_mut().zip(signal).for_each(|(sum, (re, im))| sum.0 += re * re + im * im);
    }
    fourier(&mut power, &roots);
    power[..length].iter().map(|(re, _)| re / size as f64).collect()
}

/// The radix-2 Fourier transform of `(real, imaginary)` pairs, given each root's `(sin, cos)`.
fn fourier(signal: &mut [(f64, f64)], roots: &[(f64, f64)]) {
    let levels = signal.len().ilog2();
    for i in 0..signal.len() {
        signal.swap(i, i.max(i.reverse_bits() >> (usize::BITS - levels)));
    }
    for half in (0..levels).map(|level| 1 << level) {
        for run in signal.chunks_mut(2 * half) {
            let (low, high) = run.split_at_mut(half);
            let roots = roots.iter().step_by(roots.len() / half);
            for ((a, b), (sin, cos)) in low.iter_mut().zip(high).zip(roots) {
                let (re, im) = (b.0 * cos - b.1 * sin, b.0 * sin + b.1 * cos);
                (*a, *b) = ((a.0 + re, a.1 + im), (a.0 - re, a.1 - im));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transform_gives_the_direct_sums() {
        let draws: Vec<f64> = (0..4 * 301).map(|t| f64::from(t * t % 97) - 48.0).collect();
        for (lag, sum) in every_lag(&draws, 301).into_iter().enumerate() {
            let direct: f64 = draws.chunks(301).map(|chain| dot(chain, &chain[lag..])).sum();
            assert!((sum - direct).abs() < 1e-7, "lag {lag}");
        }
    }
}
