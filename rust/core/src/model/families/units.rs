//! A family's data and parameters, laid out for passes over the units.

use super::Observations;
use super::kernel::{Class, Kernel, Row};
use super::nodes::condensed;
use super::sum::Sum;
use crate::Result;
use crate::error::require;
use crate::model::{Params, hyperparameters_from};
use std::collections::BTreeMap;
use std::iter::zip;
use std::marker::PhantomData;
use std::sync::OnceLock;

pub struct Units<K> {
    params: Params,
    /// The rows, column by column.
    columns: [Vec<f64>; 3],
    weights: Option<Vec<f64>>,
    /// Each unit's place in `classes`.
    class_of: Vec<u32>,
    /// Each distinct class with its total weight. The zeros that are set apart have no class.
    classes: Vec<(Option<Class>, f64)>,
    /// The constant, when no parameter is free.
    fixed_constant: OnceLock<f64>,
    /// What stands for the classes where the constant is smooth.
    nodes: OnceLock<Vec<(f64, f64)>>,
    kernel: PhantomData<fn() -> K>,
}

hyperparameters_from!([K] Units<K>, params);

impl<K: Kernel> Units<K> {
    /// With `zeros_apart`, a response of zero gets a row of zeros and no constant.
    pub fn new(data: Observations<'_>, params: Params, zeros_apart: bool) -> Self {
        let n = data.y.len();
        let mut units = Self {
            params,
            columns: std::array::from_fn(|_| Vec::with_capacity(n)),
            weights: data.weights.map(<[f64]>::to_vec),
            class_of: Vec::with_capacity(n),
            classes: vec![(None, 0.0)],
            fixed_constant: OnceLock::new(),
            nodes: OnceLock::new(),
            kernel: PhantomData,
        };
        let mut places = BTreeMap::new();
        for (i, &y) in data.y.iter().enumerate() {
            let (mut row, mut place) = ([0.0; 3], 0);
            if !(zeros_apart && y == 0.0) {
                row = K::row(y, data.known(K::COLUMN, i));
                let class = K::class(row);
                place = *places.entry(class.map(f64::to_bits)).or_insert_with(|| {
                    units.classes.push((Some(class), 0.0));
                    units.classes.len() - 1
                });
            }
            units.classes[place].1 += data.weight(i);
            units.class_of.push(place as u32);
            units.columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        units
    }

    /// The units at these places, with only the classes that they have.
    pub fn subset(&self, units: &[usize]) -> Option<Self> {
        let (mut class_of, mut classes) = (gather(&self.class_of, units)?, vec![(None, 0.0)]);
        let mut places = BTreeMap::from([(0, 0)]);
        for (place, &unit) in zip(&mut class_of, units) {
            let class = self.classes[*place as usize].0;
            *place = *places.entry(*place).or_insert_with(|| {
                classes.push((class, 0.0));
                classes.len() as u32 - 1
            });
            classes[*place as usize].1 += self.weight(unit);
        }
        let pick = |column: &Vec<f64>| units.iter().map(|&unit| column[unit]).collect();
        Some(Self {
            params: self.params.clone(),
            columns: self.columns.each_ref().map(pick),
            weights: self.weights.as_ref().map(pick),
            class_of,
            classes,
            fixed_constant: OnceLock::new(),
            nodes: OnceLock::new(),
            kernel: PhantomData,
        })
    }

    pub fn len(&self) -> usize {
        self.class_of.len()
    }

    pub fn kernel(&self, theta: &[f64]) -> K {
        K::at(&self.params.natural(theta))
    }

    /// The rows from unit `start` on.
    #[inline(always)]
    pub fn rows(&self, start: usize) -> impl Iterator<Item = Row> {
        let [a, b, c] = &self.columns;
        zip(zip(&a[start..], &b[start..]), &c[start..]).map(|((&a, &b), &c)| [a, b, c])
    }

    /// The weights from unit `start` on, if there are any.
    #[inline(always)]
    pub fn weights(&self, start: usize) -> Option<&[f64]> {
        self.weights.as_ref().map(|weights| &weights[start..])
    }

    /// Whether each unit from `start` on is a zero that was set apart.
    #[inline(always)]
    pub fn apart(&self, start: usize) -> impl Iterator<Item = bool> {
        self.class_of[start..].iter().map(|&place| place == 0)
    }

    fn weight(&self, i: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[i])
    }

    fn class_constants(&self, theta: &[f64]) -> impl Iterator<Item = f64> {
        let kernel = self.kernel(theta);
        self.classes.iter().map(move |(class, _)| class.map_or(0.0, |c| kernel.constant(c)))
    }

    fn nodes(&self) -> &[(f64, f64)] {
        let point = |&(class, weight): &(Option<Class>, f64)| {
            class.filter(|class| class[1] == 1.0).map(|[x, _]| (x, weight))
        };
        self.nodes.get_or_init(|| condensed(self.classes.iter().filter_map(point)))
    }

    /// The weighted total of the units' constants.
    pub fn constant(&self, theta: &[f64]) -> f64 {
        let total = || {
            let (kernel, mut sum) = (self.kernel(theta), Sum::default());
            if kernel.has_smooth_constant() {
                self.nodes()
                    .iter()
                    .for_each(|&(x, weight)| sum.add(weight * kernel.constant([x, 1.0])));
                return sum.total();
            }
            for (constant, (_, weight)) in self.class_constants(theta).zip(&self.classes) {
                sum.add(constant * weight);
            }
            sum.total()
        };
        if theta.is_empty() { *self.fixed_constant.get_or_init(total) } else { total() }
    }

    /// Adds each unit's weighted constant.
    pub fn add_constants(&self, theta: &[f64], out: &mut [f64]) {
        let constants: Vec<f64> = self.class_constants(theta).collect();
        for (i, (value, &place)) in out.iter_mut().zip(&self.class_of).enumerate() {
            *value += self.weight(i) * constants[place as usize];
        }
    }
}

/// Refuses buffers that do not hold `n` values.
pub fn check_lengths(n: usize, lengths: &[usize]) -> Result<()> {
    for &length in lengths {
        require!(length == n, "the likelihood needs {n} values, and was given {length}");
    }
    Ok(())
}

/// The values at these places, unless one is out of range.
pub fn gather<T: Copy>(values: &[T], places: &[usize]) -> Option<Vec<T>> {
    places.iter().map(|&place| values.get(place).copied()).collect()
}
