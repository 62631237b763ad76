//! One-call servers for tests. These panic, with the cause, where the rest of the crate returns it.

use crate::{Builder, Locator, Sandbox, ServerBinary};
use std::io::{self, Write};
use std::sync::LazyLock;

/// The server program, found or obtained once per process.
pub fn binary() -> ServerBinary {
    static BINARY: LazyLock<Result<ServerBinary, String>> = LazyLock::new(|| {
        // Written directly, because the test harness would hide `eprintln!` during the wait.
        let locator = Locator::new().on_notice(|notice| drop(writeln!(io::stderr(), "{notice}")));
        locator.find().map_err(|error| error.to_string())
    });
    BINARY.clone().unwrap_or_else(|error| panic!("{error}"))
}

/// One server.
pub fn server() -> Sandbox {
    server_with("")
}

/// One server with extra lines of configuration.
pub fn server_with(config: &str) -> Sandbox {
    start(Sandbox::builder(binary()).config(config))
}

/// A cluster of three.
pub fn cluster() -> Sandbox {
    start(Sandbox::builder(binary()).cluster(true))
}

fn start(builder: Builder) -> Sandbox {
    builder.start().unwrap_or_else(|error| panic!("{error}"))
}
