//! A user's `Q`, laid out on the block's pattern and checked at every theta.

use super::function::{Fault, Function, call, copy};
use nestlap_core::model::NullSpace;
use nestlap_core::sparse::Pattern;
use numpy::{Element, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The relative error put down to rounding, wide enough for single precision.
const TOLERANCE: f64 = 1e-6;

pub struct Precision {
    function: Function,
    pub pattern: Pattern,
    /// The places of `(i, j)` and `(j, i)`, for every pair off the diagonal.
    mirrors: Vec<(usize, usize)>,
    /// An irregular sum of the null vectors, at most 1 in size; empty for a proper field.
    null_probe: Vec<f64>,
    /// Enlarges the Python block's pattern and raises `PatternGrew`. A given graph has none.
    grow: Option<Py<PyAny>>,
}

impl Precision {
    pub fn new(
        function: Function,
        pattern: Pattern,
        null_space: &NullSpace,
        grow: Option<Py<PyAny>>,
    ) -> Self {
        let (mut next, mut mirrors) = (pattern.starts().to_vec(), Vec::new());
        for (place, (i, _)) in pattern.entries().enumerate().filter(|(_, (i, j))| i > j) {
            mirrors.push((place, next[i]));
            next[i] += 1;
        }
        let mut null_probe = vec![0.0; if null_space.pins.is_empty() { 0 } else { pattern.n() }];
        for (k, vector) in null_space.constraints.iter().enumerate() {
            let weight = (2.0 + (k as f64).sin()) / largest(vector.data());
            vector.iter().for_each(|(i, x)| null_probe[i] += weight * x);
        }
        let size = largest(&null_probe);
        null_probe.iter_mut().for_each(|x| *x /= size);
        Self { function, pattern, mirrors, null_probe, grow }
    }

    /// Writes `Q(theta)`. Values that are not finite pass, and make `theta` infeasible.
    pub fn write(&self, theta: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        match &self.function {
            Function::Python(callable) => call(callable, theta, |out| self.read(out, values))?,
            native => native.vector(theta, values)?,
        }
        let checked = self.symmetrise(values).and_then(|()| self.check_null_space(values));
        checked.or_else(|fault| match values.iter().all(|x| x.is_finite()) {
            true => Err(fault),
            false => Ok(()),
        })
    }

    /// Reads the pattern's values, or `(indptr, indices, data)` of a CSC or CSR matrix.
    fn read(&self, output: &Bound<'_, PyAny>, values: &mut [f64]) -> Result<(), Fault> {
        let Ok(parts) = output.cast::<PyTuple>() else { return copy(output, values) };
        let outside = match parts.get_item(0)?.is_instance_of::<PyArray1<i32>>() {
            true => self.scatter::<i32>(parts, values)?,
            false => self.scatter::<i64>(parts, values)?,
        };
        let Some(&(i, j)) = outside.first() else { return Ok(()) };
        if let Some(grow) = &self.grow {
            grow.call1(output.py(), (outside,))?;
        }
        Err(Fault::Output(format!(
            "joins slots {i} and {j}, which graph does not. Add every pair that can be non-zero \
             to graph, or leave graph out."
        )))
    }

    /// Sums a compressed matrix into `values`, and returns its non-zeros outside the pattern.
    fn scatter<I: Element + Copy + Into<i64>>(
        &self,
        parts: &Bound<'_, PyTuple>,
        values: &mut [f64],
    ) -> Result<Vec<(usize, usize)>, Fault> {
        type Array<'py, T> = PyReadonlyArray1<'py, T>;
        let malformed = || Fault::Output("returned a matrix with corrupt indices.".into());
        let arrays: (Array<I>, Array<I>, Array<f64>) = parts.extract()?;
        let (Ok(starts), Ok(rows), Ok(data)) =
            (arrays.0.as_slice(), arrays.1.as_slice(), arrays.2.as_slice())
        else {
            return Err(malformed());
        };
        let (pattern, index) = (&self.pattern, |i: &I| (*i).into() as usize);
        if data.len() == values.len()
            && same(starts, pattern.starts(), |a, &b| index(a) == b)
            && same(rows, pattern.rows(), |a, &b| index(a) == b as usize)
        {
            values.copy_from_slice(data);
            return Ok(Vec::new());
        }

        values.fill(0.0);
        let mut outside = Vec::new();
        for j in 0..pattern.n() {
            let ends = starts.get(j..j + 2).ok_or_else(malformed)?;
            let span = index(&ends[0])..index(&ends[1]);
            let (rows, data) = rows.get(span.clone()).zip(data.get(span)).ok_or_else(malformed)?;
            for (i, &x) in rows.iter().map(index).zip(data) {
                match pattern.position(i, j) {
                    _ if i >= pattern.n() => return Err(malformed()),
                    Some(place) => values[place] += x,
                    None if !x.is_finite() => values[0] = f64::NAN,
                    None if x != 0.0 => outside.push((i, j)),
                    None => {}
                }
            }
        }
        Ok(outside)
    }

    /// Averages away differences between the triangles that are no more than rounding.
    fn symmetrise(&self, values: &mut [f64]) -> Result<(), Fault> {
        for &(below, above) in &self.mirrors {
            let (a, b) = (values[below], values[above]);
            if a == b {
                continue;
            }
            let gap = (a - b).abs() - f64::MIN_POSITIVE;
            if gap > TOLERANCE * a.abs() {
                let [i, j] = [below, above].map(|place| self.pattern.rows()[place] as usize);
                let root = |k| self.pattern.position(k, k).map_or(0.0, |p| values[p].abs().sqrt());
                if gap > TOLERANCE * root(i) * root(j) {
                    return Err(Fault::Output(format!(
                        "is not symmetric: slots {i} and {j} are joined by {a:?} one way and \
                         {b:?} the other. Return both triangles, equal."
                    )));
                }
            }
            values[below] = 0.5 * a + 0.5 * b;
            values[above] = values[below];
        }
        Ok(())
    }

    fn check_null_space(&self, values: &[f64]) -> Result<(), Fault> {
        for j in 0..self.null_probe.len() {
            let column = self.pattern.column(j).iter().zip(&values[self.pattern.starts()[j]..]);
            let (product, size) = column.fold((0.0, 0.0), |(product, size), (&i, q)| {
                (product + q * self.null_probe[i as usize], size + q.abs())
            });
            if f64::abs(product) > TOLERANCE * size + f64::MIN_POSITIVE {
                return Err(Fault::Output(format!(
                    "does not vanish on null_space: Q @ null_space is not zero in row {j}. Give \
                     only vectors that are null at every theta."
                )));
            }
        }
        Ok(())
    }
}

/// Compares with no early exit, so that the loop vectorises.
fn same<A, B>(a: &[A], b: &[B], equal: impl Fn(&A, &B) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(true, |all, (a, b)| all & equal(a, b))
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, x| x.abs().max(most))
}
