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
    /// [`Error::Unreadable`] concerns one entry, and the stream goes on with the next.
    pub fn entries(&self, payloads: Payloads) -> BoxStream<'static, Result<Entry, Error>> {
        let store = self.0.clone();
        let opening = async move {
            let last = store.api.stream(&store.name).await?.state.last_seq;
            let scan = Scan::new(&store.api, &store.name, 1..=last, payloads == Payloads::Skip);
            Ok::<_, Error>(scan.messages().try_filter_map(move |message| {
                let store = store.clone();
                async move { store.entry_in(message, payloads).await }
            }))
        };
        stream::once(opening).try_flatten().boxed()
    }

    /// The entry with this id, complete.
    pub async fn entry(&self, id: u64) -> Result<Option<Entry>, Error> {
        let store = &*self.0;
        if id == 0 {
            return Ok(None);
        }
        match store.api.get(&store.name, Which::At { seq: id }).await? {
            Some(message) => store.entry_in(message, Payloads::Read).await,
            None => Ok(None),
        }
    }
}

impl Store {
    /// `None` for a part of a large entry.
    async fn entry_in(
        &self,
        message: StoredMessage,
        payloads: Payloads,
    ) -> Result<Option<Entry>, Error> {
        if self.subjects.is_part(&message.subject) {
            return Ok(None);
        }
        self.unseal(message, payloads).await.map(Some)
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
