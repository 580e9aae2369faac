//! A correlated vector of effects for each level of a factor.

use super::{Setting, param};
use crate::Result;
use crate::dense::dot;
use crate::error::require;
use crate::model::{Axis, Block, Domain, Hyperparameters, Params, Prior};
use crate::sparse::Pattern;

/// Level after level, each level's terms are `N(0, S R S)` with `S` the diagonal of sds.
///
/// `R` is built from the partial correlations of a C-vine. Under an LKJ prior those are independent
/// (Lewandowski, Kurowicka and Joe, 2009).
pub struct Slopes {
    terms: Vec<String>,
    independent: bool,
    pattern: Pattern,
    /// The sds, then a partial correlation for each of [`pairs`].
    params: Params,
    /// The rows of the matrix that turns a level's terms into those that are reported.
    basis: Option<Vec<Vec<f64>>>,
}

/// Every `(a, b)` with `a < b < k`.
fn pairs(k: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..k).flat_map(move |a| (a + 1..k).map(move |b| (a, b)))
}

impl Slopes {
    /// `terms` holds each term's name and sd. Beyond two terms, `corr` is LKJ or fixed at zero.
    ///
    /// With a `basis` `B`, the field and its priors are those of centred terms `u`, and the sds and
    /// correlations that are reported are those of `B u`.
    pub fn new(
        levels: usize,
        terms: Vec<(String, Setting)>,
        corr: Prior,
        basis: Option<Vec<Vec<f64>>>,
    ) -> Result<Self> {
        let (k, independent) = (terms.len(), corr == Prior::Fixed(0.0));
        require!(k > 0, "there must be at least one term");
        require!(
            k <= 2 || independent || matches!(corr, Prior::Lkj { .. }),
            "corr: with {k} terms the prior must be LKJ, or Fixed(0) for independent terms"
        );
        let (terms, sds): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
        let mark = if basis.is_some() { "centred_" } else { "" };
        let sd = |(term, sd)| param(&format!("{mark}sd[{term}]"), Domain::Positive, sd);
        let partial = |(a, b): (usize, usize)| {
            let given = if a == 0 { String::new() } else { format!("|{}", terms[..a].join(",")) };
            let prior = match corr {
                Prior::Lkj { eta } => Prior::Lkj { eta: eta + 0.5 * (k - 2 - a) as f64 },
                _ => corr.clone(),
            };
            let name = format!("{mark}corr[{},{}{given}]", terms[a], terms[b]);
            param(&name, Domain::Correlation, (prior, 0.0))
        };
        let params = terms.iter().zip(sds).map(sd).chain(pairs(k).map(partial));
        let params = Params(params.collect::<Result<_>>()?);
        if let Some(rows) = &basis {
            let square = rows.len() == k && rows.iter().all(|row| row.len() == k);
            let free = params.axes().len() == params.0.len();
            require!(square && free, "a basis must be {k} by {k}, with no parameter fixed");
        }
        let linked = (0..if independent { 0 } else { levels })
            .flat_map(|level| pairs(k).map(move |(a, b)| (level * k + a, level * k + b)));
        let pattern = Pattern::from_entries(levels * k, linked)?;
        Ok(Self { terms, independent, pattern, params, basis })
    }

    /// The rows of the lower Cholesky factor of `R`.
    fn root(&self, partials: &[f64]) -> Vec<Vec<f64>> {
        let k = self.terms.len();
        let mut root = vec![vec![0.0; k]; k];
        (0..k).for_each(|b| root[b][b] = 1.0);
        for ((a, b), partial) in pairs(k).zip(partials) {
            root[b][a] = partial * root[b][b];
            root[b][b] *= ((1.0 - partial) * (1.0 + partial)).sqrt();
        }
        root
    }
}

impl Hyperparameters for Slopes {
    fn axes(&self) -> Vec<Axis> {
        self.params.axes()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        self.params.log_prior(theta)
    }

    fn reported_names(&self) -> Vec<String> {
        let (mut names, terms) = (self.params.reported_names(), &self.terms);
        if self.basis.is_some() {
            names.iter_mut().for_each(|name| *name = name.replacen("centred_", "", 1));
        }
        if !self.independent && terms.len() > 2 {
            names.truncate(names.len() - pairs(terms.len()).count());
            names.extend(
                pairs(terms.len()).map(|(a, b)| format!("corr[{},{}]", terms[a], terms[b])),
            );
        }
        names
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        let (mut values, k) = (self.params.report(theta), self.terms.len());
        if let Some(basis) = &self.basis {
            // The rows of B S L: their lengths are the sds, and their cosines the correlations.
            let root = self.root(&values[k..]);
            let entry =
                |row: &[f64], j: usize| (j..k).map(|a| row[a] * values[a] * root[a][j]).sum();
            let rows: Vec<Vec<f64>> =
                basis.iter().map(|row| (0..k).map(|j| entry(row, j)).collect()).collect();
            let sds: Vec<f64> = rows.iter().map(|row| dot(row, row).sqrt()).collect();
            let cosine = |(a, b): (usize, usize)| {
                (dot(&rows[a], &rows[b]) / (sds[a] * sds[b])).clamp(-1.0, 1.0)
            };
            return sds.iter().copied().chain(pairs(k).map(cosine)).collect();
        }
        if !self.independent && k > 2 {
            let root = self.root(&values.split_off(values.len() - pairs(k).count()));
            values.extend(pairs(k).map(|(a, b)| dot(&root[a], &root[b])));
        }
        values
    }
}

impl Block for Slopes {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let (natural, k) = (self.params.natural(theta), self.terms.len());
        let root = self.root(&natural[k..]);
        // The columns of (S L)⁻¹, by forward substitution. Q is their Gram matrix.
        let mut inverse = vec![vec![0.0; k]; k];
        for (a, column) in inverse.iter_mut().enumerate() {
            column[a] = (natural[a] * root[a][a]).recip();
            (a + 1..k).for_each(|b| column[b] = -dot(&root[b], column) / root[b][b]);
        }
        let first = self.pattern.entries().take_while(|&(_, j)| j < k);
        let level: Vec<f64> = first.map(|(a, b)| dot(&inverse[a], &inverse[b])).collect();
        values.chunks_mut(level.len().max(1)).for_each(|chunk| chunk.copy_from_slice(&level));
        let log_det: f64 = (0..k).map(|a| 2.0 * inverse[a][a].ln()).sum();
        Ok(Some((self.pattern.n() / k) as f64 * log_det))
    }
}
