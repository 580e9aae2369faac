//! Which columns are leaves, which share a supernode, and the final order that follows.

use super::tree::Tree;
use super::{NONE, group_by_key, span, starts_of};

/// How a factor is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Short columns one at a time, and the rest in dense panels.
    #[default]
    Auto,
    /// Every column on its own. This stores an index per multiply-add, so it suits small factors.
    Simplicial,
    /// Every column in a dense panel.
    Supernodal,
}

/// The most rows below the diagonal of a leaf in the automatic layout.
const LONGEST_LEAF: u32 = 12;

/// About how many leaves are reordered among themselves; few enough to stay in cache.
const WINDOW: usize = 2048;

/// The columns in their final order, cut into nodes: first the leaves, then the supernodes.
pub struct Partition {
    /// The original index of each column.
    pub order: Vec<u32>,
    /// The number of leaves.
    pub leaves: usize,
    /// The first column of each node, and the number of columns.
    pub starts: Vec<u32>,
    /// The node above each node, or `NONE`.
    pub parent: Vec<u32>,
    /// The number of rows below each node's own columns.
    pub below: Vec<u32>,
}

impl Partition {
    pub fn new(tree: &Tree, layout: Layout) -> Self {
        let n = tree.order.len();
        let is_leaf = mark_leaves(tree, layout);
        let mut tops = order_leaves(tree, &is_leaf);
        let leaves = tops.len();
        let inner: Vec<u32> = (0..n as u32).filter(|&j| !is_leaf[j as usize]).collect();
        let merged = amalgamate(tree, &inner);
        tops.extend(inner.iter().filter(|&&j| !merged[j as usize]));

        let mut node_of = vec![0; n];
        (0..).zip(&tops).for_each(|(node, &j)| node_of[j as usize] = node);
        for j in inner.iter().rev().map(|&j| j as usize).filter(|&j| merged[j]) {
            node_of[j] = node_of[tree.parent[j] as usize];
        }
        let columns = node_of.iter().copied().zip(tree.order.iter().copied());
        let (starts, order) = group_by_key(tops.len(), columns);
        let above = |&j: &u32| *node_of.get(tree.parent[j as usize] as usize).unwrap_or(&NONE);
        let parent = tops.iter().map(above).collect();
        let below = tops.iter().map(|&j| tree.counts[j as usize]).collect();
        Self { order, leaves, starts, parent, below }
    }

    /// The sorted rows of every node, as starts and rows. A supernode lists its own columns first.
    ///
    /// `earlier(i)` gives the columns before `i` in row `i` of the permuted matrix.
    pub fn rows<'a>(&self, earlier: impl Fn(usize) -> &'a [u32]) -> (Vec<u32>, Vec<u32>) {
        let nodes = 0..self.below.len();
        let own = |node| if node < self.leaves { 0 } else { span(&self.starts, node).len() as u32 };
        let starts = starts_of(nodes.clone().map(|node| own(node) + self.below[node]));
        let mut node_of = Vec::with_capacity(self.order.len());
        nodes.clone().for_each(|node| node_of.resize(self.starts[node + 1] as usize, node as u32));
        let (mut next, mut seen) = (starts.clone(), vec![NONE; nodes.end]);
        let mut rows = vec![0; starts[nodes.end] as usize];
        for (i, &home) in (0..).zip(&node_of) {
            let mut append = |node: usize| {
                rows[next[node] as usize] = i;
                next[node] += 1;
            };
            seen[home as usize] = i;
            if home as usize >= self.leaves {
                append(home as usize);
            }
            for &j in earlier(i as usize) {
                let mut node = node_of[j as usize] as usize;
                while std::mem::replace(&mut seen[node], i) != i {
                    append(node);
                    node = self.parent[node] as usize;
                }
            }
        }
        (starts, rows)
    }
}

/// A leaf is a short column with only leaves under it.
fn mark_leaves(tree: &Tree, layout: Layout) -> Vec<bool> {
    let mut is_leaf = vec![layout != Layout::Supernodal; tree.order.len()];
    if layout == Layout::Auto {
        for (j, &parent) in tree.parent.iter().enumerate() {
            is_leaf[j] &= tree.counts[j] <= LONGEST_LEAF;
            if !is_leaf[j] && parent != NONE {
                is_leaf[parent as usize] = false;
            }
        }
    }
    is_leaf
}

/// The leaves by height in the tree and then by length, a window of whole subtrees at a time.
/// Neighbours in this order do not wait for each other, and their loops have the same length.
fn order_leaves(tree: &Tree, is_leaf: &[bool]) -> Vec<u32> {
    let mut height = vec![0; is_leaf.len()];
    let (mut order, mut window) = (Vec::new(), Vec::new());
    let mut flush = |window: &mut Vec<u32>, height: &[u32]| {
        for key in [&tree.counts[..], height] {
            let keys = window.iter().map(|&j| key[j as usize] as usize + 1).max().unwrap_or(0);
            *window = group_by_key(keys, window.iter().map(|&j| (key[j as usize], j))).1;
        }
        order.append(window);
    };
    for j in (0..is_leaf.len()).filter(|&j| is_leaf[j]) {
        window.push(j as u32);
        let parent = tree.parent[j] as usize;
        if is_leaf.get(parent) == Some(&true) {
            height[parent] = height[parent].max(height[j] + 1);
        } else if window.len() >= WINDOW {
            flush(&mut window, &height);
        }
    }
    flush(&mut window, &height);
    order
}

/// Whether each column joins its parent's supernode: it does when the zeros that this stores cost
/// less than a supernode of its own would.
fn amalgamate(tree: &Tree, inner: &[u32]) -> Vec<bool> {
    let n = tree.order.len();
    let links = inner.iter().map(|&j| (tree.parent[j as usize], j)).filter(|link| link.0 != NONE);
    let (starts, mut children) = group_by_key(n, links);
    let (mut width, mut zeros, mut merged) = (vec![1u32; n], vec![0.0; n], vec![false; n]);
    for j in inner.iter().map(|&j| j as usize) {
        let children = &mut children[span(&starts, j)];
        children.sort_by_key(|&child| std::cmp::Reverse(tree.counts[child as usize]));
        for child in children.iter().map(|&child| child as usize) {
            let (front, rows) =
                (f64::from(width[j] + tree.counts[j]), f64::from(tree.counts[child]));
            let added = f64::from(width[child]) * (front - rows);
            let total = zeros[j] + zeros[child] + added;
            // Both sides are rough cycle counts for one factorisation and four solves.
            if added == 0.0 || total * (3.0 + front / 8.0) <= 800.0 + rows * (16.0 + 0.5 * rows) {
                merged[child] = true;
                width[j] += width[child];
                zeros[j] = total;
            }
        }
    }
    merged
}
