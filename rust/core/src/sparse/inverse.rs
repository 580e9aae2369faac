//! The selected inverse on the panels, from the last to the first.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::{Factor, Run};

/// With `Y = L₂₁ L₁₁⁻¹`, `Z₂₁ = -Z₂₂ Y` and `Z₁₁ = L₁₁⁻ᵀ L₁₁⁻¹ - Yᵀ Z₂₁`.
pub fn invert(factor: &Factor, out: &mut [f64], run: Run<'_>) {
    let panels = &factor.symbolic.panels;
    for (index, panel) in panels.list.iter().enumerate().rev().take_while(|_| !run.cancelled()) {
        let (width, below) = (panel.width, panel.height - panel.width);
        let mut known = Mat::zeros(below, below);
        for update in panels.outgoing(index) {
            let (target, places) = (&panels.list[update.target as usize], panels.places(update));
            let from = update.from as usize - width;
            for j in 0..(update.to - update.from) as usize {
                let column =
                    &out[target.values + (places[j] as usize - target.rows) * target.height..];
                for (i, &place) in places.iter().enumerate().skip(j) {
                    known[(from + i, from + j)] = column[place as usize - target.rows];
                    known[(from + j, from + i)] = column[place as usize - target.rows];
                }
            }
        }
        let block =
            MatRef::from_column_major_slice(&factor.values[panel.slots()], panel.height, width);
        let (top, rest) = block.split_at_row(width);
        let (mut y, mut root) = (rest.transpose().to_owned(), Mat::identity(width, width));
        solve_upper_triangular_in_place(top.transpose(), y.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(top.transpose(), root.as_mut(), Par::Seq);
        let own = MatMut::from_column_major_slice_mut(&mut out[panel.slots()], panel.height, width);
        let (mut z11, mut z21) = own.split_at_row_mut(width);
        matmul(z21.as_mut(), Accum::Replace, &known, y.transpose(), -1.0, Par::Seq);
        matmul(z11.as_mut(), Accum::Replace, &root, root.transpose(), 1.0, Par::Seq);
        matmul(z11, Accum::Add, &y, z21.as_ref(), -1.0, Par::Seq);
    }
}
