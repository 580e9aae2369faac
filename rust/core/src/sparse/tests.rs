//! The factor against dense algebra, and by residuals where that is too large.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Factor, Layout, Pattern, Run, Symbolic};

const LAYOUTS: [Layout; 3] = [Layout::Auto, Layout::Simplicial, Layout::Supernodal];
static NEVER: AtomicBool = AtomicBool::new(false);
static SERIAL: Run<'static> = Run { parallel: false, cancel: &NEVER };

type Edges = Vec<(usize, usize)>;

/// A diagonally dominant matrix with random values.
struct Matrix {
    pattern: Pattern,
    lower: Vec<(usize, usize, f64)>,
}

impl Matrix {
    fn new(n: usize, edges: &[(usize, usize)]) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(n as u64);
        let pattern = Pattern::from_entries(n, edges.iter().copied()).unwrap();
        let mut diagonal: Vec<f64> = (0..n).map(|_| rng.random_range(0.01..0.1)).collect();
        let mut lower = Vec::new();
        for (i, j) in pattern.entries().filter(|(i, j)| i > j) {
            let value: f64 = rng.random_range(-1.0..0.2);
            diagonal[i] += value.abs();
            diagonal[j] += value.abs();
            lower.push((i, j, value));
        }
        lower.extend(diagonal.into_iter().enumerate().map(|(i, value)| (i, i, value)));
        Self { pattern, lower }
    }

    fn values(&self, symbolic: &Symbolic) -> Vec<f64> {
        assert_eq!(symbolic.input_len(), self.lower.len());
        let mut values = vec![f64::NAN; symbolic.input_len()];
        self.lower.iter().for_each(|&(i, j, v)| values[symbolic.input_slot(j, i).unwrap()] = v);
        values
    }

    fn factor(&self, layout: Layout, run: Run<'_>) -> (Arc<Symbolic>, Factor) {
        let symbolic = Symbolic::new(&self.pattern, layout).unwrap();
        let mut factor = Factor::new(&symbolic);
        assert!(factor.factorise(&self.values(&symbolic), run));
        (symbolic, factor)
    }

    fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let upper = self.lower.iter().filter(|(i, j, _)| i != j).map(|&(i, j, v)| (j, i, v));
        self.lower.iter().copied().chain(upper)
    }

    /// Checks `H x = b`, and that the half-solve has the squared length `bᵀ x`.
    fn check_solves(&self, factor: &Factor, k: usize) {
        let size = self.pattern.n() * k;
        let b: Vec<f64> = (0..size).map(|i| (i as f64 * 0.7).sin()).collect();
        let (mut half, mut x) = (vec![f64::NAN; size], vec![f64::NAN; size]);
        factor.forward(&b, &mut half, k);
        let length: f64 = half.iter().map(|u| u * u).sum();
        factor.backward(&mut half, &mut x, k);
        assert_close(length, b.iter().zip(&x).map(|(b, x)| b * x).sum());
        let mut product = vec![0.0; size];
        for (i, j, value) in self.entries() {
            (0..k).for_each(|r| product[i * k + r] += value * x[j * k + r]);
        }
        product.iter().zip(&b).for_each(|(&ours, &b)| assert_close(ours, b));
    }

    fn check_against_dense(&self) {
        let n = self.pattern.n();
        let mut dense = Mat::zeros(n, n);
        self.entries().for_each(|(i, j, value)| dense[(i, j)] = value);
        let root = dense.llt(Side::Lower).unwrap();
        let inverse = root.inverse();
        for layout in LAYOUTS {
            let (symbolic, factor) = self.factor(layout, SERIAL);
            assert_close(factor.log_det(), (0..n).map(|j| 2.0 * root.L()[(j, j)].ln()).sum());
            [0, 1, 2, 3, 4, 7, 8, 9, 21].into_iter().for_each(|k| self.check_solves(&factor, k));
            let (selected, mut stored) = (selected_inverse(&symbolic, &factor, SERIAL), 0);
            for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let in_pattern = self.pattern.position(i, j).is_some();
                assert_eq!(symbolic.input_slot(i, j).is_some(), in_pattern);
                assert_eq!(symbolic.inverse_slot(i, j), symbolic.inverse_slot(j, i));
                match symbolic.inverse_slot(i, j) {
                    Some(slot) => assert_close(selected[slot], inverse[(i, j)]),
                    None => assert!(!in_pattern),
                }
                stored += usize::from(symbolic.inverse_slot(i, j).is_some());
            }
            assert!(
                stored == symbolic.nnz() || stored > symbolic.nnz() && layout != Layout::Simplicial
            );
        }
    }
}

#[track_caller]
fn assert_close(ours: f64, truth: f64) {
    assert!((ours - truth).abs() <= 1e-10 * (1.0 + truth.abs()), "{ours} is not {truth}");
}

fn selected_inverse(symbolic: &Symbolic, factor: &Factor, run: Run<'_>) -> Vec<f64> {
    let mut out = vec![f64::NAN; symbolic.inverse_len()];
    factor.selected_inverse(&mut out, run);
    out
}

fn random_edges(n: usize, count: usize) -> Edges {
    let mut rng = ChaCha8Rng::seed_from_u64(count as u64);
    (0..count).map(|_| (rng.random_range(0..n), rng.random_range(0..n))).collect()
}

fn ring(n: usize, reach: usize) -> Edges {
    (0..n).flat_map(|i| (1..=reach).map(move |step| (i, (i + step) % n))).collect()
}

fn band(n: usize, reach: usize) -> Edges {
    ring(n, reach).into_iter().filter(|(i, j)| i < j).collect()
}

fn lattice(side: usize) -> Edges {
    let line = band(side, 1);
    let both = |(a, b), k| [(a * side + k, b * side + k), (k * side + a, k * side + b)];
    line.iter().flat_map(|&edge| (0..side).flat_map(move |k| both(edge, k))).collect()
}

#[test]
fn random_patterns_match_dense_algebra() {
    Matrix::new(0, &[]).check_against_dense();
    for n in (1..40).chain([64, 65, 130, 210]) {
        for degree in [0, 1, 2, 5, 30] {
            Matrix::new(n, &random_edges(n, n * degree)).check_against_dense();
        }
    }
}

#[test]
fn structured_patterns_match_dense_algebra() {
    for reach in [1, 2, 12] {
        Matrix::new(300, &band(300, reach)).check_against_dense();
        Matrix::new(301, &ring(301, reach)).check_against_dense();
    }
    let pendants = (0..225).map(|i| (i, i + 225));
    Matrix::new(450, &lattice(15).into_iter().chain(pendants).collect::<Edges>())
        .check_against_dense();
    Matrix::new(900, &lattice(30)).check_against_dense();
    let hubs: Edges = (5..400).flat_map(|i| (0..5).map(move |hub| (i, hub))).collect();
    Matrix::new(400, &hubs).check_against_dense();
    let crossed = random_edges(300, 5000).into_iter().map(|(i, j)| (i, 300 + j % 90));
    Matrix::new(390, &crossed.collect::<Edges>()).check_against_dense();
}

#[test]
fn every_instruction_set_matches_dense_algebra() {
    let sets = [
        Some(pulp::Arch::Scalar),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(pulp::Arch::V3),
    ];
    for set in sets.into_iter().chain([None]) {
        crate::simd::FORCED.set(set);
        Matrix::new(260, &random_edges(260, 900)).check_against_dense();
        Matrix::new(30, &band(30, 2)).check_against_dense();
    }
}

#[test]
fn large_factors_have_small_residuals_and_the_same_bits_on_any_threads() {
    let islands = lattice(70).into_iter().flat_map(|(i, j)| [(i, j), (i + 5000, j + 5000)]);
    let hub = (1..10_000).map(|i| (0, i));
    let crossed = random_edges(2000, 60_000).into_iter().map(|(i, j)| (i, 2000 + j % 400));
    for (n, edges) in [
        (2400, crossed.collect()),
        (40_000, lattice(200)),
        (2500, random_edges(2500, 12_000)),
        (10_000, islands.chain(hub).collect()),
        (30_000, ring(30_000, 2)),
    ] {
        let matrix = Matrix::new(n, &edges);
        let (symbolic, factor) = matrix.factor(Layout::Auto, SERIAL);
        [1, 5].into_iter().for_each(|k| matrix.check_solves(&factor, k));
        let inverse = selected_inverse(&symbolic, &factor, SERIAL);
        let mut identity = vec![0.0; n];
        for (i, j, value) in matrix.entries() {
            identity[i] += value * inverse[symbolic.inverse_slot(i, j).unwrap()];
        }
        identity.into_iter().for_each(|one| assert_close(one, 1.0));
        for threads in [1, 2, 8] {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let run = Run { parallel: true, cancel: &NEVER };
                let (_, again) = matrix.factor(Layout::Auto, run);
                assert_eq!(again.log_det(), factor.log_det());
                let bits = selected_inverse(&symbolic, &again, run).into_iter().map(f64::to_bits);
                assert!(bits.eq(inverse.iter().map(|value| value.to_bits())));
            });
        }
    }
}

#[test]
fn dissection_beats_minimum_degree_on_a_lattice() {
    // Minimum degree takes 6.1 million multiply-adds here, and METIS 5.6 million.
    let pendants = (0..10_000).map(|i| (i, i + 10_000));
    let pattern = Pattern::from_entries(20_000, lattice(100).into_iter().chain(pendants)).unwrap();
    assert!(Symbolic::new(&pattern, Layout::Auto).unwrap().flops() < 4.5e6);
}

#[test]
fn dissection_gives_a_permutation_of_any_graph() {
    for n in [0, 1, 2, 64, 65, 200, 1500] {
        let star = (1..n).map(|i| (0, i));
        for edges in [0, 1, 2, 4, 60].map(|degree| random_edges(n, n * degree)).into_iter().chain([
            ring(n, 3),
            star.clone().collect(),
            star.chain(band(n, 1)).collect(),
        ]) {
            let pattern = Pattern::from_entries(n, edges.into_iter()).unwrap();
            let mut order = super::dissection::order(&pattern, f64::INFINITY).unwrap();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..n as u32));
        }
    }
}

#[test]
fn a_bad_matrix_fails_and_leaves_the_factor_usable() {
    let matrix = Matrix::new(60, &random_edges(50, 200));
    for layout in LAYOUTS {
        let (symbolic, mut factor) = matrix.factor(layout, SERIAL);
        let (good, log_det) = (matrix.values(&symbolic), factor.log_det());
        for slot in 0..good.len() {
            for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1e3] {
                let mut values = good.clone();
                values[slot] = bad;
                assert!(!factor.factorise(&values, SERIAL));
            }
        }
        assert!(!factor.factorise(&vec![0.0; good.len()], SERIAL));
        assert!(!factor.factorise(&good, Run { parallel: false, cancel: &AtomicBool::new(true) }));
        assert!(factor.factorise(&good, SERIAL));
        assert_eq!(factor.log_det(), log_det);
        matrix.check_solves(&factor, 3);
    }
}

#[test]
fn units_change_only_the_determinant() {
    let matrix = Matrix::new(1600, &lattice(40));
    for layout in LAYOUTS {
        let (symbolic, mut factor) = matrix.factor(layout, SERIAL);
        let (values, log_det) = (matrix.values(&symbolic), factor.log_det());
        let pivot = factor.smallest_relative_pivot(&values);
        for unit in [1e-250, 1e250] {
            let scaled: Vec<f64> = values.iter().map(|value| value * unit).collect();
            assert!(factor.factorise(&scaled, SERIAL));
            assert_close(factor.log_det(), log_det + 1600.0 * f64::ln(unit));
            assert_close(factor.smallest_relative_pivot(&scaled), pivot);
        }
    }
}

#[test]
fn a_singular_matrix_fails_or_shows_a_tiny_pivot() {
    for (n, layout) in (3..40).flat_map(|n| LAYOUTS.map(|layout| (n, layout))) {
        let mut matrix = Matrix::new(n, &ring(n, 1));
        matrix.lower.iter_mut().for_each(|(i, j, value)| *value = if i == j { 0.6 } else { -0.3 });
        let symbolic = Symbolic::new(&matrix.pattern, layout).unwrap();
        let (mut factor, values) = (Factor::new(&symbolic), matrix.values(&symbolic));
        assert!(
            !factor.factorise(&values, SERIAL) || factor.smallest_relative_pivot(&values) < 1e-13
        );
    }
}

#[test]
fn a_factor_past_the_limit_is_refused_with_its_size() {
    let pattern = Pattern::from_entries(50_000, random_edges(50_000, 500_000).into_iter()).unwrap();
    let message = Symbolic::new(&pattern, Layout::Auto).err().unwrap().to_string();
    assert!(message.contains("50000 latent effects") && message.contains("GB"), "{message}");
}
