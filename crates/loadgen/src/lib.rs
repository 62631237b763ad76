//! Turns an Ackwise scenario into a result, on a real server or by model.

pub mod live;
pub mod model;
pub mod search;
