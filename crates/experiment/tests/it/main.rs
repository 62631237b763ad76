//! Scenarios, load and recording, with no server.
#![allow(clippy::unwrap_used)]

mod inputs;
mod load;
mod recording;
mod results;
mod scenarios;
mod support;
