//! The logs of the regularised incomplete gamma and beta functions and of their complements.
//!
//! The smaller tail is summed directly, so both keep their digits however far out they are.

use super::jet::Number;
use super::links::{Link, Probit};
use super::special::{ln_gamma, ln_gamma_excess, ln_rising};

/// Far more terms than arguments that a float holds exactly can need.
const MAX_TERMS: u32 = 200_000;

/// From this shape up, the cube root of a gamma variable is normal to 1e-8 (Wilson and Hilferty).
const NEARLY_NORMAL: f64 = 1e6;

/// `b0 + a(1) / (b(1) + a(2) / (b(2) + …))` by Steed's method, where `term(m)` is `(a(m), b(m))`.
fn continued_fraction<N: Number>(b0: N, term: impl Fn(f64) -> (N, N)) -> N {
    let (a, b) = term(1.0);
    let mut ratio = b.recip();
    let mut step = a * ratio;
    let mut total = b0 + step;
    for m in 2..MAX_TERMS {
        if step.size() <= f64::EPSILON * total.size() || !total.value().is_finite() {
            break;
        }
        let (a, b) = term(f64::from(m));
        let carried = a * ratio;
        ratio = (b + carried).recip();
        step = step * (carried * ratio) * -1.0;
        total = total + step;
    }
    total
}

/// `ln P(a, x)` and `ln(1 - P(a, x))`, from `ln x`.
#[inline(never)]
pub fn incomplete_gamma<N: Number>(a: f64, ln_x: N) -> [N; 2] {
    let (x, ln_ratio) = (ln_x.exp(), ln_x + -a.ln());
    if x.value() == f64::INFINITY {
        return [0.0, f64::NEG_INFINITY].map(N::constant);
    }
    if a > NEARLY_NORMAL && ln_ratio.value().abs() < 0.01 {
        let root = (ln_ratio * (1.0 / 3.0)).exp();
        return Probit::tails((root + (1.0 / (9.0 * a) - 1.0)) * (3.0 * a.sqrt()));
    }
    // The log of x^a exp(-x) / Γ(a).
    let front = ln_ratio * a - (x + -a) + -ln_gamma_excess(a);
    if x.value() >= a + 1.0 {
        let term = |m: f64| (N::constant(m * (a - m)), x + (2.0 * m + 1.0 - a));
        let above = front - continued_fraction(x + (1.0 - a), term).ln();
        return [above.complement(), above];
    }
    // P = front Σ x^m / (a (a + 1) … (a + m)).
    let (mut term, mut total) = (N::constant(1.0), N::constant(1.0));
    for m in 1..MAX_TERMS {
        term = term * x * (1.0 / (a + f64::from(m)));
        total = total + term;
        if term.size() <= f64::EPSILON * total.size() || total.value().is_nan() {
            break;
        }
    }
    let below = front + total.ln() + -a.ln();
    [below, below.complement()]
}

/// `ln I(x; a, b)` and `ln(1 - I(x; a, b))`, from `ln x` and `ln(1 - x)`.
#[inline(never)]
pub fn incomplete_beta<N: Number>([a, b]: [N; 2], [ln_x, ln_y]: [N; 2]) -> [N; 2] {
    // The fraction converges quickly while x < (a + 1) / (a + b + 2).
    if ln_x.value() - ln_y.value() > ((a.value() + 1.0) / (b.value() + 1.0)).ln() {
        let above = beta_tail([b, a], [ln_y, ln_x]);
        return [above.complement(), above];
    }
    let below = beta_tail([a, b], [ln_x, ln_y]);
    [below, below.complement()]
}

/// The continued fraction of DiDonato and Morris (1992), in which nothing cancels for a huge shape.
fn beta_tail<N: Number>([a, b]: [N; 2], [ln_x, ln_y]: [N; 2]) -> N {
    let (x, y) = (ln_x.exp(), ln_y.exp());
    let lambda = a * y - b * x + 1.0;
    let term = |m: f64| {
        let inverse = (a + (2.0 * m - 1.0)).recip();
        let shared = (b + -m) * x * inverse * m;
        let later = (a + m) * (a + (2.0 * m + 1.0)).recip() * (lambda + (y + 1.0) * m);
        ((a + (m - 1.0)) * inverse * (a + b + (m - 1.0)) * x * shared, shared + later + m)
    };
    let fraction = continued_fraction(a * (a + 1.0).recip() * lambda, term);
    a * ln_x + b * ln_y - ln_beta(a, b) - fraction.ln()
}

/// `ln B(a, b)`. Its value comes from a rising factorial, which does not cancel.
fn ln_beta<N: Number>(a: N, b: N) -> N {
    let gamma = |x: N| x.through(ln_gamma(x.value()));
    let (small, large) = (a.value().min(b.value()), a.value().max(b.value()));
    let rough = gamma(a) + gamma(b) - gamma(a + b);
    rough.with_value(libm::lgamma(small) - ln_rising(large, small).value())
}
