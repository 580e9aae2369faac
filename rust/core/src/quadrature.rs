//! Gauss-Hermite quadrature.

use faer::{Mat, Side};

/// The nodes, in order, and the weights of the rule of `count` points for a standard normal.
///
/// The nodes are the eigenvalues of the Jacobi matrix (Golub and Welsch 1969). Each weight is one
/// over the sum of the squared orthonormal polynomials there, which keeps its digits in the tails.
pub fn hermite(count: usize) -> Vec<(f64, f64)> {
    let jacobi =
        Mat::from_fn(count, count, |i, j| if i == j + 1 { (i as f64).sqrt() } else { 0.0 });
    let nodes = jacobi.self_adjoint_eigenvalues(Side::Lower).expect("the matrix is finite");
    let weighted = |z: f64| {
        let (mut before, mut last, mut squares) = (0.0, 1.0, 1.0);
        for k in (1..count).map(|k| k as f64) {
            (before, last) = (last, (z * last - (k - 1.0).sqrt() * before) / k.sqrt());
            squares += last * last;
        }
        (z, 1.0 / squares)
    };
    (0..count).map(|k| weighted(0.5 * (nodes[k] - nodes[count - 1 - k]))).collect()
}
