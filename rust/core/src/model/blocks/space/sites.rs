//! The Matérn field at a set of sites, with no mesh.
//!
//! The sites are taken from coarse to fine. The first have their exact joint distribution, and
//! each later one is conditioned on a few predecessors near it (Vecchia, 1988).

use super::conditionals::{Conditionals, LANES, packed};
use super::correlation::JITTER;
use super::covariance::Covariance;
use super::neighbours::{Tree, coarse_to_fine};
use super::selection::informative;
use super::{Anisotropy, Shape, Smoothness};
use crate::Result;
use crate::dense::Cholesky;
use crate::error::require;
use crate::model::blocks::Setting;
use crate::model::{Block, hyperparameters_from};
use crate::sparse::Pattern;
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, Par};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

/// A position in up to three coordinates, of which the unused ones are zero.
pub type Site = [f64; 3];

/// The sites that are held exactly, as a multiple of the number of neighbours.
const HEAD: usize = 3;
/// The nearest predecessors from which neighbours are chosen, as such a multiple.
const POOL: usize = 2;
/// The most pairs of sites in all the conditionals.
const MOST_PAIRS: usize = 200_000_000;
/// The most precisions, and the most of their values, that are remembered. Differences in other
/// axes ask for the same shape again.
const REMEMBERED: (usize, usize) = (12, 20_000_000);
/// The steps across the sites to which they are rounded before neighbours are chosen, so that ties
/// fall the same way in any unit of length.
const TICKS: f64 = 16_777_213.0;

/// Places, each of which belongs to one of several independent copies of a field.
#[derive(Clone, Debug)]
pub struct Sites {
    /// The positions.
    pub points: Vec<Site>,
    /// The number of sites in each copy. Those of a copy come together.
    pub counts: Vec<usize>,
}

impl Sites {
    pub(super) fn check(&self) -> Result<()> {
        let total = self.counts.iter().try_fold(0_usize, |sum, &count| sum.checked_add(count));
        require!(total == Some(self.points.len()), "the counts do not add up to the sites");
        let finite = self.points.iter().flatten().all(|x| x.abs() < 1e150);
        require!(finite, "the coordinates must be finite");
        Ok(())
    }

    /// For each copy, its sites' numbers from coarse to fine, and a tree of them in that order.
    pub(super) fn ordered<'a>(
        &'a self,
        layout: &'a [Site],
    ) -> impl Iterator<Item = (Vec<usize>, Tree)> + 'a {
        let mut end = 0;
        self.counts.iter().map(move |&count| {
            let start = end;
            end += count;
            let order = coarse_to_fine(&layout[start..end]);
            let order: Vec<_> = order.into_iter().map(|i| start + i).collect();
            let tree = Tree::new(order.iter().map(|&i| layout[i]).collect());
            (order, tree)
        })
    }
}

/// The positions by which neighbours are chosen.
fn layout(points: &[Site], guess: Shape, smoothness: Smoothness) -> Vec<Site> {
    let points = guess.standardised(points, smoothness);
    let size = crate::dense::reach(points.as_flattened()).max(f64::MIN_POSITIVE);
    points.iter().map(|point| point.map(|x| (x / size * TICKS).round() / TICKS * size)).collect()
}

/// The precision at an sd of one, for each linked pair.
struct Unit {
    shape: Shape,
    values: Vec<f64>,
    log_det: f64,
}

/// A Matérn field of any [`Smoothness`] and [`Anisotropy`], with a coordinate for each site.
pub struct MaternAtSites {
    points: Vec<Site>,
    smoothness: Smoothness,
    covariance: Covariance,
    pattern: Pattern,
    /// The lower triangle of the pattern, and the pair at each position of the whole.
    pairs: Vec<(u32, u32)>,
    pair_at: Vec<u32>,
    /// Each copy's number of exact sites, and their packed pairs.
    heads: Vec<(usize, Vec<u32>)>,
    /// The packed pairs of each later site's neighbours and itself, `width` sites in all.
    tail: Vec<u32>,
    width: usize,
    recent: Mutex<VecDeque<Arc<Unit>>>,
}

impl MaternAtSites {
    /// The field is exact in a copy with no more than three times `neighbours` sites. Neighbours
    /// are chosen to suit the shape `guess`.
    pub fn new(
        sites: Sites,
        smoothness: Smoothness,
        (neighbours, guess): (usize, Shape),
        (sd, range, anisotropy): (Setting, Setting, Anisotropy),
    ) -> Result<Self> {
        sites.check()?;
        let n = sites.points.len();
        require!(n > 0 && neighbours > 0, "a field needs sites, and each site needs neighbours");
        let (neighbours, width) = (neighbours.min(n), neighbours.min(n) + 1);
        let size = |&count: &usize| {
            let head = count.min(HEAD * neighbours);
            packed(head, 0).saturating_add((count - head).saturating_mul(packed(width, 0)))
        };
        require!(
            sites.counts.iter().map(size).fold(0, usize::saturating_add) <= MOST_PAIRS,
            "{n} sites with {neighbours} neighbours each link more than {MOST_PAIRS} pairs; \
             round the coordinates, so that close sites become one"
        );

        let (mut heads, mut tail) = (Vec::new(), Vec::new());
        let layout = layout(&sites.points, guess, smoothness);
        let table = smoothness.correlation();
        for (mut order, tree) in sites.ordered(&layout) {
            for (rank, &site) in order.iter().enumerate().skip(HEAD * neighbours) {
                let pool = tree.nearest(&layout[site], POOL * neighbours, rank);
                let place = (&layout[site], tree.points());
                let chosen = informative(table, place, &pool, (neighbours, 0.0));
                tail.extend(chosen.into_iter().map(|j| order[j]).chain([site]));
            }
            order.truncate(HEAD * neighbours);
            heads.push(order);
        }
        let cliques = heads.iter().map(Vec::as_slice).chain(tail.chunks(width));
        let pattern = Pattern::from_entries(n, cliques.flat_map(triangle))?;

        let lower = pattern.entries().enumerate().filter(|(_, (i, j))| i >= j);
        let (mut pairs, mut pair_at) = (Vec::new(), vec![0; pattern.nnz()]);
        let place = |i, j| pattern.position(i, j).expect("the pattern holds every clique");
        for (k, (i, j)) in lower {
            (pair_at[k], pair_at[place(j, i)]) = (pairs.len() as u32, pairs.len() as u32);
            pairs.push((i as u32, j as u32));
        }
        let pair = |(i, j)| pair_at[place(i, j)];
        Ok(Self {
            heads: heads.iter().map(|h| (h.len(), triangle(h).map(pair).collect())).collect(),
            tail: tail.chunks(width).flat_map(triangle).map(pair).collect(),
            covariance: Covariance::new(sd, range, anisotropy)?,
            points: sites.points,
            recent: Mutex::default(),
            smoothness,
            pattern,
            pairs,
            pair_at,
            width,
        })
    }

    fn remembered(&self, shape: Shape) -> Arc<Unit> {
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(unit) = recent().iter().find(|unit| unit.shape == shape) {
            return Arc::clone(unit);
        }
        let unit = Arc::new(self.unit(shape));
        let mut recent = recent();
        recent.truncate(REMEMBERED.0.min(REMEMBERED.1 / self.pairs.len()));
        recent.push_front(Arc::clone(&unit));
        unit
    }

    fn unit(&self, shape: Shape) -> Unit {
        let (points, table) =
            (shape.standardised(&self.points, self.smoothness), self.smoothness.correlation());
        let correlation = |&(i, j): &(u32, u32)| match i == j {
            true => 1.0 + JITTER,
            false => table.between(&points[i as usize], &points[j as usize]),
        };
        let correlations: Vec<f64> = self.pairs.iter().map(correlation).collect();
        let mut values = vec![0.0; self.pairs.len()];
        let heads = self.heads.iter().map(|head| add_inverse(head, &correlations, &mut values));
        let log_det = heads.sum::<f64>() + self.add_conditionals(&correlations, &mut values);
        Unit { shape, values, log_det }
    }

    /// Adds the square of each later site's innovation, and returns the log-determinant's share.
    fn add_conditionals(&self, correlations: &[f64], values: &mut [f64]) -> f64 {
        if self.tail.is_empty() {
            return 0.0;
        }
        let (size, mut log_det) = (packed(self.width, 0), 0.0);
        let mut systems = Conditionals::new(self.width);
        for batch in self.tail.chunks(LANES * size) {
            for (lane, pairs) in batch.chunks(size).cycle().take(LANES).enumerate() {
                let entries = systems.covariance.iter_mut().zip(pairs);
                entries.for_each(|(entry, &pair)| entry[lane] = correlations[pair as usize]);
            }
            systems.solve();
            let u = &systems.innovation;
            for (lane, pairs) in batch.chunks(size).enumerate() {
                log_det += 2.0 * u[self.width - 1][lane].ln();
                for (i, own) in u.iter().enumerate() {
                    for (&pair, other) in pairs[packed(i, 0)..][..=i].iter().zip(u) {
                        values[pair as usize] += own[lane] * other[lane];
                    }
                }
            }
        }
        log_det
    }
}

/// The pairs of some sites, in the order of a packed triangle.
fn triangle(sites: &[usize]) -> impl Iterator<Item = (usize, usize)> + Clone + '_ {
    (0..sites.len()).flat_map(move |i| sites[..=i].iter().map(move |&j| (j, sites[i])))
}

/// Adds the inverse of the exact sites' correlation, and returns its log-determinant.
fn add_inverse((n, pairs): &(usize, Vec<u32>), correlations: &[f64], values: &mut [f64]) -> f64 {
    let pair = |i, j| pairs[packed(i, j)] as usize;
    let mut matrix =
        Mat::from_fn(*n, *n, |i, j| if i < j { 0.0 } else { correlations[pair(i, j)] });
    let Some(Cholesky { inverse, log_det, .. }) = Cholesky::new(matrix.as_ref()) else {
        return f64::NAN;
    };
    let (lower, upper) = (BlockStructure::TriangularLower, BlockStructure::TriangularUpper);
    let (left, right) = (inverse.transpose(), inverse.as_ref());
    matmul(matrix.as_mut(), upper, Accum::Replace, left, upper, right, lower, 1.0, Par::Seq);
    for i in 0..*n {
        matrix.col_as_slice(i)[..=i].iter().enumerate().for_each(|(j, q)| values[pair(i, j)] += q);
    }
    -log_det
}

hyperparameters_from!(MaternAtSites, covariance);

impl Block for MaternAtSites {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let (sd, shape) = self.covariance.at(theta);
        let (unit, scale) = (self.remembered(shape), sd.powi(-2));
        for (q, &pair) in values.iter_mut().zip(&self.pair_at) {
            *q = scale * unit.values[pair as usize];
        }
        Ok(Some(unit.log_det + self.points.len() as f64 * scale.ln()))
    }
}
