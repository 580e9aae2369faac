//! Nested dissection (George, 1973): cut the graph, order the cut last, and repeat on the parts.

use super::separator::{CUT, Graph, separate};
use super::{NONE, Pattern, invert};

/// The most nodes in a part that is not cut further: one word of bits.
const SMALL: usize = 64;

/// A connected piece of the pattern.
struct Part {
    graph: Graph,
    /// The original index of each node.
    names: Vec<u32>,
}

/// An elimination order, unless its cuts alone would take more than `budget` multiply-adds.
pub fn order(pattern: &Pattern, mut budget: f64) -> Option<Vec<u32>> {
    let n = pattern.n();
    // Pendant nodes go first at no cost, and hubs go last: they would make all distances short.
    let degree = |node: &u32| pattern.column(*node as usize).len() - 1;
    let pendants: Vec<u32> = (0..n as u32).filter(|node| degree(node) <= 1).collect();
    let most = 10 * pattern.nnz() / (n - pendants.len()).max(1);
    let mut reversed: Vec<u32> = (0..n as u32).filter(|node| degree(node) > most).collect();
    let mut left_out = vec![0; n];
    pendants.iter().chain(&reversed).for_each(|&node| left_out[node as usize] = CUT);
    let starts = pattern.starts().iter().map(|&start| start as u32).collect();
    let graph = Graph { starts, links: pattern.rows().to_vec() };
    let whole = Part { graph, names: (0..n as u32).collect() };

    let mut small = MinimumDegree::new(pattern, &pendants);
    let (mut pending, mut cuts) = (Vec::new(), Vec::new());
    whole.split(&left_out, &mut pending, |names| small.order(names, &mut reversed));
    while let Some(part) = pending.pop() {
        let sides = separate(&part.graph).unwrap_or(vec![CUT; part.names.len()]);
        let first = reversed.len();
        reversed.extend(part.names.iter().zip(&sides).filter(|x| *x.1 == CUT).map(|x| *x.0));
        cuts.push(first..reversed.len());
        budget -= ((reversed.len() - first) as f64).powi(3) / 6.0;
        if budget < 0.0 {
            return None;
        }
        part.split(&sides, &mut pending, |names| small.order(names, &mut reversed));
    }
    // Order each cut as the nodes beside it are ordered, so that updates fall on runs of rows.
    let inner = reversed.len() as u32;
    reversed.extend(pendants);
    let place = invert(&reversed);
    for cut in cuts {
        reversed[cut].sort_by_cached_key(|&node| {
            let beside = pattern.column(node as usize).iter().map(|&other| place[other as usize]);
            beside.filter(|&place| place < inner).max()
        });
    }
    reversed.reverse();
    Some(reversed)
}

impl Part {
    /// Takes out the cut. Large components become parts, numbered outwards from one node.
    fn split(&self, sides: &[u8], parts: &mut Vec<Part>, mut small: impl FnMut(&[u32])) {
        const OUT: u32 = NONE - 1;
        let mut local: Vec<u32> =
            sides.iter().map(|&s| if s == CUT { OUT } else { NONE }).collect();
        let (mut queue, mut links) =
            (vec![0; sides.len() + 1], vec![0; self.graph.links.len() + 1]);
        let (mut starts, mut names) = (Vec::new(), Vec::new());
        for root in 0..sides.len() {
            if local[root] != NONE {
                continue;
            }
            (local[root], queue[0]) = (0, root as u32);
            let (mut found, mut linked) = (1, 0);
            while names.len() < found {
                let node = queue[names.len()] as usize;
                starts.push(linked as u32);
                for other in self.graph.neighbours(node) {
                    let new = local[other] == NONE;
                    let number = std::hint::select_unpredictable(new, found as u32, local[other]);
                    (local[other], links[linked], queue[found]) = (number, number, other as u32);
                    found += usize::from(new);
                    linked += usize::from(number != OUT && other != node);
                }
                names.push(self.names[node]);
            }
            starts.push(linked as u32);
            if found <= SMALL {
                small(&names);
            } else {
                let graph = Graph { starts: starts.clone(), links: links[..linked].to_vec() };
                parts.push(Part { graph, names: names.clone() });
            }
            starts.clear();
            names.clear();
        }
    }
}

/// A set of up to 64 nodes of a small part, and of the nodes around it.
type Set = [u64; 4];

/// Orders small parts by least degree, counting their neighbours in the cuts around them.
struct MinimumDegree<'a> {
    pattern: &'a Pattern,
    /// Each node's bit in a `Set` while its part is being ordered.
    bits: Vec<u32>,
    numbered: Vec<u32>,
}

impl<'a> MinimumDegree<'a> {
    const IGNORED: u32 = NONE - 1;

    fn new(pattern: &'a Pattern, pendants: &[u32]) -> Self {
        let mut bits = vec![NONE; pattern.n()];
        pendants.iter().for_each(|&node| bits[node as usize] = Self::IGNORED);
        Self { pattern, bits, numbered: Vec::new() }
    }

    /// Appends the nodes, the last to be eliminated first.
    fn order(&mut self, names: &[u32], reversed: &mut Vec<u32>) {
        let mut sets = self.neighbourhoods(names);
        let size = |set: &Set| set.iter().map(|word| word.count_ones()).sum::<u32>();
        // The degree, and under it the node, so that the least key names the next pivot.
        let mut keys = [NONE; SMALL];
        (0..names.len()).for_each(|k| keys[k] = size(&sets[k]) << 8 | k as u32);
        let first = reversed.len();
        for _ in names {
            let pivot = (keys.iter().fold(NONE, |least, &key| least.min(key)) % 256) as usize;
            keys[pivot] = NONE;
            reversed.push(names[pivot]);
            let clique = sets[pivot];
            let mut rest = clique[0] & !(1 << pivot);
            while rest != 0 {
                let k = rest.trailing_zeros() as usize;
                rest &= rest - 1;
                sets[k] = std::array::from_fn(|word| sets[k][word] | clique[word]);
                sets[k][0] &= !(1 << pivot);
                // A node with the pivot's neighbours and no others costs no fill.
                let score = if size(&sets[k]) < size(&clique) { 0 } else { size(&sets[k]) };
                keys[k] = score << 8 | k as u32;
            }
        }
        reversed[first..].reverse();
    }

    /// Each node with its neighbours. Outer ones share bits if there are too many.
    fn neighbourhoods(&mut self, names: &[u32]) -> [Set; SMALL] {
        (0..).zip(names).for_each(|(bit, &node)| self.bits[node as usize] = bit);
        let mut sets = [Set::default(); SMALL];
        for (set, &node) in sets.iter_mut().zip(names) {
            for &other in self.pattern.column(node as usize) {
                let bit = &mut self.bits[other as usize];
                if *bit == NONE {
                    *bit = 64 + self.numbered.len() as u32 % 192;
                    self.numbered.push(other);
                }
                if *bit != Self::IGNORED {
                    set[*bit as usize / 64] |= 1 << (*bit % 64);
                }
            }
        }
        self.numbered.drain(..).for_each(|node| self.bits[node as usize] = NONE);
        sets
    }
}
