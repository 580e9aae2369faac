//! The `nestlap._core` extension: it converts arguments, detaches, and adapts Python callables.

mod arrays;

mod auto;

mod blocks;

mod convert;

mod custom_likelihood;

mod diagnostics;

mod families;

mod fits;

mod handles;

mod model;

mod posterior;

mod priors;

mod samplers;

mod space;

mod user_blocks;

mod work;

use pyo3::prelude::*;

#[pymodule(gil_used = false)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    handles::register(module)?;
    model::register(module)?;
    fits::register(module)?;
    auto::register(module)?;
    posterior::register(module)?;
    samplers::register(module)?;
    blocks::register(module)?;
    space::register(module)?;
    user_blocks::register(module)?;
    families::register(module)?;
    diagnostics::register(module)
}
