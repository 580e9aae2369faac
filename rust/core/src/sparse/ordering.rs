//! The choice of an elimination order.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use super::tree::Tree;
use super::{Pattern, dissection, group_by_key};
use crate::{Error, Result};

/// Dissection is tried past this many multiply-adds for each entry of the pattern. Below that it
/// costs more than it saves in a fit of a few hundred factorisations.
const WORTH_DISSECTING: f64 = 50.0;

/// The elimination tree of the best order found.
pub fn choose(pattern: &Pattern) -> Result<Tree> {
    if has_no_fill(pattern) {
        return Ok(Tree::new(pattern, &(0..pattern.n() as u32).collect::<Vec<_>>()));
    }
    if let Some(tree) = by_degree(pattern) {
        return Ok(tree);
    }
    let greedy = Tree::new(pattern, &minimum_degree(pattern)?);
    let flops = greedy.flops();
    if flops < WORTH_DISSECTING * pattern.nnz() as f64 {
        return Ok(greedy);
    }
    let dissected = dissection::order(pattern, flops).map(|order| Tree::new(pattern, &order));
    Ok(dissected.filter(|tree| tree.flops() < flops).unwrap_or(greedy))
}

/// Whether the given order is perfect, as it is for bands and blocks: the rows of each column
/// below its first are also rows of that first one's column.
fn has_no_fill(pattern: &Pattern) -> bool {
    (0..pattern.n()).all(|j| {
        let column = pattern.column(j);
        match &column[column.partition_point(|&i| i as usize <= j)..] {
            [parent, rest @ ..] => {
                rest.iter().all(|&i| pattern.position(i as usize, *parent as usize).is_some())
            }
            [] => true,
        }
    })
}

/// The order of rising degree, if it suits: unlinked nodes come first, and leave the rest nearly
/// dense. Crossed factors are like that, and minimum degree is slow to find the same order.
fn by_degree(pattern: &Pattern) -> Option<Tree> {
    let n = pattern.n();
    let degrees = (0..n).map(|j| (pattern.column(j).len() as u32, j as u32));
    let squares: f64 = degrees.clone().map(|(degree, _)| f64::from(degree).powi(2)).sum();
    if squares < 50.0 * pattern.nnz() as f64 {
        return None;
    }
    let tree = Tree::new(pattern, &group_by_key(n + 1, degrees).1);
    let mut inner = (1..n).filter(|&j| tree.parent[j - 1] as usize == j);
    let reach = tree.counts[inner.next()?] as usize;
    (10 * reach >= 9 * inner.count()).then_some(tree)
}

/// Approximate minimum degree (Amestoy, Davis and Duff, 1996).
fn minimum_degree(pattern: &Pattern) -> Result<Vec<u32>> {
    let n = pattern.n();
    let starts: Vec<u32> = pattern.starts().iter().map(|&start| start as u32).collect();
    let matrix = SymbolicSparseColMatRef::new_checked(n, n, &starts, None, pattern.rows());
    let (mut order, mut place) = (vec![0; n], vec![0; n]);
    let mut memory = MemBuffer::new(amd::order_scratch::<u32>(n, pattern.nnz()));
    amd::order(&mut order, &mut place, matrix, Default::default(), MemStack::new(&mut memory))
        .map_err(|error| Error::Model(format!("cannot order a matrix of {n} rows: {error}")))?;
    Ok(order)
}
