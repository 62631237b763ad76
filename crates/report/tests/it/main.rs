//! What readers get to see, from results whose figures the tests choose.
#![allow(clippy::unwrap_used)]

mod browser;
mod comparison;
mod formats;
mod html;
mod summary;
mod support;
