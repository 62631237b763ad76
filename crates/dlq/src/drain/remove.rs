//! Removes entries from the dead-letter stream.

use crate::Error;
use crate::store::Store;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

const DELETES_AT_ONCE: usize = 128;

impl Store {
    /// Removes `ids`, which rise. `is_front` says that the stream holds nothing else before the
    /// last of them, so that two requests do for all.
    pub(super) async fn remove(&self, ids: &[u64], is_front: bool) -> Result<(), Error> {
        let mut singly = ids;
        if is_front && let [_, .., last] = ids {
            // The last one is deleted by itself: a purge past the end of a stream empties it in
            // a second step, which could take an entry that is being parked.
            self.purge(json!({ "seq": last })).await?;
            singly = std::slice::from_ref(last);
        }
        let deletes = stream::iter(singly.to_vec()).map(Ok);
        deletes.try_for_each_concurrent(DELETES_AT_ONCE, |id| self.delete(id)).await
    }

    /// Call it before removing the entry. The other way round, a writer parking the same message
    /// again could count on parts that are about to go.
    pub(super) async fn remove_parts(&self, entry_subject: &str) -> Result<(), Error> {
        self.purge(json!({ "filter": format!("{}>", self.subjects.parts_of(entry_subject)) })).await
    }

    async fn purge(&self, which: Value) -> Result<(), Error> {
        self.api.call::<IgnoredAny>(&format!("STREAM.PURGE.{}", self.name), &which).await.map(drop)
    }

    async fn delete(&self, id: u64) -> Result<(), Error> {
        let request = format!("STREAM.MSG.DELETE.{}", self.name);
        match self.api.call::<IgnoredAny>(&request, &json!({ "seq": id, "no_erase": true })).await {
            // Someone else was quicker. The code is that of any failed delete, so the words decide.
            Err(Error::Refused { description, .. })
                if description.contains("message") && description.contains("found") =>
            {
                Ok(())
            }
            other => other.map(drop),
        }
    }
}
