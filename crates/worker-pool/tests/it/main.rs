//! The pool against real servers.
#![allow(clippy::unwrap_used)]

mod binding;
mod failing;
mod guard;
mod observing;
mod pulling;
mod settling;
mod shutdown;
mod support;
mod timing;
