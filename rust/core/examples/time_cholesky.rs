//! Times the sparse Cholesky factor beside faer's, for `benches/cholesky.py`.
//!
//! It reads a positive definite matrix from standard input, as little-endian doubles: the row,
//! column and value of each entry. It prints a name and a figure on each line. Times are seconds.

use std::error::Error;
use std::io::Read;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use cpu_time::ThreadTime;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, LltRef, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMat, Triplet};
use faer::{Conj, Mat, Par, Side};
use nestlap_core::sparse::{Factor, Layout, Pattern, Run, Symbolic};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Entry = (usize, usize, f64);

/// Past this many multiply-adds a simplicial factor is too slow to be worth timing.
const SIMPLICIAL_FLOPS: f64 = 2e8;

/// How long to time each step for, and whether on every core.
#[derive(Clone, Copy)]
pub struct Clock {
    pub budget: f64,
    pub parallel: bool,
}

impl Clock {
    /// The time of one call in the best of two batches: CPU time, or wall time on several cores.
    fn time(self, mut call: impl FnMut()) -> f64 {
        let mut batch = |calls: u32| {
            let (wall, cpu) = (Instant::now(), ThreadTime::now());
            (0..calls).for_each(|_| call());
            if self.parallel { wall.elapsed() } else { cpu.elapsed() }.as_secs_f64()
        };
        let (mut calls, mut spent) = (1, batch(1));
        while spent < self.budget / 4.0 {
            calls *= 2;
            spent = batch(calls);
        }
        spent.min(batch(calls)) / f64::from(calls)
    }
}

/// The upper triangle, with row and column `i` moved to `place[i]`.
fn permuted(entries: &[Entry], place: &[usize]) -> Result<SparseColMat<u32, f64>> {
    let moved = entries.iter().map(|&(i, j, x)| Triplet::new(place[i] as u32, place[j] as u32, x));
    let upper: Vec<_> = moved.filter(|entry| entry.row <= entry.col).collect();
    Ok(SparseColMat::try_new_from_triplets(place.len(), place.len(), &upper)?)
}

/// The place of each row in faer's own order.
fn minimum_degree(entries: &[Entry], n: usize) -> Result<Vec<usize>> {
    let matrix = permuted(entries, &(0..n).collect::<Vec<_>>())?;
    let (order, params) = (SymmetricOrdering::Amd, Default::default());
    let symbolic = factorize_symbolic_cholesky(matrix.symbolic(), Side::Upper, order, params)?;
    let places = symbolic.perm().ok_or("faer gave no order")?.arrays().1;
    Ok(places.iter().map(|&place| place as usize).collect())
}

/// faer's times to factorise and to solve, and its solution's sum. The matrix is in its final
/// order, so that faer spends nothing on permutations.
fn time_faer(
    matrix: &SparseColMat<u32, f64>,
    layout: SupernodalThreshold,
    clock: Clock,
) -> Result<[f64; 3]> {
    let par = Par::Seq;
    let params =
        CholeskySymbolicParams { supernodal_flop_ratio_threshold: layout, ..Default::default() };
    let order = SymmetricOrdering::Identity;
    let symbolic = factorize_symbolic_cholesky(matrix.symbolic(), Side::Upper, order, params)?;
    let scratch = symbolic.factorize_numeric_llt_scratch::<f64>(par, Default::default());
    let mut memory = MemBuffer::new(scratch.or(symbolic.solve_in_place_scratch::<f64>(1, par)));
    let (stack, mut values) = (MemStack::new(&mut memory), vec![0.0; symbolic.len_val()]);
    let factorise = clock.time(|| {
        let (none, params) = Default::default();
        let a = matrix.as_ref();
        _ = symbolic.factorize_numeric_llt(&mut values, a, Side::Upper, none, par, stack, params);
    });
    let (factor, mut x) = (LltRef::new(&symbolic, &values), Mat::zeros(matrix.nrows(), 1));
    let solve = clock.time(|| {
        x.col_as_slice_mut(0).fill(1.0);
        factor.solve_in_place_with_conj(Conj::No, x.as_mut(), par, stack);
    });
    Ok([factorise, solve, x.sum()])
}

/// Our time to solve for `k` columns of ones, and the solution's sum.
fn time_solve(factor: &Factor, n: usize, k: usize, clock: Clock) -> (f64, f64) {
    let (b, mut half, mut x) = (vec![1.0; n * k], vec![0.0; n * k], vec![0.0; n * k]);
    let time = clock.time(|| {
        factor.forward(&b, &mut half, k);
        factor.backward(&mut half, &mut x, k);
    });
    (time, x.iter().sum())
}

/// Our figures, and faer's best over both orders and both of its layouts.
pub fn figures(input: &[u8], clock: Clock) -> Result<Vec<(&'static str, f64)>> {
    let numbers: Vec<f64> = input.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect();
    let entries: Vec<Entry> =
        numbers.as_chunks().0.iter().map(|&[i, j, x]| (i as usize, j as usize, x)).collect();
    let n = entries.iter().map(|entry| entry.0 + 1).max().ok_or("the matrix is empty")?;
    let pattern = Pattern::from_entries(n, entries.iter().map(|&(i, j, _)| (i, j)))?;
    let symbolic = Symbolic::new(&pattern, Layout::Auto)?;
    let mut values = vec![0.0; symbolic.input_len()];
    for &(i, j, x) in &entries {
        values[symbolic.input_slot(i, j).ok_or("an entry has no slot")?] = x;
    }

    let run = Run { parallel: clock.parallel, cancel: &AtomicBool::new(false) };
    let (mut factor, mut inverse) = (Factor::new(&symbolic), vec![0.0; symbolic.inverse_len()]);
    let factorise = clock.time(|| _ = factor.factorise(&values, run));
    let (solve, sum) = time_solve(&factor, n, 1, clock);

    let ours: Vec<_> = (0..n).filter_map(|i| symbolic.input_slot(i, i)).collect();
    let mut layouts = vec![SupernodalThreshold::FORCE_SUPERNODAL];
    if symbolic.flops() < SIMPLICIAL_FLOPS {
        layouts.push(SupernodalThreshold::FORCE_SIMPLICIAL);
    }
    let (mut faer_factorise, mut faer_solve) = (f64::INFINITY, f64::INFINITY);
    for place in [ours, minimum_degree(&entries, n)?] {
        let matrix = permuted(&entries, &place)?;
        for &layout in &layouts {
            let [factorise, solve, other] = time_faer(&matrix, layout, clock)?;
            assert!((other / sum - 1.0).abs() < 1e-8, "the solutions differ: {sum} and {other}");
            (faer_factorise, faer_solve) = (faer_factorise.min(factorise), faer_solve.min(solve));
        }
    }
    Ok(vec![
        ("flops", symbolic.flops()),
        ("log_det", factor.log_det()),
        ("analyse", clock.time(|| drop(Symbolic::new(&pattern, Layout::Auto)))),
        ("factorise", factorise),
        ("solve", solve),
        ("solve4", time_solve(&factor, n, 4, clock).0),
        ("invert", clock.time(|| factor.selected_inverse(&mut inverse, run))),
        ("faer", faer_factorise),
        ("faer_solve", faer_solve),
    ])
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let budget = arguments.first().ok_or("usage: time_cholesky SECONDS [--parallel]")?.parse()?;
    let clock = Clock { budget, parallel: arguments.iter().any(|each| each == "--parallel") };
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    for (name, figure) in figures(&input, clock)? {
        println!("{name} {figure:e}");
    }
    Ok(())
}
