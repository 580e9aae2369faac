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
    /// The most axes of a surrogate. Past this its regression alone takes seconds.
    pub const MAX_SURROGATE_DIM: usize = 64;
    /// The most times that a surrogate is fitted. Most posteriors take one to three.
    pub const MAX_ROUNDS: usize = 8;
    /// A round that leaves more than this share of the least misfit so far shows that more solves
    /// will not help, since the posterior has interactions of three axes.
    pub const STALLED: f64 = 0.7;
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
    /// The work that a model may spend on a size between those.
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
}
