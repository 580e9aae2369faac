//! The one symbolic analysis of `H = Q + Zᵀ W Z`, and the maps that assemble it.

use super::design::Design;
use super::{Arm, Field};
use crate::Result;
use crate::error::require;
use crate::sparse::{Layout, Pattern, Symbolic};
use std::sync::{Arc, OnceLock};

/// The most pairs of latent coordinates that the rows of a design may link one by one.
const MAX_LINKS: usize = 500_000_000;
/// The widest dense square in which rows are summed, which takes 32 MB.
const MAX_SQUARE: usize = 2000;
/// Clearing and reading a cell of the square costs about this many linked pairs.
const PAIRS_PER_CELL: usize = 2;

/// An entry of the lower triangle of `H`, and its place in the factor's input.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub row: u32,
    pub column: u32,
    pub slot: u32,
}

pub(crate) struct Structure {
    pub symbolic: Arc<Symbolic>,
    /// For each entry of the lower triangles of `Q`: its place in the blocks' values and in `H`.
    pub prior: Vec<(u32, u32)>,
    /// The place in `H` of each diagonal entry.
    pub diagonal: Vec<u32>,
    /// The place in the selected inverse of each place in `H`.
    pub inverse: Vec<u32>,
    /// The number of pairs that [`Design::each_pair`] visits.
    pub pairs: usize,
    /// Whether the rows are summed by their runs in a dense square, and not pair by pair.
    pub by_square: bool,
    /// The lower triangle, if the rows link more pairs than it has entries. Otherwise empty.
    pub entries: Vec<Entry>,
    links: OnceLock<Vec<Vec<u32>>>,
}

fn pairs(design: &Design, arm: &Arm) -> usize {
    let entries = |i| (design.starts[i + arm.width] - design.starts[i]) as usize;
    arm.rows.clone().step_by(arm.width).map(|i| entries(i) * (entries(i) + 1) / 2).sum()
}

/// The pairs of distinct coordinates that share a unit, repeats included.
fn linked_pairs(
    design: &Design,
    arms: impl IntoIterator<Item = (std::ops::Range<usize>, usize)>,
    linked: &mut Vec<(u32, u32)>,
) {
    for (rows, width) in arms {
        design.each_pair(rows, width, |_, e, f| {
            if e != f {
                linked.push((design.columns[e], design.columns[f]));
            }
        });
    }
}

/// The same without repeats, from the cells of the square that a design of ones fills.
fn linked_in_square(design: &Design) -> Vec<(u32, u32)> {
    let (n, ones) = (design.n as u32, vec![1.0; design.values.len()]);
    let mut square = vec![0.0; design.n * design.n];
    design.runs().add_gram(design, &ones, &ones, &mut square);
    let lower = (0..n).flat_map(|i| (0..i).map(move |j| (i, j)));
    lower.filter(|&(i, j)| square[(i * n + j) as usize] > 0.0).collect()
}

impl Structure {
    pub fn new(
        fields: &[Field],
        arms: &[Arm],
        design: &Design,
        readout: &Design,
        layout: Layout,
    ) -> Result<Self> {
        let (n, pairs) = (design.n, arms.iter().map(|arm| pairs(design, arm)).sum());
        let by_square = design.has_runs()
            && arms.iter().all(|arm| arm.width == 1)
            && n <= MAX_SQUARE
            && pairs >= PAIRS_PER_CELL * n * n;
        require!(
            by_square || pairs <= MAX_LINKS,
            "the rows link {pairs} pairs of effects, and the limit is {MAX_LINKS}"
        );

        let mut linked = if by_square { linked_in_square(design) } else { Vec::new() };
        let units = arms.iter().filter(|_| !by_square).map(|arm| (arm.rows.clone(), arm.width));
        linked_pairs(design, units, &mut linked);
        linked_pairs(readout, [(0..readout.rows(), 1)], &mut linked);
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
            Pattern::from_entries(n, entries.chain(prior.clone().map(|(_, i, j)| (i, j))))?;
        drop(linked);

        let symbolic = Symbolic::new(&pattern, layout)?;
        let diagonal: Vec<u32> = (0..n).map(|i| slot(&symbolic, i, i)).collect();
        let (mut inverse, mut entries) = (vec![0; symbolic.input_len()], Vec::new());
        for (i, j) in pattern.entries().filter(|(i, j)| i >= j) {
            let place = symbolic.inverse_slot(i, j).expect("the factor covers the pattern");
            let slot = slot(&symbolic, i, j);
            inverse[slot as usize] = place as u32;
            if by_square || pairs > inverse.len() {
                entries.push(Entry { row: i as u32, column: j as u32, slot });
            }
        }
        let prior = prior.map(|(k, i, j)| (k as u32, slot(&symbolic, i, j))).collect();
        let links = OnceLock::new();
        Ok(Self { symbolic, prior, diagonal, inverse, pairs, by_square, entries, links })
    }

    /// Per arm, the place in `H` of each pair that [`Design::each_pair`] visits.
    pub(super) fn links(&self, design: &Design, arms: &[Arm]) -> &[Vec<u32>] {
        let of_arm = |arm: &Arm| {
            let mut links = Vec::with_capacity(pairs(design, arm));
            design.each_pair(arm.rows.clone(), arm.width, |_, e, f| {
                let (i, j) = (design.columns[e] as usize, design.columns[f] as usize);
                links.push(if i == j { self.diagonal[i] } else { slot(&self.symbolic, i, j) });
            });
            links
        };
        self.links.get_or_init(|| arms.iter().map(of_arm).collect())
    }
}

fn slot(symbolic: &Symbolic, i: usize, j: usize) -> u32 {
    symbolic.input_slot(i, j).expect("the position is in the pattern") as u32
}
