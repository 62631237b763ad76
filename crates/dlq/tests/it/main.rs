//! Dead letters on real servers.
#![allow(clippy::unwrap_used)]

mod backlog;
mod cluster;
mod domains;
mod formats;
mod limits;
mod parking;
mod planning;
mod purging;
mod replaying;
mod service;
mod stranded;
mod support;
