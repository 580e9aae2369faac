//! What is kept of the latent draws: the readouts' moments, and as many draws as fit a budget.

use super::schedule::Trace;
use crate::inner::laplace::Moments;
use crate::model::{Design, Model};
use crate::posterior::{Components, LEVELS, Link, Summary};
use crate::{Monitor, Result};
use rayon::prelude::*;

/// The number of effects whose chains are checked.
const WATCHED: usize = 6;
/// The most latent draws that a fit keeps unasked, and the most numbers that they may hold.
const MAX_KEPT: usize = 8000;
const KEPT_NUMBERS: usize = 40_000_000;
/// With fewer kept draws than this, three moments give better quantiles than the draws do.
const FOR_QUANTILES: usize = 1000;

/// The positions, among the readouts, of the effects whose chains are checked.
pub(super) fn watched(model: &Model) -> Vec<usize> {
    let (rows, count) = (model.readout.rows(), model.readout.rows().min(WATCHED));
    (0..count).map(|k| (2 * k + 1) * rows / (2 * count)).collect()
}

/// The least power of two by which chains of this length can be thinned to fit the budget.
pub(super) fn stride(model: &Model, chains: usize, length: usize) -> usize {
    let each = ((KEPT_NUMBERS / model.len().max(1)).min(MAX_KEPT) / chains).max(1);
    length.div_ceil(each).next_power_of_two()
}

/// Which latent draws of a chain are kept, and in what form.
#[derive(Clone, Copy)]
pub(super) enum Keep<'a> {
    /// Every so many.
    Every(usize),
    /// Those at some sorted positions, as they are or as the values of some rows.
    Chosen(&'a [usize], Option<&'a Design>),
}

/// One chain's draws.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub trace: Trace,
    /// Pairs of a position in the chain and a latent vector, with natural coefficients.
    pub kept: Vec<(usize, Vec<f64>)>,
    /// The readouts of the first draw, and the sums of the first three powers of departures from it.
    origin: Vec<f64>,
    sums: [Vec<f64>; 3],
    effects: Vec<f64>,
}

impl Record {
    pub fn push(
        &mut self,
        model: &Model,
        theta: Vec<f64>,
        x: &[f64],
        keep: Keep<'_>,
    ) -> Result<()> {
        let (n, position) = (model.n_latent(), self.trace.theta.len());
        self.effects.resize(model.readout.rows(), 0.0);
        model.readout.apply(&model.readout.values, x, &mut self.effects);
        if position == 0 {
            self.origin.clone_from(&self.effects);
            self.sums = std::array::from_fn(|_| vec![0.0; self.effects.len()]);
        }
        let [first, second, third] = &mut self.sums;
        let sums = first.iter_mut().zip(second).zip(third);
        for (((first, second), third), (effect, origin)) in
            sums.zip(self.effects.iter().zip(&self.origin))
        {
            let gap = effect - origin;
            *first += gap;
            *second += gap * gap;
            *third += gap * gap * gap;
        }
        match keep {
            Keep::Every(stride) if position % stride != 0 => {}
            Keep::Chosen(chosen, _) if chosen.binary_search(&position).is_err() => {}
            Keep::Chosen(_, Some(rows)) => {
                let mut values = vec![0.0; rows.rows()];
                rows.add(&rows.values, x, &mut values);
                self.kept.push((position, values));
            }
            _ => self.kept.push((position, model.natural(x.to_vec()))),
        }
        let beta = model.coefficients.natural(&x[n..]);
        let effects: Vec<f64> = watched(model).iter().map(|&k| self.effects[k]).collect();
        self.trace.push(model, theta, &beta, &effects)
    }

    fn moments(&self) -> Moments {
        let (count, mut moments) = (self.trace.theta.len() as f64, Moments::default());
        for (i, origin) in self.origin.iter().enumerate() {
            let [mean, second, third] = [0, 1, 2].map(|k| self.sums[k][i] / count);
            let sd = (second - mean * mean).max(0.0).sqrt();
            let cumulant = third - 3.0 * mean * second + 2.0 * mean.powi(3);
            moments.mean.push(origin + mean);
            moments.sd.push(sd);
            moments.skew.push(if sd.powi(3) > 0.0 { cumulant / sd.powi(3) } else { 0.0 });
        }
        moments
    }
}

/// The summaries of the coefficients and then the readouts. Means and sds rest on every draw.
pub(super) fn summarise(
    model: &Model,
    records: &[Record],
    monitor: &Monitor,
) -> Result<Vec<Summary>> {
    let coefficient = |j: usize| {
        let draws = records.iter().flat_map(|record| &record.trace.columns[j]);
        monitor.check().map(|()| Summary::weighted(draws.map(|&value| (value, 1.0))))
    };
    let mut summaries: Vec<Summary> =
        (0..model.n_coefficients()).into_par_iter().map(coefficient).collect::<Result<_>>()?;
    let weights = vec![1.0 / records.len() as f64; records.len()];
    let mut effects =
        Components { weights, moments: records.iter().map(Record::moments).collect() }
            .summarise(Link::Identity, monitor)?;
    let kept: Vec<&[f64]> =
        records.iter().flat_map(|record| &record.kept).map(|(_, x)| &x[..]).collect();
    let whole = kept.len() == records.len() * records[0].trace.theta.len();
    if whole || kept.len() >= FOR_QUANTILES {
        const BLOCK: usize = 16;
        effects.par_chunks_mut(BLOCK).enumerate().try_for_each(|(block, effects)| {
            let rows = block * BLOCK..block * BLOCK + effects.len();
            let mut values = vec![vec![0.0; kept.len()]; effects.len()];
            for (k, x) in kept.iter().enumerate() {
                model.readout.each_row(&model.readout.values, rows.clone(), |i, columns, v| {
                    values[i - rows.start][k] =
                        columns.iter().zip(v).map(|(&c, v)| v * x[c as usize]).sum();
                });
            }
            for (effect, values) in effects.iter_mut().zip(&mut values) {
                effect.quantiles = LEVELS.map(|p| crate::diagnostics::quantile(values, p));
            }
            monitor.check()
        })?;
    }
    summaries.extend(effects);
    Ok(summaries)
}
