//! A structured and an unstructured field on a map, which share one variance (Riebler et al., 2016).

use super::icar::scaled_laplacian;
use super::pc_mix::PcMix;
use super::{Setting, Structure, param};
use crate::Result;
use crate::error::require;
use crate::model::{Axis, Block, Domain, Hyperparameters, NullSpace, Params, Prior};
use crate::sparse::Pattern;
use sprs::CsVec;

/// The latent vector is a scaled intrinsic CAR of variance `sd² mix`, then independent effects of
/// variance `sd² (1 - mix)`. A region's effect is the sum of the two.
pub struct Bym2 {
    structure: Structure,
    pattern: Pattern,
    params: Params,
    /// A density that multiplies the flat one held in `params`.
    pc_mix: Option<PcMix>,
}

impl Bym2 {
    /// The field on a graph, whose links are the pattern's positions off the diagonal.
    pub fn new(graph: Pattern, sd: Setting, (mut mix, start): Setting) -> Result<Self> {
        require!(mix != Prior::Fixed(0.0), "mix cannot be fixed at 0; that field is iid");
        require!(mix != Prior::Fixed(1.0), "mix cannot be fixed at 1; that field is icar");
        let pattern = Pattern::from_entries(2 * graph.n(), graph.entries().filter(|(i, j)| i < j))?;
        let (structure, trace) = scaled_laplacian(graph)?;
        let mut pc_mix = None;
        if let Prior::PcMix { below, probability } = mix {
            mix.check("mix")?;
            pc_mix = Some(PcMix::new(&structure, trace, below, probability)?);
            mix = Prior::Uniform { low: 0.0, high: 1.0 };
        }
        let sd = param("sd", Domain::Positive, sd)?;
        let params = Params(vec![sd, param("mix", Domain::Unit, (mix, start))?]);
        Ok(Self { structure, pattern, params, pc_mix })
    }
}

impl Hyperparameters for Bym2 {
    fn axes(&self) -> Vec<Axis> {
        self.params.axes()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        let tilt = self.pc_mix.as_ref().map(|pc| pc.log_density(self.params.natural(theta)[1]));
        Ok(self.params.log_prior(theta)? + tilt.unwrap_or(0.0))
    }

    fn reported_names(&self) -> Vec<String> {
        self.params.reported_names()
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        self.params.report(theta)
    }
}

impl Block for Bym2 {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let natural = self.params.natural(theta);
        let (variance, mix) = (natural[0].powi(2), natural[1]);
        let (structured, unstructured) = values.split_at_mut(self.structure.values.len());
        let precision = (variance * (1.0 - mix)).recip();
        unstructured.fill(precision);
        let log_det = self.structure.write(variance * mix, structured);
        Ok(Some(log_det + unstructured.len() as f64 * precision.ln()))
    }

    fn null_space(&self) -> NullSpace {
        let NullSpace { constraints, pins } = &self.structure.null_space;
        let padded =
            |c: &CsVec<f64>| CsVec::new(self.pattern.n(), c.indices().to_vec(), c.data().to_vec());
        NullSpace { constraints: constraints.iter().map(padded).collect(), pins: pins.clone() }
    }
}
