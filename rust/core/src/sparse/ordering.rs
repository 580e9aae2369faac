//! The choice of an elimination order.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use super::Pattern;
use super::tree::Tree;
use crate::{Error, Result};

/// The elimination tree of the best order found.
pub fn choose(pattern: &Pattern) -> Result<Tree> {
    Ok(Tree::new(pattern, &minimum_degree(pattern)?))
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
