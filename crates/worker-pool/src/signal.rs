//! The request to stop.

use std::io;

/// Starts listening for Ctrl-C and SIGTERM at once; the future ends at the first of them.
///
/// From this call on, neither signal ends the process by itself. Call it again to wait for a
/// second one.
#[cfg(unix)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Starts listening for Ctrl-C at once; the future ends when it is pressed.
#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
