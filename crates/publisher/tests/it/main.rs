//! Publishing to real servers.
#![allow(clippy::unwrap_used)]

mod faults;
mod outcomes;
mod support;
