//! A family's data and parameters, laid out for passes over the units.

use super::kernel::{Class, Kernel, Row};
use super::sum::Sum;
use super::{Dispersion, Observations};
use crate::Result;
use crate::error::require;
use crate::model::{Domain, Param, Params, hyperparameters_from};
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
    kernel: PhantomData<fn() -> K>,
}

hyperparameters_from!([K] Units<K>, params);

impl<K: Kernel> Units<K> {
    /// With `zeros_apart`, a response of zero gets a row of zeros and no constant.
    pub fn new(data: Observations<'_>, priors: &[Dispersion], zeros_apart: bool) -> Result<Self> {
        let n = data.y.len();
        require!(u32::try_from(n).is_ok(), "{n} responses are more than the limit of 2^32 - 1");
        for (name, column) in
            [("n_trials", data.n_trials), ("event", data.event), ("weights", data.weights)]
        {
            let length = column.map_or(n, <[f64]>::len);
            require!(length == n, "{name} has {length} entries for {n} responses");
        }
        let param = |(name, d): (&&str, &Dispersion)| {
            Param::new(name, Domain::Positive, d.prior.clone(), d.init)
        };
        let mut units = Self {
            params: Params(K::PARAMETERS.iter().zip(priors).map(param).collect::<Result<_>>()?),
            columns: std::array::from_fn(|_| Vec::with_capacity(n)),
            weights: data.weights.map(<[f64]>::to_vec),
            class_of: Vec::with_capacity(n),
            classes: vec![(None, 0.0)],
            fixed_constant: OnceLock::new(),
            kernel: PhantomData,
        };
        let mut places = BTreeMap::new();
        for (i, &y) in data.y.iter().enumerate() {
            let weight = units.weight(i);
            require!((0.0..f64::INFINITY).contains(&weight), "row {i} has a weight of {weight}");
            let (mut row, mut place) = ([0.0; 3], 0);
            if !(zeros_apart && y == 0.0) {
                let extra = data.n_trials.or(data.event).map_or(1.0, |column| column[i]);
                let admitted = K::row(y, extra).filter(|_| y.is_finite());
                require!(admitted.is_some(), "row {i}: the response {y} is not {}", K::SUPPORT);
                row = admitted.unwrap_or(row);
                let class = K::class(row);
                place = *places.entry(class.map(f64::to_bits)).or_insert_with(|| {
                    units.classes.push((Some(class), 0.0));
                    units.classes.len() - 1
                });
            }
            units.classes[place].1 += weight;
            units.class_of.push(place as u32);
            units.columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        Ok(units)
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

    /// Refuses buffers that do not hold `width` values per unit.
    pub fn check(&self, width: usize, lengths: &[usize]) -> Result<()> {
        let n = self.len() * width;
        for &length in lengths {
            require!(length == n, "the likelihood needs {n} values, and was given {length}");
        }
        Ok(())
    }

    fn class_constants(&self, theta: &[f64]) -> impl Iterator<Item = f64> {
        let kernel = self.kernel(theta);
        self.classes.iter().map(move |(class, _)| class.map_or(0.0, |c| kernel.constant(c)))
    }

    /// The weighted total of the units' constants.
    pub fn constant(&self, theta: &[f64]) -> f64 {
        let total = || {
            let mut sum = Sum::default();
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
