//! The `ackwise` binary, run as a user runs it.
#![allow(clippy::unwrap_used)]

mod faults;
mod publish;
mod support;
