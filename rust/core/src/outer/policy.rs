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
