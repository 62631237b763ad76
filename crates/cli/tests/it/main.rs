//! The `ackwise` binary, run as a user runs it.
#![allow(clippy::unwrap_used)]

mod connect;
mod dlq;
mod dlq_permissions;
mod doctor;
mod drill;
mod faults;
#[allow(unreachable_pub)]
#[path = "../../../../fuzz/src/lib.rs"]
mod fuzz;
mod fuzzing;
mod init;
mod publish;
mod results;
mod run;
mod searches;
mod support;
mod work;
