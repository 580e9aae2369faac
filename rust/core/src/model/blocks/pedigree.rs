//! Inbreeding in a pedigree, by the indirect method of Sargolzaei, Iwaisaki and Colleau (2005).
//!
//! The relationship matrix is `A = T D Tᵀ`, where `T` passes half of each parent's value on and `D`
//! holds the Mendelian variances. An animal's inbreeding is half the relationship of its parents,
//! so one product `A e` over the ancestors of a sire and his mates serves all his offspring.

use crate::Result;
use crate::error::require;

/// The sire and the dam of an animal, where they are known.
pub type Parents = [Option<usize>; 2];

/// Who descends from whom.
pub struct Pedigree {
    parents: Vec<Parents>,
}

/// A depth-first search that lists animals after their parents.
struct Search {
    listed: Vec<usize>,
    entered: Vec<bool>,
    finished: Vec<bool>,
}

impl Search {
    fn new(n: usize) -> Self {
        Self { listed: Vec::new(), entered: vec![false; n], finished: vec![false; n] }
    }

    /// Lists `animal` and those of its ancestors that are not listed yet. Gives a line of descent
    /// that returns to its start, if it meets one.
    fn add(&mut self, parents: &[Parents], animal: usize) -> Option<Vec<usize>> {
        let mut line = if self.finished[animal] { Vec::new() } else { vec![animal] };
        while let Some(&last) = line.last() {
            self.entered[last] = true;
            match parents[last].into_iter().flatten().find(|&parent| !self.finished[parent]) {
                Some(parent) if self.entered[parent] => {
                    return Some(line.into_iter().skip_while(|&i| i != parent).collect());
                }
                Some(parent) => line.push(parent),
                None => {
                    self.finished[last] = true;
                    self.listed.extend(line.pop());
                }
            }
        }
        None
    }
}

impl Pedigree {
    /// The animals may come in any order.
    pub fn new(parents: Vec<Parents>) -> Result<Self> {
        let n = parents.len();
        require!(parents.iter().flatten().flatten().all(|&i| i < n), "a parent is not listed");
        Ok(Self { parents })
    }

    /// Every animal after its parents, or else a cycle in which each is a child of the next.
    fn order(&self) -> std::result::Result<Vec<usize>, Vec<usize>> {
        let mut search = Search::new(self.parents.len());
        (0..self.parents.len())
            .find_map(|i| search.add(&self.parents, i))
            .map_or(Ok(search.listed), Err)
    }

    /// The share of the additive variance that an animal's parents leave unexplained.
    pub fn mendelian_variance(&self, animal: usize, inbreeding: &[f64]) -> f64 {
        let known = self.parents[animal].into_iter().flatten();
        1.0 - known.map(|parent| 0.25 * (1.0 + inbreeding[parent])).sum::<f64>()
    }

    /// Each animal's coefficient of inbreeding.
    ///
    /// # Errors
    ///
    /// A cycle of animals, each a child of the next, if some animal is its own ancestor.
    pub fn inbreeding(&self) -> std::result::Result<Vec<f64>, Vec<usize>> {
        let (parents, n) = (&self.parents[..], self.parents.len());
        let mut offspring = vec![Vec::new(); n];
        for (child, pair) in parents.iter().enumerate() {
            if let [Some(sire), Some(dam)] = *pair {
                offspring[sire].push((child, dam));
            }
        }
        let (mut inbreeding, mut column, mut search) = (vec![0.0; n], vec![0.0; n], Search::new(n));
        for sire in self.order()?.into_iter().filter(|&sire| !offspring[sire].is_empty()) {
            search.add(parents, sire);
            column[sire] = 1.0;
            for &i in search.listed.iter().rev() {
                let half = 0.5 * column[i];
                parents[i].into_iter().flatten().for_each(|parent| column[parent] += half);
                column[i] *= self.mendelian_variance(i, &inbreeding);
            }
            for &(_, dam) in &offspring[sire] {
                search.add(parents, dam);
            }
            for &i in &search.listed {
                column[i] += 0.5 * parents[i].into_iter().flatten().map(|p| column[p]).sum::<f64>();
            }
            offspring[sire].iter().for_each(|&(child, dam)| inbreeding[child] = 0.5 * column[dam]);
            for i in search.listed.drain(..) {
                (column[i], search.entered[i], search.finished[i]) = (0.0, false, false);
            }
        }
        Ok(inbreeding)
    }
}
