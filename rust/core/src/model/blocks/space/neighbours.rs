//! Points from coarse to fine, and the nearest of those that come early in that order.

use super::Site;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// A node of the tree with no more points than this is searched in full.
const LEAF: usize = 8;
/// Each coarser level holds this many times fewer points.
const THINNING: usize = 3;

#[inline(always)]
pub(super) fn squared_distance(a: &Site, b: &Site) -> f64 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2) + (a[2] - b[2]).powi(2)
}

/// A k-d tree. Node `k` has the children `2k` and `2k + 1`, which halve its share of `members`.
pub(super) struct Tree {
    points: Vec<Site>,
    members: Vec<u32>,
    nodes: Vec<Node>,
}

#[derive(Clone, Default)]
struct Node {
    low: Site,
    high: Site,
    /// The lowest number of a point in it.
    first: u32,
}

impl Node {
    fn gap(&self, place: &Site) -> f64 {
        squared_distance(place, &[0, 1, 2].map(|k| place[k].max(self.low[k]).min(self.high[k])))
    }
}

fn halves(node: usize, span: Range<usize>) -> [(usize, Range<usize>); 2] {
    let middle = span.start + span.len() / 2;
    [(2 * node, span.start..middle), (2 * node + 1, middle..span.end)]
}

impl Tree {
    pub fn new(points: Vec<Site>) -> Self {
        let n = points.len();
        let nodes = vec![Node::default(); 2 * n.div_ceil(LEAF).next_power_of_two()];
        let mut tree = Self { points, members: (0..n as u32).collect(), nodes };
        tree.split(1, 0..n);
        tree
    }

    fn split(&mut self, node: usize, span: Range<usize>) {
        let (members, points) = (&mut self.members[span.clone()], &self.points);
        let along = |k: usize| members.iter().map(move |&i| points[i as usize][k]);
        let low = [0, 1, 2].map(|k| along(k).fold(f64::INFINITY, f64::min));
        let high = [0, 1, 2].map(|k| along(k).fold(f64::NEG_INFINITY, f64::max));
        self.nodes[node] = Node { low, high, first: members.iter().copied().min().unwrap_or(0) };
        if span.len() > LEAF {
            let wider = |a: usize, b| if high[b] - low[b] > high[a] - low[a] { b } else { a };
            let axis = wider(wider(0, 1), 2);
            members.select_nth_unstable_by(span.len() / 2, |&i, &j| {
                points[i as usize][axis].total_cmp(&points[j as usize][axis])
            });
            halves(node, span).into_iter().for_each(|(child, span)| self.split(child, span));
        }
    }

    /// Visits the points numbered below `end` that are within the squared `reach` of a place,
    /// which `visit` may shorten.
    fn search(
        &self,
        (node, span): (usize, Range<usize>),
        (place, end): (&Site, usize),
        reach: &mut f64,
        visit: &mut impl FnMut(usize, f64, &mut f64),
    ) {
        if span.len() <= LEAF {
            for i in self.members[span].iter().map(|&i| i as usize).filter(|&i| i < end) {
                let squared = squared_distance(place, &self.points[i]);
                if squared <= *reach {
                    visit(i, squared, reach);
                }
            }
            return;
        }
        let mut children = halves(node, span).map(|half| (self.nodes[half.0].gap(place), half));
        if children[1].0 < children[0].0 {
            children.swap(0, 1);
        }
        for (gap, half) in children {
            if gap <= *reach && (self.nodes[half.0].first as usize) < end {
                self.search(half, (place, end), reach, visit);
            }
        }
    }

    /// The `count` nearest points among the first `end`, the nearest first.
    pub fn nearest(&self, place: &Site, count: usize, end: usize) -> Vec<usize> {
        let mut found: Vec<(f64, usize)> = Vec::with_capacity(count + 1);
        let mut visit = |i, squared, reach: &mut f64| {
            found.insert(found.partition_point(|&other| other < (squared, i)), (squared, i));
            found.truncate(count);
            if found.len() == count {
                *reach = found.last().map_or(0.0, |last| last.0);
            }
        };
        self.search((1, 0..self.points.len()), (place, end), &mut { f64::INFINITY }, &mut visit);
        found.into_iter().map(|(_, i)| i).collect()
    }

    /// The `count` nearest points, and half as many from each coarser level. Seen from afar, the
    /// nearest are a small patch, and the others stand for the rest of the view.
    pub fn surrounding(&self, place: &Site, count: usize) -> Vec<usize> {
        let mut end = self.points.len();
        let mut found = self.nearest(place, count, end);
        while end > count {
            end /= THINNING;
            found.extend(self.nearest(place, count / 2, end));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The points, in the order in which they were given.
    pub fn points(&self) -> &[Site] {
        &self.points
    }
}

/// The order in which each point is the farthest from all before it (Guinness, 2018).
pub(super) fn coarse_to_fine(points: &[Site]) -> Vec<usize> {
    let (n, tree) = (points.len(), Tree::new(points.to_vec()));
    let middle = [0, 1, 2].map(|k| 0.5 * (tree.nodes[1].low[k] + tree.nodes[1].high[k]));
    let mut gaps = vec![f64::INFINITY; n];
    // The bits of a distance sort as it does. A gap that has since shrunk is queued again.
    let start = tree.nearest(&middle, 1, n).into_iter().map(|i| (u64::MAX, Reverse(i)));
    let mut queue: BinaryHeap<_> = start.collect();
    let mut order = Vec::with_capacity(n);
    while let Some((queued, Reverse(i))) = queue.pop() {
        if !order.is_empty() && queued != gaps[i].to_bits() {
            queue.push((gaps[i].to_bits(), Reverse(i)));
            continue;
        }
        tree.search((1, 0..n), (&points[i], n), &mut gaps[i].clone(), &mut |j, squared, _| {
            gaps[j] = gaps[j].min(squared);
        });
        if order.is_empty() {
            queue.extend((0..n).filter(|&j| j != i).map(|j| (gaps[j].to_bits(), Reverse(j))));
        }
        order.push(i);
    }
    order
}
