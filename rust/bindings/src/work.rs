//! Runs work on a pool of its own while the calling thread, detached, watches for Ctrl-C.

use crate::convert::raise;
use crate::fits::snake;
use nestlap_core::{Control, Monitor};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(50);

/// The attributes of a `nestlap.Control`.
#[derive(FromPyObject)]
pub struct Knobs {
    max_iter: usize,
    tol: f64,
    n_threads: Option<usize>,
    diagnose_k: bool,
    k_samples: usize,
    diagnose_skew: bool,
    skew_idx: Option<Vec<usize>>,
    correct: bool,
    time_limit: Option<f64>,
}

/// The knobs, a seed, and a callable that is told the steps done and planned, the stage, and the
/// score that led to it.
#[derive(FromPyObject)]
pub struct Job(Knobs, u64, Option<Py<PyAny>>);

impl Job {
    pub fn run<T: Send>(
        self,
        py: Python<'_>,
        work: impl FnOnce(&Control, &Monitor) -> nestlap_core::Result<T> + Send,
    ) -> PyResult<T> {
        let Self(knobs, seed, progress) = self;
        let Knobs {
            max_iter,
            tol,
            n_threads,
            diagnose_k,
            k_samples,
            diagnose_skew,
            skew_idx,
            correct,
            time_limit,
        } = knobs;
        let time_limit = time_limit.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let control = Control {
            max_iter,
            tol,
            diagnose_k,
            k_samples,
            diagnose_skew,
            skew_idx,
            correct,
            seed,
            time_limit,
        };
        watch(py, n_threads, progress.as_ref(), |monitor| work(&control, monitor))
    }
}

/// A pool lasts for one call, so none is ever inherited without its threads across a `fork`.
pub fn watch<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    progress: Option<&Py<PyAny>>,
    work: impl FnOnce(&Monitor) -> nestlap_core::Result<T> + Send,
) -> PyResult<T> {
    let monitor = &Monitor::default();
    let look = |py: Python<'_>| {
        let told = py.check_signals().and_then(|()| {
            let ((done, planned), stage) = (monitor.progress(), monitor.stage());
            let reason =
                stage.and_then(|stage| stage.1).map(|found| (snake(found.check), found.value));
            let news = (done, planned, stage.map(|stage| snake(stage.0)), reason);
            progress.map(|progress| progress.call1(py, news)).transpose().map(drop)
        });
        match told {
            // The default mode has a fit to fall back on. A second Ctrl-C ends that too.
            Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) && monitor.hurry() => {
                Ok(())
            }
            other => other,
        }
    };
    py.detach(|| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.unwrap_or(0))
            .stack_size(8 << 20)
            .build();
        let pool = pool.map_err(|cause| {
            PyOSError::new_err(format!("threads could not be started: {cause}"))
        })?;
        let (sender, receiver) = channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work(monitor))));
            loop {
                match receiver.recv_timeout(POLL) {
                    Ok(result) => return result.map_err(raise),
                    // The worker has panicked, and the scope passes that on.
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(raise(nestlap_core::Error::Cancelled));
                    }
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(look).inspect_err(|_| monitor.cancel())?
                    }
                }
            }
        })
    })
}
