//! Left-looking factorisation of the panels.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, MatMut, MatRef, Par};

use super::Run;
use super::panels::{Panels, WIDEST};

/// Factorises the panels in place and sets their scales. False if that fails or is cancelled.
pub fn factorise(panels: &Panels, values: &mut [f64], scales: &mut [f64], run: Run<'_>) -> bool {
    if panels.list.is_empty() {
        return true;
    }
    let mut memory =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(WIDEST, Par::Seq, Default::default()));
    let mut scratch = Vec::new();
    for (index, panel) in panels.list.iter().enumerate() {
        let (done, rest) = values.split_at_mut(panel.values);
        let own = &mut rest[..panel.slots().len()];
        for update in panels.incoming(index) {
            let (source, places) = (&panels.list[update.source as usize], panels.places(update));
            let (rows, columns) = (places.len(), (update.to - update.from) as usize);
            let left =
                MatRef::from_column_major_slice(&done[source.slots()], source.height, source.width)
                    .subrows(update.from as usize, rows);
            scratch.resize(scratch.len().max(rows * columns), 0.0);
            let product =
                MatMut::from_column_major_slice_mut(&mut scratch[..rows * columns], rows, columns);
            matmul(
                product,
                Accum::Replace,
                left,
                left.subrows(0, columns).transpose(),
                1.0,
                Par::Seq,
            );
            for (j, product) in scratch.chunks(rows).take(columns).enumerate() {
                let column = &mut own[(places[j] as usize - panel.rows) * panel.height..];
                for (&place, value) in places[j..].iter().zip(&product[j..]) {
                    column[place as usize - panel.rows] -= value;
                }
            }
        }
        let block = MatMut::from_column_major_slice_mut(own, panel.height, panel.width);
        let (mut top, below) = block.split_at_row_mut(panel.width);
        let stack = MemStack::new(&mut memory);
        if cholesky_in_place(top.as_mut(), Default::default(), Par::Seq, stack, Default::default())
            .is_err()
            || run.cancelled()
        {
            return false;
        }
        solve_lower_triangular_in_place(top.as_ref(), below.transpose_mut(), Par::Seq);
        (0..panel.width).for_each(|j| scales[panel.first + j] = 1.0 / top[(j, j)]);
    }
    true
}
