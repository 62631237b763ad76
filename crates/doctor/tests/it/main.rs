#![allow(missing_docs, clippy::unwrap_used)]

mod counters;
mod failures;
mod frozen;
mod properties;
mod saved;
mod scene;
mod settings;
mod states;
mod storage;
mod unacked;
