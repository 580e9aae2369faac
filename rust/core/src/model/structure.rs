//! The one symbolic analysis of `H = Q + Zᵀ W Z`, and the maps that assemble it.

use super::design::Design;
use super::whole::{Arm, Field};
use crate::Result;
use crate::error::require;
use crate::sparse::{Layout, Pattern, Symbolic};
use std::sync::Arc;

/// The most pairs of latent coordinates that the rows of a design may link.
const MAX_LINKS: usize = 500_000_000;

pub(crate) struct Structure {
    pub symbolic: Arc<Symbolic>,
    /// For each entry of the lower triangles of `Q`: its place in the blocks' values and in `H`.
    pub prior: Vec<(u32, u32)>,
    /// Per arm, the place in `H` of each pair that [`Design::each_pair`] visits.
    pub links: Vec<Vec<u32>>,
    /// The place in the selected inverse of each place in `H`.
    pub inverse: Vec<u32>,
}

impl Structure {
    pub fn new(
        fields: &[Field],
        arms: &[Arm],
        design: &Design,
        readout: &Design,
        layout: Layout,
    ) -> Result<Self> {
        let pairs = |arm: &Arm| -> usize {
            let entries = |i| (design.starts[i + arm.width] - design.starts[i]) as usize;
            arm.rows.clone().step_by(arm.width).map(|i| entries(i) * (entries(i) + 1) / 2).sum()
        };
        let count: usize = arms.iter().map(pairs).sum();
        require!(
            count <= MAX_LINKS,
            "the rows link {count} pairs of effects, and the limit is {MAX_LINKS}"
        );

        let mut linked: Vec<(u32, u32)> = Vec::new();
        let spans = arms.iter().map(|arm| (design, arm.rows.clone(), arm.width));
        for (design, rows, width) in spans.chain([(readout, 0..readout.rows(), 1)]) {
            design.each_pair(rows, width, |_, e, f| {
                if e != f {
                    linked.push((design.columns[e], design.columns[f]));
                }
            });
        }
        let prior = fields.iter().flat_map(|field| {
            let (first, entries) = (field.latent.start, field.block.pattern().entries());
            field
                .values
                .clone()
                .zip(entries)
                .filter(|(_, (i, j))| i >= j)
                .map(move |(k, (i, j))| (k, first + i, first + j))
        });
        let entries = linked.iter().map(|&(i, j)| (i as usize, j as usize));
        let pattern =
            Pattern::from_entries(design.n, entries.chain(prior.clone().map(|(_, i, j)| (i, j))))?;
        drop(linked);

        let symbolic = Symbolic::new(&pattern, layout)?;
        let slot = |i, j| symbolic.input_slot(i, j).expect("the position is in the pattern") as u32;
        let diagonal: Vec<u32> = (0..design.n).map(|i| slot(i, i)).collect();
        let slot = |i, j| if i == j { diagonal[i] } else { slot(i, j) };
        let links = |arm: &Arm| {
            let mut links = Vec::with_capacity(pairs(arm));
            design.each_pair(arm.rows.clone(), arm.width, |_, e, f| {
                links.push(slot(design.columns[e] as usize, design.columns[f] as usize));
            });
            links
        };
        let mut inverse = vec![0; symbolic.input_len()];
        for (i, j) in pattern.entries().filter(|(i, j)| i >= j) {
            let place = symbolic.inverse_slot(i, j).expect("the factor covers the pattern");
            inverse[slot(i, j) as usize] = place as u32;
        }
        let prior = prior.map(|(k, i, j)| (k as u32, slot(i, j))).collect();
        let links = arms.iter().map(links).collect();
        Ok(Self { prior, links, inverse, symbolic })
    }
}
