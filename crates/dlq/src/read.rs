//! Reads entries back.

use crate::envelope::{self, PARTS};
use crate::parts::Parts;
use crate::scan::Scan;
use crate::store::Store;
use crate::stored::{StoredMessage, Which};
use crate::{DeadLetters, Entry, Error};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};

/// Whether reading fetches payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payloads {
    /// Entries are complete.
    Read,
    /// Payloads stay on the server, and so do the headers of an entry stored in parts.
    Skip,
}

impl DeadLetters {
    /// The entries that exist when reading starts, oldest first, in bounded memory.
    ///
    /// After [`Error::Unreadable`] the stream goes on with the next entry; any other error ends it.
    pub fn entries(&self, payloads: Payloads) -> BoxStream<'static, Result<Entry, Error>> {
        let store = self.0.clone();
        let batches = stream::try_unfold((store, None), move |(store, scan)| async move {
            let mut scan = match scan {
                Some(scan) => scan,
                None => store.scan(store.api.stream(&store.name).await?.state.last_seq, payloads),
            };
            let batch = scan.batch().await?;
            if batch.is_empty() {
                return Ok::<_, Error>(None);
            }
            let mut entries = Vec::with_capacity(batch.len());
            for message in batch {
                if !store.subjects.is_part(&message.subject) {
                    match store.unseal(message, payloads).await {
                        entry @ (Ok(_) | Err(Error::Unreadable { .. })) => entries.push(entry),
                        Err(error) => return Err(error),
                    }
                }
            }
            Ok(Some((stream::iter(entries), (store, Some(scan)))))
        });
        batches.try_flatten().boxed()
    }

    /// The entry with this id, complete.
    pub async fn entry(&self, id: u64) -> Result<Option<Entry>, Error> {
        let store = &*self.0;
        if id == 0 {
            return Ok(None);
        }
        match store.api.get(&store.name, Which::At { seq: id }).await? {
            Some(message) if !store.subjects.is_part(&message.subject) => {
                store.unseal(message, Payloads::Read).await.map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl Store {
    pub(crate) fn scan(&self, last: u64, payloads: Payloads) -> Scan {
        Scan::new(&self.api, &self.name, last, payloads == Payloads::Skip)
    }

    pub(crate) async fn unseal(
        &self,
        message: StoredMessage,
        payloads: Payloads,
    ) -> Result<Entry, Error> {
        let StoredMessage { subject, sequence: id, time, headers, payload } = message;
        let unreadable = |problem| Error::Unreadable { id, problem };
        let mut entry = envelope::open(id, time, &headers, payload).map_err(unreadable)?;
        if let Some(parts) = envelope::optional::<Parts>(&headers, PARTS).map_err(unreadable)? {
            entry.size = parts.payload_bytes;
            if payloads == Payloads::Read {
                (entry.letter.headers, entry.letter.payload) =
                    self.read_parts(id, &subject, &parts).await?;
            }
        }
        Ok(entry)
    }
}
