//! The entries of the panels that the input and the leaves touch, kept side by side.
//!
//! Those writes are scattered, and the panels are far larger than the cache. So they are summed
//! here, and each panel is filled from here just before it is factorised.

use super::dense::ROWS;
use super::panels::Panels;
use super::span;

/// The staged values follow the leaves in the factor, in the order of the panels' slots.
pub struct Staging {
    /// The slot of the first staged value.
    pub first: usize,
    /// Where each panel's staged values begin.
    starts: Vec<u32>,
    /// The slot among the panels of each staged value.
    slots: Vec<u32>,
}

impl Staging {
    /// Stages what the lists name from `first` on, where they count the panels' slots, and points
    /// them at the staged values instead.
    pub fn new(first: usize, panels: &Panels, lists: [&mut [u32]; 2]) -> Self {
        let mut used = vec![0u64; (panels.size() * ROWS).div_ceil(64)];
        for slot in lists.iter().flat_map(|list| list.iter()) {
            if let Some(slot) = (*slot as usize).checked_sub(first) {
                used[slot / 64] |= 1 << (slot % 64);
            }
        }
        let (mut slots, mut before) = (Vec::new(), Vec::with_capacity(used.len()));
        for (k, mut word) in (0..).zip(used.iter().copied()) {
            before.push((first + slots.len()) as u32);
            while word != 0 {
                slots.push(64 * k + word.trailing_zeros());
                word &= word - 1;
            }
        }
        for entry in lists.into_iter().flatten() {
            if let Some(slot) = (*entry as usize).checked_sub(first) {
                *entry =
                    before[slot / 64] + (used[slot / 64] & !(u64::MAX << (slot % 64))).count_ones();
            }
        }
        let lines = panels.list.iter().map(|panel| panel.start).chain([panels.size()]);
        let starts =
            lines.map(|line| slots.partition_point(|&slot| (slot as usize) < line * ROWS) as u32);
        Self { first, starts: starts.collect(), slots }
    }

    /// The slot where the panels begin: the first whole line after the staged values.
    #[inline(always)]
    pub fn end(&self) -> usize {
        (self.first + self.slots.len()).next_multiple_of(ROWS)
    }

    /// Fills `own`, the panel of this index that begins at line `start`, from the factor's front.
    pub fn load(&self, front: &[f64], index: usize, start: usize, own: &mut [f64]) {
        own.fill(0.0);
        let range = span(&self.starts, index);
        for (&slot, &value) in self.slots[range.clone()].iter().zip(&front[self.first..][range]) {
            own[slot as usize - start * ROWS] = value;
        }
    }

    /// Copies the panels' entries of an inverse to their staged places, where the leaves read them.
    pub fn store(&self, inverse: &mut [f64]) {
        let (front, panels) = inverse.split_at_mut(self.end());
        let (staged, spare) = front[self.first..].split_at_mut(self.slots.len());
        staged
            .iter_mut()
            .zip(&self.slots)
            .for_each(|(value, &slot)| *value = panels[slot as usize]);
        spare.fill(0.0);
    }
}
