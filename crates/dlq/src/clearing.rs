//! Acking a parked message that this process was never sent.
//!
//! Acks cross leaf-node links. Only a subject that names the domain keeps one from also settling
//! the message with the same stream, consumer and sequence in another domain.

use crate::Error;
use crate::scan::Scan;
use crate::store::Store;
use ackwise_delivery::AckSubject;
use tokio::sync::OnceCell;

const SHORT: &str = "$JS.ACK.";

/// What the account's ack subjects have before the stream's name, once that is known.
#[derive(Default)]
pub(crate) struct AckPrefix(OnceCell<String>);

impl AckPrefix {
    /// Takes it from the reply subject of any delivery in the account.
    pub(crate) fn learn(&self, reply: Option<&str>) {
        if let Some(prefix) = reply.and_then(prefix_of) {
            let _ = self.0.set(prefix.to_owned());
        }
    }
}

/// `$JS.ACK.`, or `$JS.ACK.<domain>.<account hash>.` in the longer format.
pub(crate) fn prefix_of(reply: &str) -> Option<&str> {
    AckSubject::parse(reply)?;
    let dots: Vec<_> = reply.match_indices('.').map(|(at, _)| at).collect();
    Some(if dots.len() == 8 { SHORT } else { &reply[..=dots[3]] })
}

impl Store {
    /// The message must have its entry already.
    pub(crate) async fn ack_original(
        &self,
        prefix: &AckPrefix,
        consumer: &str,
        sequence: u64,
    ) -> Result<(), Error> {
        let prefix = prefix.0.get_or_try_init(|| self.ask_for_prefix()).await?;
        let delivery = AckSubject::NO_DELIVERY;
        let ack = format!("{prefix}{}.{consumer}.1.{sequence}.{delivery}.0.0", self.source);
        let sent = self.api.client.publish(ack, bytes::Bytes::new()).await;
        sent.map_err(|cause| Error::no_answer("acking", cause))
    }

    /// Only a delivery shows the account's hash, so this has an entry delivered.
    async fn ask_for_prefix(&self) -> Result<String, Error> {
        if !self.subjects.has_domain() {
            return Ok(SHORT.to_owned());
        }
        let mut scan = Scan::new(&self.api, &self.name, 1..=1, true);
        scan.batch().await?;
        let failure = || Error::no_answer("acking", "no dead letter was left to read");
        scan.ack_prefix.take().ok_or_else(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::prefix_of;

    #[test]
    fn the_prefix_is_all_before_the_stream() {
        assert_eq!(prefix_of("$JS.ACK.S.C.1.2.3.4.5"), Some("$JS.ACK."));
        assert_eq!(prefix_of("$JS.ACK.hub.h4sh.S.C.1.2.3.4.5"), Some("$JS.ACK.hub.h4sh."));
        assert_eq!(prefix_of("$JS.ACK._.h4sh.S.C.1.2.3.4.5.more"), Some("$JS.ACK._.h4sh."));
        assert_eq!(prefix_of("_INBOX.a"), None);
    }
}
