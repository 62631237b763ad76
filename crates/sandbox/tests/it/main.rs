#![allow(missing_docs, clippy::unwrap_used)]

mod lifetime;
mod obtaining;
mod proxy;
mod servers;
