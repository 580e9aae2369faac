//! A small set of nodes that cuts a connected graph in two.
//!
//! On maps and meshes a contour of distance is already a good cut. The best of a few is improved
//! by the moves of Fiduccia and Mattheyses (1982), which is far quicker than a multilevel search.

use super::{NONE, span};

/// The side of a node in the separator; the others are 0 and 1.
pub const CUT: u8 = 2;

/// A graph in compressed rows, without loops.
pub struct Graph {
    pub starts: Vec<u32>,
    pub links: Vec<u32>,
}

impl Graph {
    pub fn n(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn neighbours(&self, node: usize) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.links[span(&self.starts, node)].iter().map(|&other| other as usize)
    }

    /// The steps from the source to each node.
    fn distances(&self, source: usize) -> Vec<u32> {
        let (mut distance, mut queue) = (vec![NONE; self.n()], vec![0; self.n() + 1]);
        let (mut head, mut tail) = (0, 1);
        (distance[source], queue[0]) = (0, source as u32);
        while head < tail {
            let node = queue[head] as usize;
            let next = distance[node] + 1;
            // Without branches, since whether a neighbour is new cannot be predicted.
            for other in self.neighbours(node) {
                queue[tail] = other as u32;
                tail += usize::from(distance[other] == NONE);
                distance[other] = distance[other].min(next);
            }
            head += 1;
        }
        distance
    }
}

/// The side of each node, unless no cut is balanced. The last node should be a remote one.
pub fn separate(graph: &Graph) -> Option<Vec<u8>> {
    let beyond = |field: &[u32]| {
        let top = field.iter().max();
        graph.distances(field.iter().position(|height| Some(height) == top).unwrap_or(0))
    };
    let halfway = |a: &[u32], b: &[u32]| {
        let shift = b.iter().copied().max().unwrap_or(0);
        a.iter().zip(b).map(|(a, b)| (a + shift - b) / 2).collect::<Vec<u32>>()
    };
    let a = graph.distances(graph.n() - 1);
    let mut best = Cut::along(graph, &a);
    let rough = cost(best.sizes);
    best.refine();
    // A longer search pays where contours are rough, or where the cut is costly to factorise.
    let work = (best.members.len() as f64).powi(3) / graph.links.len() as f64;
    if rough.is_infinite() || work > if cost(best.sizes) < 0.9 * rough { 4.0 } else { 50.0 } {
        let b = beyond(&a);
        let c = beyond(&a.iter().zip(&b).map(|(a, b)| *a.min(b)).collect::<Vec<u32>>());
        let d = beyond(&c);
        for field in [halfway(&a, &b), halfway(&c, &d)] {
            let mut cut = Cut::along(graph, &field);
            cut.refine();
            if cost(cut.sizes) < cost(best.sizes) {
                best = cut;
            }
        }
    }
    cost(best.sizes).is_finite().then_some(best.sides)
}

/// The separator's size against the pairs of nodes that it parts; infinite if a side is too small.
fn cost([left, right, cut]: [usize; 3]) -> f64 {
    if 7 * left.min(right) <= left.max(right) {
        return f64::INFINITY;
    }
    cut as f64 / (left as f64 * right as f64)
}

/// A separator that is being improved.
struct Cut<'a> {
    graph: &'a Graph,
    sides: Vec<u8>,
    sizes: [usize; 3],
    members: Vec<u32>,
    /// How many nodes would join the separator if a member left it.
    pulls: Vec<u32>,
    /// Members by their pull. Entries that are out of date are skipped.
    buckets: [Vec<u32>; 16],
}

impl<'a> Cut<'a> {
    /// The best contour of a field that changes by at most 1 along an edge.
    fn along(graph: &'a Graph, field: &[u32]) -> Self {
        let mut counts = vec![0; field.iter().max().map_or(0, |&top| top as usize + 1)];
        field.iter().for_each(|&level| counts[level as usize] += 1);
        let (mut level, mut sizes, mut lower) = (0, [0, field.len() - counts[0], counts[0]], 0);
        for (height, count) in (0..).zip(counts) {
            let candidate = [lower, field.len() - lower - count, count];
            if cost(candidate) < cost(sizes) {
                (level, sizes) = (height, candidate);
            }
            lower += count;
        }
        let side = |&height: &u32| if height == level { CUT } else { u8::from(height > level) };
        let sides: Vec<u8> = field.iter().map(side).collect();
        let members =
            (0..).zip(&sides).filter(|(_, side)| **side == CUT).map(|(node, _)| node).collect();
        let pulls = vec![0; sides.len()];
        Self { graph, sides, sizes, members, pulls, buckets: Default::default() }
    }

    fn refine(&mut self) {
        let (mut side, mut failures) = (u8::from(self.sizes[1] < self.sizes[0]), 0);
        for _ in 0..8 {
            failures = if self.grow(side) { 0 } else { failures + 1 };
            if failures == 2 {
                return;
            }
            side = 1 - side;
        }
    }

    /// Moves members to one side, those that pull least first, and keeps the best cut on the way.
    fn grow(&mut self, side: u8) -> bool {
        let (graph, other) = (self.graph, 1 - side);
        self.buckets.iter_mut().for_each(Vec::clear);
        for k in 0..self.members.len() {
            self.enlist(self.members[k] as usize, other);
        }
        let patience = 3 * self.members.len();
        let (mut changes, mut kept, mut idle) = (Vec::new(), 0, 0);
        let (mut sizes, mut least) = (self.sizes, cost(self.sizes));
        while idle < patience
            && let Some(node) = self.buckets.iter_mut().find_map(Vec::pop)
        {
            if self.sides[node as usize] != CUT {
                continue;
            }
            self.sides[node as usize] = side;
            changes.push((node, CUT));
            sizes[side as usize] += 1;
            sizes[CUT as usize] -= 1;
            for pulled in graph.neighbours(node as usize) {
                if self.sides[pulled] == other {
                    for member in graph.neighbours(pulled) {
                        if self.sides[member] == CUT {
                            self.file(member, self.pulls[member] - 1);
                        }
                    }
                    self.sides[pulled] = CUT;
                    changes.push((pulled as u32, other));
                    sizes[other as usize] -= 1;
                    sizes[CUT as usize] += 1;
                    self.enlist(pulled, other);
                }
            }
            idle += 1;
            if cost(sizes) < least {
                (self.sizes, least, kept, idle) = (sizes, cost(sizes), changes.len(), 0);
            }
        }
        changes.drain(kept..).rev().for_each(|(node, before)| self.sides[node as usize] = before);
        self.members
            .extend(changes.iter().filter(|change| change.1 == other).map(|change| change.0));
        self.members.retain(|&node| self.sides[node as usize] == CUT);
        kept > 0
    }

    fn enlist(&mut self, node: usize, other: u8) {
        let pull = self.graph.neighbours(node).filter(|&next| self.sides[next] == other).count();
        self.file(node, pull as u32);
    }

    fn file(&mut self, node: usize, pull: u32) {
        self.pulls[node] = pull;
        self.buckets[(pull as usize).min(self.buckets.len() - 1)].push(node as u32);
    }
}
