//! The intrinsic conditional autoregression, scaled by component (Freni-Sterrantino et al., 2018).

use super::structure::{Structure, sum_to_zero};
use crate::model::Cholesky;
use crate::model::NullSpace;
use crate::sparse::Pattern;
use crate::{Error, Result};

impl Structure {
    /// The Laplacian of a graph. Each connected component sums to zero, and the geometric mean of
    /// its marginal variances is one. An island is standard normal.
    pub fn icar(graph: Pattern) -> Result<Self> {
        Ok(scaled_laplacian(graph)?.0)
    }
}

/// [`Structure::icar`], and the sum of its marginal variances.
pub(super) fn scaled_laplacian(graph: Pattern) -> Result<(Structure, f64)> {
    let (n, mut values) = (graph.n(), autoregression(&graph, 1.0).collect::<Vec<_>>());
    let components = components(&graph);
    let pins: Vec<usize> = components.iter().map(|nodes| nodes[0]).collect();
    let cholesky = Cholesky::new(&graph, &pins)?;
    let singular = || Error::Model("the graph's Laplacian cannot be factorised".into());
    let factor = cholesky.factorise(&values).ok_or_else(singular)?;
    let (covariance, sums) = (cholesky.covariance(&factor), cholesky.solve(&factor, &vec![1.0; n]));
    let (mut log_det, mut trace) = (factor.log_det(), n as f64);
    for nodes in &components {
        // The constrained field is the pinned one less its mean.
        let m = nodes.len() as f64;
        let of_mean = nodes.iter().map(|&i| sums[i]).sum::<f64>() / (m * m);
        let variances = nodes.iter().map(|&i| covariance(i, i) - 2.0 * sums[i] / m + of_mean);
        let (logs, total) = variances.fold((0.0, 0.0), |(logs, sum), v| (logs + v.ln(), sum + v));
        let scale = f64::exp(logs / m);
        for &i in nodes {
            values[graph.starts()[i]..graph.starts()[i + 1]].iter_mut().for_each(|r| *r *= scale);
        }
        log_det += m.ln() + (m - 1.0) * scale.ln();
        trace += total / scale - m;
    }
    let constraints = components.into_iter().map(|nodes| sum_to_zero(n, nodes)).collect();
    let null_space = NullSpace { constraints, pins };
    Ok((Structure { pattern: graph, values, log_det, null_space }, trace))
}

/// The values of `D - rho W`, where the degrees `D` count an island as one.
pub(super) fn autoregression(graph: &Pattern, rho: f64) -> impl Iterator<Item = f64> {
    let degree = |j: usize| (graph.column(j).len() - 1).max(1) as f64;
    graph.entries().map(move |(i, j)| if i == j { degree(j) } else { -rho })
}

/// The connected components of two nodes or more, each in rising order.
pub(super) fn components(graph: &Pattern) -> Vec<Vec<usize>> {
    let (mut seen, mut found) = (vec![false; graph.n()], Vec::new());
    for root in (0..graph.n()).filter(|&i| graph.column(i).len() > 1) {
        if std::mem::replace(&mut seen[root], true) {
            continue;
        }
        let (mut nodes, mut next) = (vec![root], 0);
        while let Some(&node) = nodes.get(next) {
            let neighbours = graph.column(node).iter().map(|&i| i as usize);
            nodes.extend(neighbours.filter(|&i| !std::mem::replace(&mut seen[i], true)));
            next += 1;
        }
        nodes.sort_unstable();
        found.push(nodes);
    }
    found
}
