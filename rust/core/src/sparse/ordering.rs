//! The choice of an elimination order.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use super::tree::Tree;
use super::{Pattern, dissection};
use crate::{Error, Result};

/// Dissection is tried past this many multiply-adds for each entry of the pattern. Below that it
/// costs more than it saves in a fit of a few hundred factorisations.
const WORTH_DISSECTING: f64 = 50.0;

/// The elimination tree of the best order found.
pub fn choose(pattern: &Pattern) -> Result<Tree> {
    if has_no_fill(pattern) {
        return Ok(Tree::new(pattern, &(0..pattern.n() as u32).collect::<Vec<_>>()));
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
