//! Warns when the stream forgets ids sooner than a message can be sent again.

use crate::connect::Target;
use crate::output;
use ackwise_api::{ask, streams_on};
use ackwise_publisher::resend_warning;
use ackwise_text::printable;
use async_nats::Subject;
use serde_json::json;
use std::time::Duration;

/// Says nothing if the stream cannot be read. It has a connection of its own, since a denial on
/// the publisher's would end the run.
pub(super) async fn warn(target: Target, subject: Subject, timeout: Duration) -> Option<()> {
    let connection = target.connect().await.ok()?;
    let context = &connection.jetstream;
    let reading = connection.unless_denied(async {
        let Some(name) = streams_on(context, Some(&subject)).await?.pop() else { return Ok(None) };
        Ok(Some(ask(context, &format!("STREAM.INFO.{name}"), &json!({})).await?))
    });
    let config = &reading.await.ok()??["config"];
    // Newer servers leave a window of zero out.
    let window = Duration::from_nanos(config["duplicate_window"].as_u64().unwrap_or_default());
    let warning = resend_warning(&printable(config["name"].as_str()?), window, timeout)?;
    output::note(format_args!("Warning: {warning}."));
    Some(())
}
