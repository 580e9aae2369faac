//! Triangular solves.

use super::Factor;
use super::leaves::unrolled;

pub fn forward(factor: &Factor, b: &[f64], x: &mut [f64], k: usize) {
    let symbolic = &*factor.symbolic;
    let (leaves, panels) = (&symbolic.leaves, &symbolic.panels);
    unrolled!(k = k => {
        for (j, &old) in symbolic.order.iter().enumerate() {
            x[j * k..][..k].copy_from_slice(&b[old as usize * k..][..k]);
        }
        for batch in &leaves.batches {
            for (c, j) in batch.columns.clone().enumerate() {
                for e in batch.entries + c * batch.length..batch.entries + (c + 1) * batch.length {
                    let (i, l) = (leaves.rows[e] as usize, factor.values[leaves.count + e]);
                    (0..k).for_each(|r| x[i * k + r] -= l * x[j * k + r]);
                }
                (0..k).for_each(|r| x[j * k + r] *= factor.scales[j]);
            }
        }
        for panel in &panels.list {
            for (c, j) in panel.columns().enumerate() {
                (0..k).for_each(|r| x[j * k + r] *= factor.scales[j]);
                let column = &factor.values[panel.values + c * panel.height..];
                for (&i, l) in panels.rows(panel).iter().zip(column).skip(c + 1) {
                    (0..k).for_each(|r| x[i as usize * k + r] -= l * x[j * k + r]);
                }
            }
        }
    })
}

pub fn backward(factor: &Factor, x: &mut [f64], out: &mut [f64], k: usize) {
    let symbolic = &*factor.symbolic;
    let (leaves, panels) = (&symbolic.leaves, &symbolic.panels);
    unrolled!(k = k => {
        for panel in panels.list.iter().rev() {
            for (c, j) in panel.columns().enumerate().rev() {
                let column = &factor.values[panel.values + c * panel.height..];
                for (&i, l) in panels.rows(panel).iter().zip(column).skip(c + 1) {
                    (0..k).for_each(|r| x[j * k + r] -= l * x[i as usize * k + r]);
                }
                (0..k).for_each(|r| x[j * k + r] *= factor.scales[j]);
            }
        }
        for batch in leaves.batches.iter().rev() {
            for (c, j) in batch.columns.clone().enumerate().rev() {
                (0..k).for_each(|r| x[j * k + r] *= factor.scales[j]);
                for e in batch.entries + c * batch.length..batch.entries + (c + 1) * batch.length {
                    let (i, l) = (leaves.rows[e] as usize, factor.values[leaves.count + e]);
                    (0..k).for_each(|r| x[j * k + r] -= l * x[i * k + r]);
                }
            }
        }
        for (old, &j) in symbolic.place.iter().enumerate() {
            out[old * k..][..k].copy_from_slice(&x[j as usize * k..][..k]);
        }
    })
}
