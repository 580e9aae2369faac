//! A block that takes some of its hyperparameters from earlier blocks.

use crate::Result;
use crate::error::require;
use crate::model::{Axis, Block, Hyperparameters, NullSpace};
use crate::sparse::Pattern;
use std::f64::consts::TAU;
use std::sync::Arc;

/// Two fields with one range, say. A borrowed parameter is still reported, and its prior is its
/// owner's. In the inner block its axis must have an independent standard normal prior.
pub struct Tied {
    inner: Arc<dyn Block>,
    /// The place of each of the inner block's axes in this block's `theta`.
    places: Vec<usize>,
    borrowed: usize,
}

impl Tied {
    /// For each axis of `inner`, `back` says how many places before the block's first own axis its
    /// value stands in the model's `theta`, or is zero for an axis of its own.
    pub fn new(inner: Arc<dyn Block>, back: &[usize]) -> Result<Self> {
        require!(back.len() == inner.axes().len(), "each axis needs a source");
        let borrowed = back.iter().copied().max().unwrap_or(0);
        let own = |k: usize| borrowed + back[..k].iter().filter(|&&steps| steps == 0).count();
        let place = |k: usize| if back[k] == 0 { own(k) } else { borrowed - back[k] };
        Ok(Self { inner, places: (0..back.len()).map(place).collect(), borrowed })
    }

    fn picked(&self, theta: &[f64]) -> Vec<f64> {
        self.places.iter().map(|&place| theta[place]).collect()
    }
}

impl Hyperparameters for Tied {
    fn axes(&self) -> Vec<Axis> {
        let axes = self.inner.axes().into_iter().zip(&self.places);
        axes.filter(|&(_, &place)| place >= self.borrowed).map(|(axis, _)| axis).collect()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        let own = |&place: &usize| if place < self.borrowed { 0.0 } else { theta[place] };
        let count = self.places.iter().filter(|&&place| place < self.borrowed).count();
        let at_zero = -0.5 * TAU.ln() * count as f64;
        Ok(self.inner.log_prior(&self.places.iter().map(own).collect::<Vec<_>>())? - at_zero)
    }

    fn overhead(&self) -> f64 {
        self.inner.overhead()
    }

    fn reported_names(&self) -> Vec<String> {
        self.inner.reported_names()
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        self.inner.report(&self.picked(theta))
    }
}

impl Block for Tied {
    fn pattern(&self) -> &Pattern {
        self.inner.pattern()
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        self.inner.precision(&self.picked(theta), values)
    }

    fn mean(&self, theta: &[f64], mean: &mut [f64]) -> Result<()> {
        self.inner.mean(&self.picked(theta), mean)
    }

    fn null_space(&self) -> NullSpace {
        self.inner.null_space()
    }

    fn borrowed(&self) -> usize {
        self.borrowed
    }
}
