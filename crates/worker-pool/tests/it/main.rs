//! The pool against real servers.
#![allow(clippy::unwrap_used)]

mod failing;
mod settling;
mod support;
