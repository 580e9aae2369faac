//! Every threshold by which a fit decides what to do and how far it can be trusted, with its reason.
//!
//! Differences of log density are in nats. Budgets are in the nanoseconds of the model's count of
//! operations, never of the clock, so a seed gives the same fit on any machine.

/// The search for the modes of `theta`.
pub(crate) mod modes {
    /// The most climbs of one search. Models with more modes than this need a sampler anyway.
    pub const MAX_CLIMBS: usize = 12;
    /// A mode or a plateau this far below the best holds under 1e-5 of its mass.
    pub const NEGLIGIBLE: f64 = 12.0;
    /// A valley deeper than this ends a probe. Modes beyond one are sought from the fields' ends.
    pub const ABYSS: f64 = 30.0;
    /// An axis with a smaller sd than this is in the abyss by the first probe.
    pub const WIDE: f64 = 0.2;
    /// A climb this near a known mode on every axis will end there. Two modes of a log sd are
    /// further apart, since the share that the data hold of an effect takes a unit to change.
    pub const SAME_BASIN: f64 = 0.4;
    /// A path that ends this many sds from every mode that holds mass has found none of them.
    pub const ASTRAY: f64 = 3.0;
    /// A block that links fewer effects than this cannot resolve two scales of a signal.
    pub const FIELD_SIZE: usize = 8;
    /// The step in a field's log sd on the way to its ends, which triples the degrees of freedom
    /// of a second-order walk.
    pub const SCAN_STEP: f64 = 2.0;
    /// The most such steps, which take that walk from a line to a million degrees of freedom.
    pub const MAX_SCAN_STEPS: usize = 12;
    /// A field that spends this share of its degrees of freedom follows any signal that it can.
    pub const ROUGH_SHARE: f64 = 0.3;
    /// One that spends this share a single step from its mode leaves no room for another mode.
    pub const FULL_SHARE: f64 = 0.5;
    /// Degrees of freedom that a step changes by less than this share are all that the data have.
    pub const SATURATED: f64 = 0.15;
    /// The cost of a solve up to which a start from the smooth end is worth its climb. The default
    /// start is near that end, so it seldom finds more.
    pub const SMOOTH_START_COST: f64 = 1e6;
    /// The fall in the log of a family's scale and degrees of freedom, from where they start, at
    /// which outliers lose their pull.
    pub const SHARPER: f64 = 2.5;
    /// A likelihood that is then convex at this share of its rows has heavy tails.
    pub const CONVEX_SHARE: f64 = 0.25;
    /// The most coefficients that are displaced in search of the majority of the rows.
    pub const MAX_DISPLACED: usize = 8;
    /// A log density beyond this has too few digits after the point.
    pub const UNRESOLVED: f64 = 1e13;
    /// A distance that, on a log scale, no plausible hyperparameter is from its start.
    pub const FAR: f64 = 100.0;
}

/// The integration over `theta`.
pub(crate) mod integration {
    /// Over a posterior with smaller sds than this, whatever is smooth in `theta` is nearly quadratic.
    pub const NARROW: f64 = 0.15;
    /// The cost of a solve past which a skewed posterior on three axes takes a surrogate. Its
    /// lattice has 500 cells or more, and a surrogate's own work is that of a hundred such solves.
    pub const LATTICE_COST: f64 = 3e5;
    /// The work spent on latent moments at more values of `theta` than the fewest, on a lattice and
    /// past it. Points in many dimensions are nearly a random sample, and need to be more.
    pub const NODE_BUDGET: (f64, f64) = (1e7, 6e7);
    /// The most axes of a surrogate. Past this its regression alone takes seconds.
    pub const MAX_SURROGATE_DIM: usize = 64;
    /// The most times that a surrogate is fitted. Most posteriors take one to three.
    pub const MAX_ROUNDS: usize = 8;
    /// A round that leaves more than this share of the last spread of the weights shows that more
    /// will not help, since the posterior has interactions of three axes.
    pub const STALLED: f64 = 0.75;
    /// A normal score, and the share of the draws beyond it that shows a tail still growing. It is
    /// fifteen times a Gaussian's.
    pub const EDGE: (f64, f64) = (3.3, 0.015);
    /// A mode with less than this share of the main one's mass moves no reported quantile.
    pub const MINOR_MODE: f64 = 0.005;
    /// A surrogate that is this far below a mode has lost it.
    pub const LOST_HEIGHT: f64 = 1.0;
    /// The effective sample sizes whose error an integration matches, for a costly model and for a
    /// cheap one. They put a 97.5% point within about 0.05 and 0.035 sd of a Gaussian's.
    pub const EFFECTIVE: (usize, usize) = (2500, 6000);
    /// A model that cannot afford the first within its budget makes do with this, for 0.08 sd.
    pub const LEAST_EFFECTIVE: usize = 1200;
    /// The work that a model may spend on the first.
    pub const COSTLY_BUDGET: f64 = 1e10;
    /// The work that it may spend on a size between the two.
    pub const PRECISION_BUDGET: f64 = 5e8;
    /// The work at which an integration gives up.
    pub const SOLVE_BUDGET: f64 = 3e10;
    /// When it does, a variance under this multiple of the one aimed at is still under 0.05 sd.
    pub const USABLE_EXCESS: f64 = 6.0;
    /// The default number of draws behind the outer k-hat.
    pub const K_SAMPLES: usize = 200;
    /// The fewest fresh solves that check a surrogate, which leave ten for the k-hat's tail.
    pub const FEWEST_CHECKS: usize = 50;
    /// The work that is spent on more than those, whether or not they are needed.
    pub const CHECK_BUDGET: f64 = 1e7;
    /// The draws of a k-hat are solved from the outside in, this many at a time.
    pub const CONFIRMING: usize = 20;
    /// Once a lattice's interpolant is this near so many solves, in root mean square, it stands in
    /// for the draws within them. Errors of this size leave weights 99.5% efficient.
    pub const CONFIRMED: f64 = 0.07;
}

/// The bands of the verdict. Each score is good below its first limit, and unreliable from its second.
pub mod verdict {
    /// A Pareto k-hat. Weights have a variance below the first, and past the second no practical
    /// number of draws will do (Vehtari and others 2024).
    pub const PARETO_K: (f64, f64) = (0.5, 0.7);
    /// The error in a posterior mean, in sds. The first moves a 95% interval's coverage by 0.1%,
    /// and the second by 0.7%, with one tail nearly doubled.
    pub const BIAS: (f64, f64) = (0.1, 0.25);
    /// The relative error in a posterior sd. Too narrow by these, a 95% interval covers 90% and 83%.
    pub const SD_ERROR: (f64, f64) = (0.15, 0.3);
    /// The skewness of a coefficient. Quantiles are corrected to first order in it, and the next
    /// order moves a 95% limit by about 0.04 and 0.15 sd.
    pub const SKEW: (f64, f64) = (0.5, 1.0);
    /// The shares of the weight in unconverged cells from which they are reported, and from which
    /// they end the fit. The second is a fifth of the tail beyond a 95% limit.
    pub const UNCONVERGED: (f64, f64) = (0.001, 0.005);
    /// R-hat. The first is the limit of Vehtari and others (2021), and the second the older one.
    pub const RHAT: (f64, f64) = (1.01, 1.05);
    /// The effective sample size *below* which chains are not good, and are unreliable. The first
    /// is the least at which four chains can estimate it; the second leaves a mean off by 0.1 sd.
    pub const ESS: (f64, f64) = (400.0, 100.0);
    /// The effective sample size that chains run to, which gives a mean to 0.03 sd.
    pub const TARGET_ESS: f64 = 1000.0;
}

/// The measurement and the removal of the bias.
pub(crate) mod bias {
    /// A series that expects less bias than this is not checked by sampling. It is less sure of a
    /// posterior so wide that its tails may owe their shape to the error, which takes a third of this.
    pub const DOUBT: f64 = 0.06;
    /// From this ratio of the series on, the sds of the coefficients are in doubt too.
    pub const MILD: f64 = 0.3;
    /// Above this ratio, sds and quantiles are off too, and no shift of the means mends them.
    pub const TAME: f64 = 0.6;
    /// The Monte Carlo error, in sds, at which a measurement is content.
    pub const PRECISION: f64 = 0.025;
    /// An error that is surely below this needs no more precision.
    pub const HARMLESS: f64 = 0.09;
    /// A measured bias above this is worth removing, and one that leaves more is not removed.
    pub const MENDABLE: f64 = 0.07;
}

/// The steps of the default mode.
pub(crate) mod ladder {
    /// Up to this many rows and effects, sampling takes a minute at most, so that the strict limits
    /// below are worth it. Each puts a tenth of an sd at risk.
    pub const SMALL: usize = 20_000;
    /// A bias that its Monte Carlo error may hide the rest of.
    pub const STRICT_BIAS: f64 = 0.08;
    /// The bias and twice the relative error of an sd.
    pub const STRICT_QUANTILE: f64 = 0.15;
    /// A coefficient's skewness.
    pub const STRICT_SKEW: f64 = 0.35;
    /// An effect's skewness, which is judged more loosely as it is the largest of many.
    pub const STRICT_FIELD_SKEW: f64 = 0.7;
    /// Above this ratio of the series, a large bias is not measured, since a tilt would seldom
    /// remove it and expectation propagation costs less than finding out.
    pub const HOPELESS_RATIO: f64 = 0.6;
    /// Below this ratio skewness is seldom a fault, and is scored with the integration, not before.
    pub const SYMMETRIC_RATIO: f64 = 0.15;
    /// Expectation propagation that costs this many Laplace solves is no faster than sampling.
    pub const EP_COST: f64 = 100.0;
    /// The most hyperparameters for which independent proposals are accepted often enough.
    pub const INDEPENDENT_DIM: usize = 5;
}

/// The length of chains.
pub(crate) mod sampling {
    /// The Monte Carlo error of a reported quantile, in sds, that a cheap run goes on to reach.
    pub const QUANTILE_ERROR: f64 = 0.07;
    /// The work up to which a run is cheap.
    pub const CHEAP: f64 = 3e9;
    /// The work up to which a warm-up goes on although the chains have settled.
    pub const TRIFLE: f64 = 4e7;
    /// The work at which a run of no stated length gives up, a few minutes of one core.
    pub const BUDGET: f64 = 4e11;
    /// The share of it that the warm-up may take.
    pub const WARM_SHARE: f64 = 0.25;
    /// The iterations of all chains together at which a run gives up.
    pub const MAX_ITERATIONS: f64 = 4e5;
}
