//! The structure of the dense part of the factor: its panels, and which of them update which.

use std::ops::Range;

use super::dense::{ROWS, TILE, row_offset};
use super::{Run, group_by_key, span};

/// The most columns in a panel. Wider supernodes are cut, so little is stored above the diagonal.
/// At 64, strips would be a page apart and compete for the same places in the cache.
pub const WIDEST: usize = 56;

/// The fewest multiply-adds that are worth dividing between threads.
const WORTH_SHARING: f64 = 1e6;

/// Consecutive columns with the same rows, stored as a dense block whose top square is the
/// diagonal block. The last strip is padded with zeros.
#[derive(Clone, Copy)]
pub struct Panel {
    /// The first column.
    pub first: usize,
    pub width: usize,
    pub height: usize,
    /// Where the rows begin in `Panels::rows`. The panels of a supernode share one list.
    pub rows: usize,
    /// The first line of the block, counted from the first panel.
    pub start: usize,
}

impl Panel {
    /// The lines of the block.
    #[inline(always)]
    pub fn lines(&self) -> Range<usize> {
        self.start..self.start + self.width * self.height.div_ceil(ROWS)
    }

    /// The columns.
    #[inline(always)]
    pub fn columns(&self) -> Range<usize> {
        self.first..self.first + self.width
    }
}

/// The rows `from..to` of panel `source` are columns of panel `target`.
#[derive(Clone, Copy)]
pub struct Update {
    pub source: u32,
    pub target: u32,
    pub from: u32,
    pub to: u32,
    /// Where `Panels::places` lists the source's rows `from..`.
    places: usize,
}

/// The panels in elimination order.
pub struct Panels {
    pub list: Vec<Panel>,
    rows: Vec<u32>,
    /// The number of columns before the first panel.
    leaves: usize,
    panel_of: Vec<u32>,
    /// Sorted by source, then by target.
    updates: Vec<Update>,
    outgoing_starts: Vec<u32>,
    incoming_starts: Vec<u32>,
    incoming: Vec<u32>,
    /// Indices into `rows`: where a source's rows are found among those of a target.
    places: Vec<u32>,
    /// The first panel of each panel's subtree.
    subtree: Vec<u32>,
    /// The multiply-adds of the panels before each one.
    work: Vec<f64>,
}

impl Panels {
    /// Cuts supernodes, given their first columns and sorted rows, into panels.
    pub fn new(firsts: &[u32], row_starts: &[u32], rows: &[u32]) -> Self {
        let skipped = row_starts[0] as usize;
        let (mut list, mut panel_of, mut end) = (Vec::new(), Vec::new(), 0);
        for node in 0..firsts.len() - 1 {
            let (columns, rows) = (span(firsts, node), span(row_starts, node));
            for done in (0..columns.len()).step_by(WIDEST) {
                let (width, height) = (WIDEST.min(columns.len() - done), rows.len() - done);
                let (first, rows) = (columns.start + done, rows.start + done - skipped);
                panel_of.extend(std::iter::repeat_n(list.len() as u32, width));
                list.push(Panel { first, width, height, rows, start: end });
                end += width * height.div_ceil(ROWS);
            }
        }
        let mut panels = Self {
            subtree: (0..list.len() as u32).collect(),
            work: vec![0.0],
            list,
            rows: rows[skipped..].to_vec(),
            leaves: firsts[0] as usize,
            panel_of,
            updates: Vec::new(),
            outgoing_starts: vec![0],
            incoming_starts: Vec::new(),
            incoming: Vec::new(),
            places: Vec::new(),
        };
        (0..panels.list.len()).for_each(|source| panels.link(source));
        let targets = panels.updates.iter().map(|update| update.target).zip(0..);
        (panels.incoming_starts, panels.incoming) = group_by_key(panels.list.len(), targets);
        panels
    }

    /// Lists the updates that one panel sends. Targets in one supernode share their places.
    fn link(&mut self, source: usize) {
        let panel = self.list[source];
        let rows = &self.rows[panel.rows..][..panel.height];
        let (mut from, mut listed_end) = (panel.width, 0);
        while from < rows.len() {
            let index = self.panel_of[rows[from] as usize - self.leaves];
            let target = self.list[index as usize];
            let to = from + rows[from..].partition_point(|&i| (i as usize) < target.columns().end);
            let (mut place, end) = (target.rows, target.rows + target.height);
            if std::mem::replace(&mut listed_end, end) != end {
                self.places.extend(rows[from..].iter().map(|&i| {
                    if self.rows[place] != i {
                        place += self.rows[place..end].partition_point(|&row| row < i);
                    }
                    place += 1;
                    place as u32 - 1
                }));
            }
            self.updates.push(Update {
                source: source as u32,
                target: index,
                from: from as u32,
                to: to as u32,
                places: self.places.len() - (rows.len() - from),
            });
            from = to;
        }
        self.outgoing_starts.push(self.updates.len() as u32);
        if let Some(parent) = self.outgoing(source).first().map(|update| update.target as usize) {
            self.subtree[parent] = self.subtree[parent].min(self.subtree[source]);
        }
        self.work.push(self.work[source] + (panel.width * panel.height.pow(2)) as f64 / 2.0);
    }

    /// Divides whole subtrees between threads, if that pays: the panels before `middle` and those
    /// from there to `top` are independent, and the rest lie above both. Gives `(middle, top)`.
    pub fn fork(&self, range: &Range<usize>, run: Run<'_>) -> Option<(usize, usize)> {
        // Small halves are passed over, which also bounds the depth of the recursion.
        let least = WORTH_SHARING.max(self.work[self.list.len()] / 256.0);
        if !run.parallel || self.work[range.end] - self.work[range.start] < 2.0 * least {
            return None;
        }
        let mut top = range.end;
        while top > range.start {
            let (before, after) = (self.work[range.start], self.work[top]);
            let smaller = |cut: usize| (self.work[cut] - before).min(after - self.work[cut]);
            let earlier =
                |&cut: &usize| (cut > range.start).then(|| self.subtree[cut - 1] as usize);
            let cuts = std::iter::successors(Some(top), earlier);
            let middle = cuts.max_by(|&a, &b| smaller(a).total_cmp(&smaller(b)))?;
            if smaller(middle) >= least {
                return Some((middle, top));
            }
            // One subtree has nearly all the work. Pass over any after it, then look under it.
            let last = self.subtree[top - 1] as usize;
            top = if after - self.work[last] < least { last } else { top - 1 };
        }
        None
    }

    /// How many strips of a panel each thread should take, if dividing its rows pays.
    pub fn share(&self, index: usize, run: Run<'_>) -> Option<usize> {
        (run.parallel && self.work[index + 1] - self.work[index] >= WORTH_SHARING).then(|| {
            let strips = self.list[index].height.div_ceil(ROWS);
            strips.div_ceil(rayon::current_num_threads()).next_multiple_of(TILE)
        })
    }

    /// The lines that the panels take up.
    pub fn size(&self) -> usize {
        self.list.last().map_or(0, |panel| panel.lines().end)
    }

    /// The rows of a panel, its own columns first.
    #[inline(always)]
    pub fn rows(&self, panel: &Panel) -> &[u32] {
        &self.rows[panel.rows..][..panel.height]
    }

    /// The updates that a panel sends, in the order of its rows.
    #[inline(always)]
    pub fn outgoing(&self, source: usize) -> &[Update] {
        &self.updates[span(&self.outgoing_starts, source)]
    }

    /// The updates that a panel receives.
    #[inline(always)]
    pub fn incoming(&self, target: usize) -> impl Iterator<Item = &Update> {
        let indices = &self.incoming[span(&self.incoming_starts, target)];
        indices.iter().map(|&index| &self.updates[index as usize])
    }

    /// For the source's rows `from..`, their positions in the target plus the target's `rows`.
    #[inline(always)]
    pub fn places(&self, update: &Update) -> &[u32] {
        let height = self.list[update.source as usize].height;
        &self.places[update.places..][..height - update.from as usize]
    }

    /// The slot of row `i >= j` of column `j`, counted from the first panel.
    #[inline]
    pub fn slot(&self, i: usize, j: usize) -> Option<usize> {
        let panel = &self.list[self.panel_of[j - self.leaves] as usize];
        let row = if i < panel.columns().end {
            i - panel.first
        } else {
            self.rows(panel).binary_search(&(i as u32)).ok()?
        };
        Some((panel.start + j - panel.first) * ROWS + row_offset(row, panel.width))
    }
}
