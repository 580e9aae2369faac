//! The handle through which a caller watches, hurries or stops a fit.

use crate::outer::Shortfall;
use crate::{Error, Result};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The moment from which deadlines are counted.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// What a fit is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Searching for the modes of `theta`.
    Modes,
    /// Checking and integrating the Laplace approximation.
    Laplace,
    /// The same for expectation propagation.
    Ep,
    /// Running chains.
    Sampling,
}

/// Shared between a fit and another thread, which can read its progress, hurry it or cancel it.
#[derive(Debug, Default)]
pub struct Monitor {
    cancelled: AtomicBool,
    solves: AtomicU64,
    factorisations: AtomicU64,
    done: AtomicU64,
    planned: AtomicU64,
    stage: Mutex<Option<(Stage, Option<Shortfall>)>>,
    /// In nanoseconds from the epoch, or zero for none.
    deadline: AtomicU64,
    /// Whether work goes on past the deadline, to finish a result.
    relaxed: AtomicBool,
    can_hurry: AtomicBool,
}

impl Monitor {
    /// Makes the work end soon with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Makes [`auto`](crate::auto) return its best fit so far, if it has gone on from one to a
    /// slower method and has not been hurried already. Says whether that was so.
    pub fn hurry(&self) -> bool {
        let can = !self.is_late() && self.can_hurry.swap(false, Relaxed);
        if can {
            self.deadline.store(1, Relaxed);
        }
        can
    }

    /// The steps of this stage that are finished, and those planned so far. The plan grows as a fit
    /// learns more.
    pub fn progress(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.planned.load(Relaxed))
    }

    /// The stage that a fit has reached, and the score that sent it there, if one did.
    pub fn stage(&self) -> Option<(Stage, Option<Shortfall>)> {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number of inner solves, and of factorisations of `H` that they took.
    pub fn work(&self) -> (u64, u64) {
        (self.solves.load(Relaxed), self.factorisations.load(Relaxed))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        if self.is_late() && !self.relaxed.load(Relaxed) { Err(Error::TimeLimit) } else { Ok(()) }
    }

    /// Whether the deadline has passed.
    pub(crate) fn is_late(&self) -> bool {
        let deadline = self.deadline.load(Relaxed);
        deadline > 0 && EPOCH.elapsed().as_nanos() >= u128::from(deadline)
    }

    /// Runs a fit, in which [`check`](Self::check) fails once the limit has passed.
    pub(crate) fn limited<T>(&self, limit: Option<Duration>, fit: impl FnOnce() -> T) -> T {
        let nanoseconds = |limit| u64::try_from(EPOCH.elapsed().saturating_add(limit).as_nanos());
        self.deadline
            .store(limit.map_or(0, |limit| nanoseconds(limit).unwrap_or(u64::MAX).max(1)), Relaxed);
        self.relaxed.store(false, Relaxed);
        let result = fit();
        self.set_can_hurry(false);
        self.deadline.store(0, Relaxed);
        result
    }

    /// Lets the rest of this fit go on past the deadline.
    pub(crate) fn relax(&self) {
        self.relaxed.store(true, Relaxed);
    }

    pub(crate) fn set_can_hurry(&self, can: bool) {
        self.can_hurry.store(can, Relaxed);
    }

    pub(crate) fn enter(&self, stage: Stage, reason: Option<Shortfall>) {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner) = Some((stage, reason));
        self.done.store(0, Relaxed);
        self.planned.store(0, Relaxed);
    }

    pub(crate) fn flag(&self) -> &AtomicBool {
        &self.cancelled
    }

    pub(crate) fn plan(&self, steps: usize) {
        self.planned.fetch_add(steps as u64, Relaxed);
    }

    pub(crate) fn tick(&self) {
        self.done.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_solve(&self) {
        self.solves.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_factorisation(&self) {
        self.factorisations.fetch_add(1, Relaxed);
    }
}
