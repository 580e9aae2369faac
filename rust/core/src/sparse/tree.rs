//! The elimination tree of an ordering, and the size of the factor that it gives.

use super::{NONE, Pattern, invert};

/// An elimination tree in postorder: every subtree is a range of columns that ends at its root.
pub struct Tree {
    /// The original index of each column.
    pub order: Vec<u32>,
    /// The first row below the diagonal in each column of `L`, or `NONE`.
    pub parent: Vec<u32>,
    /// The number of rows below the diagonal in each column of `L`.
    pub counts: Vec<u32>,
}

impl Tree {
    /// The tree of eliminating in the given order, which is changed only to a postorder.
    pub fn new(pattern: &Pattern, order: &[u32]) -> Self {
        let loose = parents(pattern, order);
        let (place, sizes) = postorder(&loose);
        let n = order.len();
        let mut tree = Self { order: vec![0; n], parent: vec![NONE; n], counts: Vec::new() };
        let mut first = vec![0; n];
        for (j, &new) in place.iter().enumerate() {
            tree.order[new as usize] = order[j];
            first[new as usize] = new + 1 - sizes[j];
            if loose[j] != NONE {
                tree.parent[new as usize] = place[loose[j] as usize];
            }
        }
        tree.counts = tree.column_counts(pattern, &first);
        tree
    }

    /// The entries of `L`, with its diagonal.
    pub fn nnz(&self) -> usize {
        self.counts.iter().map(|&count| count as usize + 1).sum()
    }

    /// The multiply-adds of one factorisation.
    pub fn flops(&self) -> f64 {
        self.counts.iter().map(|&c| f64::from(c)).map(|c| (c + 1.0) * (c + 2.0) / 2.0).sum()
    }

    /// Gilbert, Ng and Peyton (1994). Row `i` of `L` is a subtree: weigh its leaves by 1, and the
    /// meeting points of consecutive leaves and `i` by -1. A column's count is the weight under it.
    fn column_counts(&self, pattern: &Pattern, first: &[u32]) -> Vec<u32> {
        let (n, place) = (first.len(), invert(&self.order));
        let mut weights = vec![0i64; n];
        let mut previous = vec![NONE; n];
        let mut sets: Vec<u32> = (0..n as u32).collect();
        for j in 0..n {
            for &old in pattern.column(self.order[j] as usize) {
                let i = place[old as usize] as usize;
                if i > j {
                    let last = std::mem::replace(&mut previous[i], j as u32);
                    if last == NONE || last < first[j] {
                        weights[j] += 1;
                        weights[if last == NONE { i } else { find(&mut sets, last) }] -= 1;
                    }
                }
            }
            if self.parent[j] != NONE {
                sets[j] = self.parent[j];
                weights[self.parent[j] as usize] += weights[j];
            }
        }
        weights.into_iter().map(|weight| weight as u32).collect()
    }
}

/// The root of a disjoint set, halving the path to it.
fn find(sets: &mut [u32], member: u32) -> usize {
    let mut j = member as usize;
    while sets[j] as usize != j {
        sets[j] = sets[sets[j] as usize];
        j = sets[j] as usize;
    }
    j
}

/// Each column's parent (Liu, 1986).
fn parents(pattern: &Pattern, order: &[u32]) -> Vec<u32> {
    let place = invert(order);
    let mut parent = vec![NONE; order.len()];
    let mut ancestor = parent.clone();
    for (i, &old) in (0..).zip(order) {
        for &neighbour in pattern.column(old as usize) {
            let mut j = place[neighbour as usize];
            while j < i {
                let next = std::mem::replace(&mut ancestor[j as usize], i);
                if next == NONE {
                    parent[j as usize] = i;
                }
                j = next;
            }
        }
    }
    parent
}

/// Each column's place in a postorder that keeps siblings in order, and the size of its subtree.
fn postorder(parent: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let n = parent.len();
    let above = |j: usize| (parent[j] as usize).min(n);
    let mut sizes = vec![1; n + 1];
    for j in 0..n {
        sizes[above(j)] += sizes[j];
    }
    let (mut place, mut free_end) = (vec![0; n], vec![n as u32; n + 1]);
    for j in (0..n).rev() {
        place[j] = free_end[above(j)] - 1;
        free_end[above(j)] -= sizes[j];
        free_end[j] = place[j];
    }
    (place, sizes)
}
