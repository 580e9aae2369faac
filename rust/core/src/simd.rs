//! Compiling one kernel several times: for each instruction set, and for each short loop length.

use pulp::{Arch, Simd};

/// Evaluates the expression with `$simd` as the best instruction set that this processor has.
/// Whatever it calls must be `#[inline(always)]`, or it will not use those instructions.
macro_rules! vectorised {
    ($simd:pat => $body:expr) => {{
        use $crate::simd::{arch, enter};
        match arch() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(set) => enter(
                set,
                #[inline(always)]
                |$simd| $body,
            ),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(set) => enter(
                set,
                #[inline(always)]
                |$simd| $body,
            ),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(set) => enter(
                set,
                #[inline(always)]
                |$simd| $body,
            ),
            _ => enter(
                pulp::Scalar,
                #[inline(always)]
                |$simd| $body,
            ),
        }
    }};
}
pub(crate) use vectorised;

#[cfg(test)]
thread_local! {
    /// Lets a test run the kernels that other processors would.
    pub static FORCED: std::cell::Cell<Option<Arch>> = const { std::cell::Cell::new(None) };
}

/// The instruction set to use.
#[inline]
pub fn arch() -> Arch {
    #[cfg(test)]
    if let Some(arch) = FORCED.get() {
        return arch;
    }
    Arch::new()
}

/// Runs `work` with an instruction set enabled. Asking for `FnOnce` matters: any other closure is
/// called through a shim that is compiled without the instructions.
#[inline(always)]
pub fn enter<S: Simd, T>(simd: S, work: impl FnOnce(S) -> T) -> T {
    simd.vectorize(
        #[inline(always)]
        move || work(simd),
    )
}

/// Evaluates the expression with `$name` as a constant where it is small, so that loops unroll.
macro_rules! unrolled {
    ($name:ident = $value:expr => $body:expr) => {
        unrolled!($name = $value => $body; 0 1 2 3 4 5 6 7 8)
    };
    ($name:ident = $value:expr => $body:expr; $($small:literal)+) => {
        match $value {
            $($small => {
                let $name: usize = $small;
                $body
            })+
            $name => $body,
        }
    };
}
pub(crate) use unrolled;
