//! The proper conditional autoregression.

use super::icar::autoregression;
use super::{Setting, param};
use crate::Result;
use crate::model::{Block, Domain, Params, hyperparameters_from};
use crate::sparse::Pattern;

/// `Q = (D - rho W) / sd²` for adjacency `W` and degrees `D`. An island is `N(0, sd²)`.
pub struct Car {
    graph: Pattern,
    params: Params,
}

impl Car {
    /// The field on a graph, whose links are the pattern's positions off the diagonal.
    pub fn new(graph: Pattern, sd: Setting, rho: Setting) -> Result<Self> {
        let sd = param("sd", Domain::Positive, sd)?;
        Ok(Self { graph, params: Params(vec![sd, param("rho", Domain::Correlation, rho)?]) })
    }
}

hyperparameters_from!(Car, params);

impl Block for Car {
    fn pattern(&self) -> &Pattern {
        &self.graph
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let natural = self.params.natural(theta);
        let precision = natural[0].powi(-2);
        let unscaled = autoregression(&self.graph, natural[1]);
        values.iter_mut().zip(unscaled).for_each(|(q, r)| *q = r * precision);
        Ok(None)
    }
}
