//! The surrogate `s(u) = c + sum_j f_j(u_j) + sum_{k<j} g_j(u_j)ᵀ B_jk g_k(u_k)` of the log
//! density, by ridge regression on solved values and gradients.

use super::margin::{Basis, Margin, NODES, REACH, SPACING, Term, interval};
use crate::simd::vectorised;
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::solvers::Solve;
use faer::{Accum, Mat, Par, Side};

/// The penalty on a squared coefficient, against a squared residual in log density.
const RIDGE: f64 = 0.04;
/// A derivative counts as the change that it makes over this much of a normal score.
const LEVER: f64 = 0.5;

/// A solved point. Its value is the log density less that at the main mode.
pub(super) struct Solved {
    pub u: Vec<f64>,
    pub value: f64,
    /// The part of the value that the gradient leaves out.
    pub correction: f64,
    pub gradient: Option<Vec<f64>>,
}

impl Solved {
    /// One over the residual that may be left here. It grows with the depth below a typical draw.
    fn weight(&self) -> f64 {
        let d = self.u.len() as f64;
        (1.0 + (-self.value - 0.5 * d).max(0.0) / (2.0 + d.sqrt())).powf(-1.5)
    }
}

/// The places of the coefficients: the constant, each axis's own, and then each pair's.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    dim: usize,
    /// The sigmoids of an axis.
    shared: usize,
    /// Its own terms.
    own: usize,
}

impl Layout {
    /// Has as many sigmoids as keep the coefficients to about two thousand.
    pub fn new(dim: usize) -> Self {
        let shared = match dim {
            0..=5 => 4,
            6..=10 => 3,
            11..=30 => 2,
            _ => 1,
        };
        Self { dim, shared, own: Basis::own_count(shared) }
    }

    pub fn len(self) -> usize {
        self.pair((self.dim, 0), (0, 0))
    }

    fn own(self, j: usize) -> std::ops::Range<usize> {
        1 + j * self.own..1 + (j + 1) * self.own
    }

    /// The place of the product of two sigmoids, each given by its axis and its number.
    fn pair(self, first: (usize, usize), second: (usize, usize)) -> usize {
        let ((j, a), (k, b)) = (first.max(second), first.min(second));
        1 + self.dim * self.own + ((j * (j - 1) / 2 + k) * self.shared + a) * self.shared + b
    }

    /// Each sigmoid of axis `j` with each of the axes in `others`.
    fn pairs(
        self,
        j: usize,
        others: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, usize, usize, usize)> {
        let products = move |k| {
            (0..self.shared * self.shared).map(move |c| (k, c / self.shared, c % self.shared))
        };
        others.flat_map(products).map(move |(k, a, b)| (self.pair((j, a), (k, b)), a, k, b))
    }
}

/// The own and the shared terms of each axis at one point.
type Terms = Vec<(Vec<Term>, Vec<Term>)>;

fn terms(basis: &Basis, u: f64) -> (Vec<Term>, Vec<Term>) {
    let shared = basis.shared(u);
    (basis.own(u, &shared), shared)
}

/// The lower triangle of `XᵀX`, and `Xᵀy`.
struct NormalEquations(Mat<f64>, Mat<f64>);

impl NormalEquations {
    /// Adds rows, given as the columns of `rows`, whose entries belong to the coefficients at `places`.
    fn add(&mut self, places: &[usize], rows: &Mat<f64>, y: &[f64]) {
        let (mut cross, full) =
            (Mat::zeros(places.len(), places.len()), BlockStructure::Rectangular);
        matmul(
            &mut cross,
            BlockStructure::TriangularLower,
            Accum::Replace,
            rows,
            full,
            rows.transpose(),
            full,
            1.0,
            Par::Seq,
        );
        for (b, &second) in places.iter().enumerate() {
            for (a, &first) in places.iter().enumerate().skip(b) {
                self.0[(first.max(second), first.min(second))] += cross[(a, b)];
            }
            self.1[(second, 0)] += y.iter().enumerate().map(|(i, y)| rows[(b, i)] * y).sum::<f64>();
        }
    }

    /// Adds the values less their corrections, and returns `Xᵀy` for the corrections.
    fn add_values(&mut self, layout: Layout, points: &[(&Solved, Terms)]) -> Mat<f64> {
        let mut rows = Mat::zeros(layout.len(), points.len());
        for (i, (point, terms)) in points.iter().enumerate() {
            let (row, weight) = (rows.col_as_slice_mut(i), point.weight());
            row[0] = weight;
            for (j, (own, shared)) in terms.iter().enumerate() {
                layout.own(j).zip(own).for_each(|(place, term)| row[place] = weight * term[0]);
                for (place, a, k, b) in layout.pairs(j, 0..j) {
                    row[place] = weight * shared[a][0] * terms[k].1[b][0];
                }
            }
        }
        let y: Vec<f64> = points
            .iter()
            .map(|(point, _)| point.weight() * (point.value - point.correction))
            .collect();
        self.add(&Vec::from_iter(0..layout.len()), &rows, &y);
        rows * Mat::from_fn(points.len(), 1, |i, _| points[i].0.weight() * points[i].0.correction)
    }

    /// The derivatives along one axis, which involve only the terms that hold it.
    fn add_derivatives(
        &mut self,
        layout: Layout,
        j: usize,
        margin: &Margin,
        points: &[(&Solved, Terms)],
    ) {
        let pairs: Vec<_> = layout.pairs(j, (0..layout.dim).filter(|&k| k != j)).collect();
        let places: Vec<usize> = layout.own(j).chain(pairs.iter().map(|pair| pair.0)).collect();
        let (mut rows, mut y) = (Mat::zeros(places.len(), points.len()), vec![0.0; points.len()]);
        for (i, (point, terms)) in points.iter().enumerate() {
            let Some(gradient) = &point.gradient else { continue };
            let weight =
                LEVER * point.weight() * margin.slopes[interval(margin.score(point.u[j])).0];
            let (own, shared) = &terms[j];
            let products = pairs.iter().map(|&(_, a, k, b)| shared[a][1] * terms[k].1[b][0]);
            let row = own.iter().map(|term| term[1]).chain(products);
            rows.col_as_slice_mut(i)
                .iter_mut()
                .zip(row)
                .for_each(|(entry, term)| *entry = weight * term);
            y[i] = weight * gradient[j];
        }
        self.add(&places, &rows, &y);
    }
}

/// A fitted surrogate, tabulated along the normal scores.
pub(super) struct Surrogate {
    pub margins: Vec<Margin>,
    shared: usize,
    constant: f64,
    /// For each axis and node: `f_j`, the log of the margin's slope, and the sigmoids.
    table: Vec<f64>,
    /// The symmetric matrix of all `B_jk`.
    coupling: Vec<f64>,
}

/// The buffers of one evaluation.
#[derive(Default)]
pub(super) struct Scratch {
    sigmoids: Vec<f64>,
    coupled: Vec<f64>,
}

/// `out = A x` for a small matrix, column after column.
pub(super) fn multiply(matrix: &[f64], x: &[f64], out: &mut [f64]) {
    out.fill(0.0);
    vectorised!(_ => for (column, x) in matrix.chunks_exact(out.len()).zip(x) {
        for (out, entry) in out.iter_mut().zip(column) {
            *out += entry * x;
        }
    });
}

impl Surrogate {
    /// The corrections have no gradients, and so a regression of their own. `None` if one is singular.
    pub fn fit(margins: Vec<Margin>, solved: &[Solved]) -> Option<Self> {
        let layout = Layout::new(margins.len());
        let bases: Vec<Basis> =
            margins.iter().map(|margin| Basis::new(margin, layout.shared)).collect();
        let at = |u: &[f64]| bases.iter().zip(u).map(|(basis, u)| terms(basis, *u)).collect();
        let points: Vec<(&Solved, Terms)> =
            solved.iter().map(|point| (point, at(&point.u))).collect();
        let size = layout.len();
        let penalty = Mat::from_fn(size, size, |i, j| if i == j && i > 0 { RIDGE } else { 0.0 });
        let mut equations = NormalEquations(penalty, Mat::zeros(size, 1));
        let mut correction = equations.add_values(layout, &points);
        if correction.norm_max() > 0.0 {
            correction = equations.0.llt(Side::Lower).ok()?.solve(&correction);
        }
        for (j, margin) in margins.iter().enumerate() {
            equations.add_derivatives(layout, j, margin, &points);
        }
        let solution = equations.0.llt(Side::Lower).ok()?.solve(&equations.1) + correction;
        solution
            .is_all_finite()
            .then(|| Self::tabulated(layout, margins, &bases, solution.col_as_slice(0)))
    }

    fn tabulated(
        layout: Layout,
        margins: Vec<Margin>,
        bases: &[Basis],
        coefficients: &[f64],
    ) -> Self {
        let (shared, width) = (layout.shared, layout.dim * layout.shared);
        let (mut table, mut coupling) = (Vec::new(), vec![0.0; width * width]);
        for (j, (margin, basis)) in margins.iter().zip(bases).enumerate() {
            for (u, slope) in margin.values.iter().zip(&margin.slopes) {
                let (own, sigmoids) = terms(basis, *u);
                table.push(
                    own.iter().zip(&coefficients[layout.own(j)]).map(|(term, c)| term[0] * c).sum(),
                );
                table.push(slope.ln());
                table.extend(sigmoids.iter().map(|term| term[0]));
            }
            for (place, a, k, b) in layout.pairs(j, (0..layout.dim).filter(|&k| k != j)) {
                coupling[(j * shared + a) * width + k * shared + b] = coefficients[place];
            }
        }
        Self { margins, shared, constant: coefficients[0], table, coupling }
    }

    /// `f_j`, the log of the margin's slope, and the sigmoids of an axis, at a node.
    pub fn row(&self, j: usize, node: usize) -> &[f64] {
        &self.table[(j * NODES + node) * (2 + self.shared)..][..2 + self.shared]
    }

    /// What the other axes multiply each sigmoid by, `sum_k B_jk g_k`.
    pub fn pulls(&self, scores: &[f64]) -> Vec<f64> {
        let mut scratch = Scratch::default();
        self.evaluate(scores, 1.0, &mut [], &mut scratch);
        scratch.coupled
    }

    pub fn scores(&self, u: &[f64]) -> Vec<f64> {
        self.margins.iter().zip(u).map(|(margin, u)| margin.score(*u)).collect()
    }

    pub fn point(&self, scores: &[f64]) -> Vec<f64> {
        self.margins.iter().zip(scores).map(|(margin, score)| margin.value(*score)).collect()
    }

    /// `s(u)`, which is minus infinity beyond the reach of the margins.
    pub fn value(&self, u: &[f64]) -> f64 {
        self.evaluate(&self.scores(u), 1.0, &mut [], &mut Scratch::default()).0
    }

    /// `s` at these scores, and the log density of the scores under `exp(heat s)`, whose gradient
    /// is written.
    pub fn evaluate(
        &self,
        scores: &[f64],
        heat: f64,
        gradient: &mut [f64],
        scratch: &mut Scratch,
    ) -> (f64, f64) {
        let (stride, Scratch { sigmoids, coupled }) = (2 + self.shared, scratch);
        let rows = |j: usize, node: usize| {
            self.table[(j * NODES + node) * stride..][..2 * stride].split_at(stride)
        };
        let (mut value, mut jacobian) = (self.constant, 0.0);
        sigmoids.resize(scores.len() * self.shared, 0.0);
        coupled.resize(sigmoids.len(), 0.0);
        for (j, (score, out)) in
            scores.iter().zip(sigmoids.chunks_exact_mut(self.shared)).enumerate()
        {
            let (node, within) = interval(*score);
            let (low, high) = rows(j, node);
            let at = |c: usize| low[c] + within * (high[c] - low[c]);
            (value, jacobian) = (value + at(0), jacobian + at(1));
            out.iter_mut().enumerate().for_each(|(a, out)| *out = at(2 + a));
        }
        multiply(&self.coupling, sigmoids, coupled);
        value += 0.5 * sigmoids.iter().zip(&*coupled).map(|(g, b)| g * b).sum::<f64>();
        for (j, (out, pulls)) in
            gradient.iter_mut().zip(coupled.chunks_exact(self.shared)).enumerate()
        {
            let (low, high) = rows(j, interval(scores[j]).0);
            let through: f64 =
                pulls.iter().enumerate().map(|(a, pull)| pull * (high[2 + a] - low[2 + a])).sum();
            *out = (heat * (high[0] - low[0] + through) + high[1] - low[1]) / SPACING;
        }
        let value =
            if scores.iter().all(|score| score.abs() < REACH) { value } else { f64::NEG_INFINITY };
        (value, heat * value + jacobian)
    }
}
