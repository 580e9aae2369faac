//! The search for every mode that holds mass: a climb from the axes' starting values, and then
//! from wherever another mode may hide.

use super::climb::{Peak, Stop, ascend, climb, visit};
use super::{ends, outliers, probes};
use crate::dense::reach;
use crate::inner::laplace::{Anchor, Target};
use crate::outer::policy::modes::{ABYSS, MAX_CLIMBS, NEGLIGIBLE};
use crate::outer::whitening::Whitening;
use crate::{Error, Result};

/// The short climb by which the other axes adapt to those that a start holds.
const ADAPT: Stop = Stop { within: 1.0, steps: 5 };

/// Where a climb begins.
pub(super) struct Start {
    pub u: Vec<f64>,
    /// The latent vector to begin from, if not the main mode's.
    pub x: Option<Vec<f64>>,
    /// The axes that stay where they are until the others have adapted to them.
    pub held: Vec<usize>,
    /// Whether it lies so far out that a failed climb says nothing about the model.
    pub remote: bool,
}

impl Start {
    fn at(u: Vec<f64>) -> Self {
        Self { u, x: None, held: Vec::new(), remote: false }
    }
}

/// The log of the mass around a mode, up to a constant.
pub(crate) fn mass(peak: &Peak) -> f64 {
    peak.value + Whitening::around(peak).log_det
}

/// The modes that hold mass, as the search hands them on.
pub(crate) struct Modes {
    /// The heaviest first.
    pub peaks: Vec<Peak>,
    /// The mode of the latent vector at that one.
    x: Vec<f64>,
}

impl Modes {
    /// Gives the target a bare anchor at the main mode, whatever it has done since the search.
    pub fn anchor(&self, target: &mut Target<'_>) {
        target.anchor = Some(Anchor::at(target.space.theta(&self.peaks[0].u), self.x.clone()));
    }

    /// Whether a climb from `u` ends at another mode that holds mass. It moves the anchor.
    pub fn miss_one_from(&self, target: &mut Target<'_>, u: &[f64]) -> Result<bool> {
        let found = match ascend_from(target, &Start::at(u.to_vec()), Stop::ROUGH, &self.peaks) {
            Err(Error::Fit(_)) => None,
            other => other?,
        };
        Ok(found.is_some_and(|peak| {
            is_new(&self.peaks, &peak.u) && mass(&peak) > mass(&self.peaks[0]) - NEGLIGIBLE
        }))
    }
}

fn is_new(peaks: &[Peak], u: &[f64]) -> bool {
    peaks.iter().all(|peak| reach(&Whitening::around(peak).inward(u)) > 1.0)
}

/// Searches for the modes. The first climb ends at `stop`, and the others roughly. The anchor ends
/// at the heaviest mode found, even after an error.
pub(crate) fn modes(target: &mut Target<'_>, stop: Stop) -> Result<Modes> {
    let mut main = None;
    let peaks = climb_from_every_start(target, stop, &mut main);
    target.anchor = main.or(target.anchor.take());
    let (mut peaks, x) =
        (peaks?, target.anchor.iter().flat_map(|anchor| anchor.x.clone()).collect());
    let Some(heaviest) = peaks.first().map(mass) else {
        return Err(Error::Fit("the posterior has no density where the search starts".into()));
    };
    peaks.retain(|peak| mass(peak) > heaviest - NEGLIGIBLE);
    Ok(Modes { peaks, x })
}

/// Every mode found, the heaviest first. `main` takes the anchor at that one.
fn climb_from_every_start(
    target: &mut Target<'_>,
    stop: Stop,
    main: &mut Option<Anchor>,
) -> Result<Vec<Peak>> {
    let mut starts: Vec<_> =
        [target.start()].into_iter().chain(target.origin.clone()).map(Start::at).collect();
    let (mut peaks, mut climbs) = (Vec::<Peak>::new(), 0);
    while let Some(start) = starts.pop().filter(|_| climbs < MAX_CLIMBS) {
        if start.x.is_none() && !is_new(&peaks, &start.u) {
            continue;
        }
        climbs += 1;
        if let Some(main) = main {
            let x = start.x.clone().unwrap_or_else(|| main.x.clone());
            target.anchor = Some(Anchor::at(main.theta.clone(), x));
        }
        let stop = if main.is_some() { Stop::ROUGH } else { stop };
        let found = match ascend_from(target, &start, stop, &peaks) {
            Err(Error::Fit(_)) if start.remote => None,
            other => other?,
        };
        let Some(peak) = found else { continue };
        // At one theta, a heavy-tailed likelihood can have a better mode of the latent vector.
        peaks.retain(|known| {
            is_new(std::slice::from_ref(known), &peak.u) || known.value > peak.value - 1.0
        });
        if !is_new(&peaks, &peak.u) {
            continue;
        }
        let best = peaks.iter().map(|known| known.value).fold(peak.value, f64::max);
        let mut near = match peaks.first() {
            Some(first) => probes::crossings(target, [first, &peak], best)?,
            None => Vec::new(),
        };
        if peak.value >= best - ABYSS {
            near.extend(probes::mirror(target, &peak, best)?);
            near.extend(probes::probe(target, &peak, best)?);
        }
        starts.extend(near.into_iter().map(Start::at));
        if main.is_none() {
            starts.extend(ends::starts(target, &peak)?);
            starts.extend(outliers::start(target, &peak)?);
        }
        let place = peaks.partition_point(|known| mass(known) >= mass(&peak));
        if place == 0 {
            *main = target.anchor.take();
        }
        peaks.insert(place, peak);
    }
    Ok(peaks)
}

/// The mode that a start leads to, unless it is known.
fn ascend_from(
    target: &mut Target<'_>,
    start: &Start,
    stop: Stop,
    known: &[Peak],
) -> Result<Option<Peak>> {
    let Some(mut from) = visit(target, &start.u, |_| true)?.1 else { return Ok(None) };
    if (1..target.dim()).contains(&start.held.len()) {
        // BFGS never moves an axis that has no variance.
        let mut holding = from.clone();
        start.held.iter().for_each(|&j| holding.covariance[(j, j)] = 0.0);
        if let Some(adapted) = climb(target, holding, ADAPT)?.pop() {
            from = Peak { covariance: from.covariance, ..adapted };
        }
    }
    ascend(target, from, stop, known)
}
