//! A Matérn field at new places, given its values at the nodes that a fit holds.

use super::conditionals::{Conditionals, LANES, packed};
use super::correlation::JITTER;
use super::selection::informative;
use super::{Shape, Site, Sites, Smoothness};
use crate::Result;
use crate::error::require;
use std::ops::Range;
use std::sync::OnceLock;

/// The nearest nodes from which, with coarser ones, a place chooses.
const POOL: usize = 48;
/// The most nodes that it reads, and the least share of its variance that each must explain.
const NODES: (usize, f64) = (48, 1e-4);
/// The earlier new places that its noise follows.
const EARLIER: usize = 12;

/// Lists of points, one after another.
struct Lists {
    starts: Vec<usize>,
    members: Vec<usize>,
}

impl Lists {
    fn new() -> Self {
        Self { starts: vec![0], members: Vec::new() }
    }

    fn push(&mut self, list: impl IntoIterator<Item = usize>) {
        self.members.extend(list);
        self.starts.push(self.members.len());
    }

    fn span(&self, k: usize) -> Range<usize> {
        self.starts[k]..self.starts[k + 1]
    }

    fn get(&self, k: usize) -> &[usize] {
        &self.members[self.span(k)]
    }
}

/// The conditional distribution at an sd of one. Each place reads the nodes that say most about it.
pub struct Kriging {
    /// The nodes, and then the places.
    points: Vec<Site>,
    places: Sites,
    smoothness: Smoothness,
    guess: Shape,
    reads: Lists,
    /// The places from coarse to fine, and the nearest predecessors of each.
    chain: OnceLock<(Vec<usize>, Lists)>,
}

impl Kriging {
    /// The copies of `nodes` and `places` correspond, and may be empty. Nodes are chosen to suit
    /// the shape `guess`.
    pub fn new(nodes: &Sites, places: Sites, smoothness: Smoothness, guess: Shape) -> Result<Self> {
        nodes.check().and(places.check())?;
        require!(nodes.counts.len() == places.counts.len(), "the copies do not correspond");
        let points = [&nodes.points[..], &places.points].concat();
        let layout = guess.standardised(&points, smoothness);
        let table = smoothness.correlation();
        let (mut reads, mut rest) = (Lists::new(), layout[nodes.points.len()..].iter());
        for ((order, tree), &count) in nodes.ordered(&layout).zip(&places.counts) {
            for place in rest.by_ref().take(count) {
                let pool = tree.surrounding(place, POOL);
                let mut around = informative(table, (place, tree.points()), &pool, NODES);
                around.iter_mut().for_each(|node| *node = order[*node]);
                around.sort_unstable();
                reads.push(around);
            }
        }
        Ok(Self { points, places, smoothness, guess, reads, chain: OnceLock::new() })
    }

    /// Where each place's list of nodes starts, and those lists.
    pub fn pattern(&self) -> (&[usize], &[usize]) {
        (&self.reads.starts, &self.reads.members)
    }

    /// The weights in the order of the pattern, and the variance that is left at each place.
    pub fn weights(&self, shape: Shape) -> (Vec<f64>, Vec<f64>) {
        let (mut weights, mut variances) = (Vec::new(), Vec::new());
        self.each_conditional(shape, &self.reads, |_, own, sd| {
            weights.extend_from_slice(own);
            variances.push(sd * sd);
        });
        (weights, variances)
    }

    /// What [`colour`](Self::colour) needs at a shape. For each place, that is the weights of the
    /// earlier places that it follows, padded with zeros in front, and then its innovation's sd.
    pub fn innovations(&self, shape: Shape) -> Vec<f64> {
        let mut table = vec![0.0; (EARLIER + 1) * self.places.points.len()];
        let (_, given) = self.chain.get_or_init(|| self.chained());
        self.each_conditional(shape, given, |place, weights, sd| {
            let earlier = &weights[self.reads.span(place).len()..];
            let row = &mut table[place * (EARLIER + 1)..][..=EARLIER];
            row[EARLIER - earlier.len()..EARLIER].copy_from_slice(earlier);
            row[EARLIER] = sd;
        });
        table
    }

    /// Turns white noise, with a row for each place and a column for each draw, into joint draws
    /// of what the nodes leave unexplained.
    pub fn colour(&self, innovations: &[f64], noise: &mut [f64]) -> Result<()> {
        let n = self.places.points.len();
        let fits = noise.len().is_multiple_of(n) && innovations.len() == (EARLIER + 1) * n;
        require!(fits, "the noise does not fit the places");
        let (draws, first) = (noise.len() / n.max(1), self.points.len() - n);
        let (order, given) = self.chain.get_or_init(|| self.chained());
        let mut own = vec![0.0; draws];
        for &place in order {
            let row = &innovations[place * (EARLIER + 1)..][..=EARLIER];
            own.iter_mut()
                .zip(&noise[place * draws..])
                .for_each(|(own, z)| *own = row[EARLIER] * z);
            let earlier = &given.get(place)[self.reads.span(place).len()..];
            for (point, weight) in earlier.iter().zip(&row[EARLIER - earlier.len()..]) {
                let other = &noise[(point - first) * draws..];
                own.iter_mut().zip(other).for_each(|(own, z)| *own += weight * z);
            }
            noise[place * draws..][..draws].copy_from_slice(&own);
        }
        Ok(())
    }

    fn chained(&self) -> (Vec<usize>, Lists) {
        let layout = self.guess.standardised(&self.places.points, self.smoothness);
        let (first, mut whole) = (self.points.len() - layout.len(), Vec::new());
        let mut earlier = vec![Vec::new(); layout.len()];
        for (order, tree) in self.places.ordered(&layout) {
            for (rank, &place) in order.iter().enumerate() {
                let nearest = tree.nearest(&layout[place], EARLIER, rank);
                earlier[place] = nearest.into_iter().map(|j| first + order[j]).collect();
            }
            whole.extend(order);
        }
        let mut given = Lists::new();
        for (place, earlier) in earlier.into_iter().enumerate() {
            given.push(self.reads.get(place).iter().copied().chain(earlier));
        }
        (whole, given)
    }

    /// Calls `visit` with each place, the weights of the points that it is given, and its sd.
    fn each_conditional(
        &self,
        shape: Shape,
        given: &Lists,
        mut visit: impl FnMut(usize, &[f64], f64),
    ) {
        let (points, table) =
            (shape.standardised(&self.points, self.smoothness), self.smoothness.correlation());
        let n = self.places.points.len();
        let (mut systems, mut near) = (Conditionals::new(0), Vec::new());
        let mut weights = Vec::new();
        for start in (0..n).step_by(LANES) {
            let batch = start..n.min(start + LANES);
            // A short list is padded at its front with independent variables.
            let last = batch.clone().map(|place| given.span(place).len()).max().unwrap_or(0);
            systems.reset(last + 1, 1.0 + JITTER);
            for (lane, place) in batch.clone().enumerate() {
                near.clear();
                near.extend(given.get(place).iter().map(|&i| points[i]));
                near.push(points[points.len() - n + place]);
                let pad = last + 1 - near.len();
                for (i, a) in near.iter().enumerate() {
                    let row = systems.covariance[packed(pad + i, pad)..].iter_mut();
                    row.zip(&near[..i]).for_each(|(entry, b)| entry[lane] = table.between(a, b));
                }
            }
            systems.solve();
            for (lane, place) in batch.enumerate() {
                let (u, count) = (&systems.innovation, given.span(place).len());
                let sd = u[last][lane].recip();
                weights.clear();
                weights.extend(u[last - count..last].iter().map(|u| -u[lane] * sd));
                visit(place, &weights, sd);
            }
        }
    }
}
