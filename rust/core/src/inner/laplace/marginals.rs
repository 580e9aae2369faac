//! The mean, sd and skewness of linear functions of `x` at one `theta`.

use super::covariance::Covariance;
use super::expansion::Expansion;
use super::gaussian::Gaussian;
use super::newton::Solver;
use crate::dense::{add_matrix_product, axpy, dot};
use crate::model::{Design, Model};
use crate::{Error, Monitor, Result};
use faer::Mat;
use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The time per `theta`, in nanoseconds, up to which each row's skewness gets a solve of its own.
const EXACT_SKEW: f64 = 1e5;
/// A row with more entries than this, such as a total, takes a solve and not a sum over pairs.
const WIDE: usize = 128;

/// One value of each per row.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    /// The mean.
    pub mean: Vec<f64>,
    /// The standard deviation.
    pub sd: Vec<f64>,
    /// The standardised third cumulant.
    pub skew: Vec<f64>,
}

/// The Gaussian at one `theta`, with what a selected inversion found of it.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    pub model: &'a Model,
    cancel: &'a AtomicBool,
    pub gaussian: &'a Gaussian,
    pub inverse: &'a [f64],
    /// The values of the model's design.
    pub values: &'a [f64],
    pub expansion: &'a Expansion,
    cubes: Option<&'a OnceLock<Cubes>>,
}

impl<'a> Local<'a> {
    pub fn new(solver: &'a Solver<'_>, expansion: &'a Expansion) -> Self {
        Self {
            model: solver.model(),
            cancel: solver.run().cancel,
            gaussian: &solver.gaussian,
            inverse: &solver.inverse,
            values: solver.conditional.values(),
            expansion,
            cubes: None,
        }
    }

    /// Fails if the caller has cancelled.
    pub fn check(&self) -> Result<()> {
        if self.cancel.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// The same, kept after its solver has moved on.
pub(crate) struct Kept {
    gaussian: Gaussian,
    inverse: Vec<f64>,
    /// The values of the design, if they depend on `theta`.
    values: Option<Vec<f64>>,
    expansion: Expansion,
    cubes: OnceLock<Cubes>,
}

impl Kept {
    /// Takes the solver's factor, and leaves it a new one.
    pub fn take(solver: &mut Solver<'_>, expansion: Expansion) -> Self {
        let varies = !solver.model().scaled.is_empty();
        Self {
            values: varies.then(|| solver.conditional.values().to_vec()),
            gaussian: solver.anchor(Vec::new(), None).gaussian.expect("the anchor has the factor"),
            inverse: std::mem::take(&mut solver.inverse),
            expansion,
            cubes: OnceLock::new(),
        }
    }

    /// Roughly the bytes that one takes.
    pub fn size(model: &Model) -> usize {
        let border = model.len() - model.design.n
            + model.fields.iter().map(|field| 2 * field.null.pins.len()).sum::<usize>();
        let factor = 3 * model.structure.symbolic.inverse_len() + (3 * border + 5) * model.len();
        8 * (factor + (border + 1) * model.rows() + 2 * model.cells() + model.design.values.len())
    }

    pub fn local<'a>(&'a self, model: &'a Model, monitor: &'a Monitor) -> Local<'a> {
        let Self { gaussian, inverse, expansion, .. } = self;
        let values = self.values.as_ref().unwrap_or(&model.design.values);
        Local {
            model,
            cancel: monitor.flag(),
            gaussian,
            inverse,
            values,
            expansion,
            cubes: Some(&self.cubes),
        }
    }
}

/// Where the variances of some rows are found, worked out once for every `theta`.
pub(crate) struct Plan<'a> {
    rows: &'a Design,
    /// Per pair of entries, its place in the selected inverse or, past that, in the solved pairs.
    slots: Vec<u32>,
    /// The pairs outside the factor's pattern, by the column whose solve gives them.
    outside: BTreeMap<u32, Vec<(u32, u32)>>,
    /// The rows whose skewness takes a solve.
    exact: Vec<usize>,
    /// The entries of the model's design by column, if any other row is skewed.
    readers: Option<Readers>,
}

struct Readers {
    starts: Vec<usize>,
    /// `(row, entry)`.
    entries: Vec<(u32, u32)>,
}

/// What the third cumulants of any rows are summed from.
struct Cubes {
    /// Each predictor's own third derivative.
    l3: Vec<f64>,
    /// The covariance of each entry's coordinate with the entry's predictor.
    cross: Vec<f64>,
    /// Each coordinate's third cumulant.
    alone: Vec<f64>,
}

/// Calls `visit(row, e, f)` on each pair of entries `f <= e` of each row that is not wide.
fn narrow_pairs(rows: &Design, mut visit: impl FnMut(usize, usize, usize)) {
    for i in (0..rows.rows()).filter(|&i| rows.row(i).len() <= WIDE) {
        rows.each_pair(i..i + 1, 1, |_, e, f| visit(i, e, f));
    }
}

impl<'a> Plan<'a> {
    /// With `exact_skew`, every row that reads dense coefficients alone has its exact skewness.
    pub fn new(model: &Model, rows: &'a Design, exact_skew: bool) -> Self {
        let symbolic = &model.structure.symbolic;
        let mut missing = HashMap::new();
        let mut slots = Vec::new();
        narrow_pairs(rows, |_, e, f| {
            let (i, j) = (rows.columns[e], rows.columns[f]);
            let fresh = (symbolic.inverse_len() + missing.len()) as u32;
            let slot = symbolic.inverse_slot(i as usize, j as usize).map(|slot| slot as u32);
            slots.push(slot.unwrap_or_else(|| *missing.entry((i, j)).or_insert(fresh)));
        });
        let mut degree = vec![0_u32; if missing.is_empty() { 0 } else { rows.n }];
        missing.keys().flat_map(|&(i, j)| [i, j]).for_each(|i| degree[i as usize] += 1);
        let mut outside = BTreeMap::<_, Vec<_>>::new();
        for ((i, j), slot) in missing {
            let (column, other) =
                if degree[i as usize] >= degree[j as usize] { (i, j) } else { (j, i) };
            outside.entry(column).or_default().push((other, slot - symbolic.inverse_len() as u32));
        }
        let cheap = rows.rows() as f64 * model.cost().step < EXACT_SKEW;
        let is_exact = |i: &usize| match rows.row(*i).len() {
            _ if model.is_quadratic() => false,
            0 => cheap || exact_skew,
            entries => cheap || entries > WIDE,
        };
        let exact: Vec<usize> = (0..rows.rows()).filter(is_exact).collect();
        let others = !model.is_quadratic() && exact.len() < rows.rows();
        Self { rows, slots, outside, exact, readers: others.then(|| Readers::new(&model.design)) }
    }

    /// The rows' moments without their offsets. `centre` is the mean of `x`.
    pub fn moments(
        &self,
        local: Local<'_>,
        values: &[f64],
        centre: &[f64],
        skewed: bool,
    ) -> Moments {
        let rows = self.rows;
        let mut mean = vec![0.0; rows.rows()];
        rows.add(values, centre, &mut mean);
        let sd: Vec<f64> =
            self.variances(local, values).iter().map(|v| v.max(0.0).sqrt()).collect();
        let mut skew = match &self.readers {
            Some(readers) if skewed => readers.cumulants(local, rows, values),
            _ => vec![0.0; rows.rows()],
        };
        let mut e = vec![0.0; if self.exact.is_empty() { 0 } else { local.model.rows() }];
        for &i in self.exact.iter().take_while(|_| skewed && local.check().is_ok()) {
            let column = local.gaussian.solve(&as_vector(local.model, rows, values, i));
            local.model.design.apply(local.values, &column, &mut e);
            skew[i] = local.expansion.along(local.model, &e);
        }
        skew.iter_mut()
            .zip(&sd)
            .for_each(|(skew, sd)| *skew = if sd.powi(3) > 0.0 { *skew / sd.powi(3) } else { 0.0 });
        Moments { mean, sd, skew }
    }

    fn variances(&self, local: Local<'_>, values: &[f64]) -> Vec<f64> {
        let (rows, factor) = (self.rows, &local.gaussian.factor);
        let mut solved = vec![0.0; self.outside.values().map(Vec::len).sum()];
        let columns: Vec<_> = self.outside.iter().collect();
        for batch in columns.chunks(16).take_while(|_| local.check().is_ok()) {
            let k = batch.len();
            let (mut unit, mut white) = (vec![0.0; rows.n * k], vec![0.0; rows.n * k]);
            batch
                .iter()
                .enumerate()
                .for_each(|(c, (column, _))| unit[**column as usize * k + c] = 1.0);
            factor.forward(&unit, &mut white, k);
            factor.backward(&mut white, &mut unit, k);
            for (c, (_, pairs)) in batch.iter().enumerate() {
                pairs.iter().for_each(|&(other, place)| {
                    solved[place as usize] = unit[other as usize * k + c]
                });
            }
        }
        let (mut variances, mut k) = (vec![0.0; rows.rows()], 0);
        narrow_pairs(rows, |row, e, f| {
            let slot = self.slots[k] as usize;
            let covariance =
                local.inverse.get(slot).unwrap_or_else(|| &solved[slot - local.inverse.len()]);
            variances[row] += if e == f { 1.0 } else { 2.0 } * values[e] * values[f] * covariance;
            k += 1;
        });
        let projected = local.expansion.covariance.project(rows, values);
        for (j, sign) in local.expansion.covariance.signs.iter().enumerate() {
            variances
                .iter_mut()
                .zip(projected.col_as_slice(j))
                .for_each(|(v, u)| *v += sign * u * u);
        }
        let wide = (0..rows.rows()).filter(|&i| rows.row(i).len() > WIDE);
        for i in wide.take_while(|_| local.check().is_ok()) {
            let mut white = vec![0.0; local.model.len()];
            local.gaussian.whiten(&as_vector(local.model, rows, values, i), &mut white);
            variances[i] = dot(&white, &white);
        }
        variances
    }
}

/// Row `i` as a vector over `x`.
fn as_vector(model: &Model, rows: &Design, values: &[f64], i: usize) -> Vec<f64> {
    let mut a = vec![0.0; model.len()];
    rows.row(i).for_each(|entry| a[rows.columns[entry] as usize] = values[entry]);
    (0..rows.dense.ncols()).for_each(|j| a[rows.n + j] = rows.dense[(i, j)]);
    a
}

/// The covariance of row `i` with each predictor, and its own variance.
pub(crate) fn response(
    solver: &Solver<'_>,
    rows: &Design,
    values: &[f64],
    i: usize,
) -> (Vec<f64>, f64) {
    let model = solver.model();
    let (a, mut e) = (as_vector(model, rows, values, i), vec![0.0; model.rows()]);
    let column = solver.gaussian.solve(&a);
    model.design.add(solver.conditional.values(), &column, &mut e);
    (e, dot(&a, &column))
}

impl Readers {
    fn new(design: &Design) -> Self {
        let mut starts = vec![0; design.n + 2];
        design.columns.iter().for_each(|&c| starts[c as usize + 2] += 1);
        (2..starts.len()).for_each(|c| starts[c] += starts[c - 1]);
        let mut entries = vec![(0, 0); design.columns.len()];
        for row in 0..design.rows() {
            for entry in design.row(row) {
                let next = &mut starts[design.columns[entry] as usize + 1];
                entries[*next] = (row as u32, entry as u32);
                *next += 1;
            }
        }
        Self { starts, entries }
    }

    fn of(&self, column: usize) -> &[(u32, u32)] {
        &self.entries[self.starts[column]..self.starts[column + 1]]
    }

    fn cubes(&self, Local { model, values: own, expansion, .. }: Local<'_>) -> Cubes {
        let (design, covariance) = (&model.design, &expansion.covariance);
        let cross = if model.structure.by_square {
            cross_by_square(model, own, covariance)
        } else {
            cross_by_pairs(model, own, covariance)
        };
        let l3 = expansion.diagonal(model);
        let alone = |c| {
            self.of(c).iter().map(|&(row, e)| l3[row as usize] * cross[e as usize].powi(3)).sum()
        };
        Cubes { alone: (0..design.n).map(alone).collect(), l3, cross }
    }

    /// Third cumulants `sum_j l3_j cov(row, eta_j)³` over the observations that read the row's own
    /// coordinates. They dominate wherever the skewness is large enough to matter.
    fn cumulants(&self, local: Local<'_>, rows: &Design, values: &[f64]) -> Vec<f64> {
        let (model, own, fresh) = (local.model, local.values, OnceLock::new());
        let Cubes { l3, cross, alone } =
            local.cubes.unwrap_or(&fresh).get_or_init(|| self.cubes(local));
        // Coordinates with many readers are taken one at a time, which keeps the work linear.
        let many = (4 * own.len() / rows.values.len().max(1)).max(32);
        let mut merged = vec![0.0; model.rows()];
        let cumulant = |i| {
            let entries = rows.row(i).map(|e| (rows.columns[e] as usize, values[e]));
            let apart = |c: usize| rows.row(i).len() == 1 || self.of(c).len() > many;
            let mut total = 0.0;
            for (c, v) in entries.clone() {
                if apart(c) {
                    total += v.powi(3) * alone[c];
                } else {
                    self.of(c)
                        .iter()
                        .for_each(|&(row, e)| merged[row as usize] += v * cross[e as usize]);
                }
            }
            for &(row, _) in entries.filter(|&(c, _)| !apart(c)).flat_map(|(c, _)| self.of(c)) {
                total += l3[row as usize] * std::mem::take(&mut merged[row as usize]).powi(3);
            }
            total
        };
        (0..rows.rows()).map(cumulant).collect()
    }
}

/// The covariance of each entry's coordinate with the entry's predictor.
fn cross_by_pairs(model: &Model, own: &[f64], covariance: &Covariance) -> Vec<f64> {
    let design = &model.design;
    let mut cross = vec![0.0; own.len()];
    for (arm, links) in model.arms.iter().zip(model.links()) {
        let (m, mut k) = (arm.width, 0);
        design.each_pair(arm.rows.clone(), m, |cell, e, f| {
            if m == 1 || cell % m == cell / m % m {
                let sigma = covariance.sparse[links[k] as usize];
                cross[e] += sigma * own[f];
                cross[f] += if e == f { 0.0 } else { sigma * own[e] };
            }
            k += 1;
        });
    }
    for (j, sign) in covariance.signs.iter().enumerate() {
        let (low, projected) =
            (covariance.low.col_as_slice(j), covariance.projected.col_as_slice(j));
        for (row, projected) in projected.iter().enumerate() {
            design
                .row(row)
                .for_each(|e| cross[e] += sign * projected * low[design.columns[e] as usize]);
        }
    }
    cross
}

/// The same from the covariance laid out whole, for a design that is summed in a dense square.
fn cross_by_square(model: &Model, own: &[f64], covariance: &Covariance) -> Vec<f64> {
    let (design, Covariance { low, signs, sparse, .. }) = (&model.design, covariance);
    let signed = Mat::from_fn(signs.len(), design.n, |k, j| signs[k] * low[(j, k)]);
    let mut whole = Mat::zeros(model.len(), design.n);
    add_matrix_product(1.0, low.as_ref(), signed.as_ref(), whole.as_mut());
    for entry in &model.structure.entries {
        let (i, j) = (entry.row as usize, entry.column as usize);
        whole[(i, j)] += sparse[entry.slot as usize];
        whole[(j, i)] = whole[(i, j)];
    }
    let mut cross = vec![0.0; own.len()];
    design.runs().products(design, own, &whole, &mut cross);
    for k in 0..design.dense.ncols() {
        for (i, x) in design.dense.col_as_slice(k).iter().enumerate() {
            design
                .row(i)
                .for_each(|e| cross[e] += x * whole[(design.n + k, design.columns[e] as usize)]);
        }
    }
    cross
}

impl Expansion {
    /// The mean of `x`: the mode, plus the shift if `corrected`, plus `extra` unless that is empty.
    pub fn centre(&self, solver: &Solver<'_>, extra: &[f64], corrected: bool) -> Vec<f64> {
        let mut centre = solver.point.x.clone();
        axpy(1.0, extra, &mut centre);
        if corrected {
            axpy(1.0, &self.shift, &mut centre);
        }
        centre
    }
}
