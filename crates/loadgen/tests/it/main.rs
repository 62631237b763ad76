//! The engines and the searches, through their public interface.
#![allow(clippy::unwrap_used)]

mod agreement;
mod capacity;
mod model;
mod tune;
