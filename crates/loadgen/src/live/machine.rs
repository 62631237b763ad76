//! The machine that generates the load, so that results from different ones are not compared blindly.

use ackwise_experiment::result::Machine;
use std::env::consts::{ARCH, OS};

pub(super) fn describe() -> Machine {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let cpu = model.map(|(_, name)| name.trim().to_owned());
    Machine { os: OS.into(), arch: ARCH.into(), cpu, cores: super::lanes::cores() }
}
