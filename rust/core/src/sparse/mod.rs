//! Sparse symmetric matrices: patterns, Cholesky factors and selected inverses.
//!
//! A pattern is analysed once and factorised many times, so the analysis stores every index that
//! the numeric work needs. The factor has two parts. Short columns at the bottom of the
//! elimination tree, the *leaves*, are eliminated one at a time. The columns above them are
//! grouped into supernodes and stored as dense *panels*.

mod dense;
mod dissection;
mod factor;
mod inverse;
mod leaves;
mod ordering;
mod panels;
mod partition;
mod pattern;
mod separator;
mod solve;
mod staging;
mod supernodal;
mod symbolic;
#[cfg(test)]
mod tests;
mod tree;

#[doc(hidden)]
pub use factor::{Factor, Run};
pub use partition::Layout;
pub use pattern::Pattern;
#[doc(hidden)]
pub use symbolic::Symbolic;

/// An index that points nowhere.
const NONE: u32 = u32::MAX;

/// Where each of a sequence of lists begins, and where the last one ends.
fn starts_of(lengths: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut total = 0;
    let ends = lengths.map(|length| {
        total += length;
        total
    });
    std::iter::once(0).chain(ends).collect()
}

/// The range of list `j`, given where the lists begin.
#[inline(always)]
fn span(starts: &[u32], j: usize) -> std::ops::Range<usize> {
    starts[j] as usize..starts[j + 1] as usize
}

/// Sorts `(key, value)` pairs by key, keeping the order of ties: each key's start, and the values.
fn group_by_key(
    keys: usize,
    pairs: impl Iterator<Item = (u32, u32)> + Clone,
) -> (Vec<u32>, Vec<u32>) {
    let mut next = vec![0; keys];
    pairs.clone().for_each(|(key, _)| next[key as usize] += 1);
    let starts = starts_of(next.iter().copied());
    next.copy_from_slice(&starts[..keys]);
    let mut values = vec![0; starts[keys] as usize];
    pairs.for_each(|(key, value)| {
        values[next[key as usize] as usize] = value;
        next[key as usize] += 1;
    });
    (starts, values)
}

/// The inverse of a permutation.
fn invert(order: &[u32]) -> Vec<u32> {
    let mut place = vec![0; order.len()];
    for (new, &old) in order.iter().enumerate() {
        place[old as usize] = new as u32;
    }
    place
}
