//! A JetStream consumer's settings and counters, read from any saved form.

pub mod duration;
pub mod text;
