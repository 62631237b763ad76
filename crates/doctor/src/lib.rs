//! Names the cause behind a JetStream consumer's counters.
