//! Removes entries from the dead-letter stream.

use crate::store::Store;
use crate::stored::Which;
use crate::{ApiError, Checkpoint, Error};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

const DELETES_AT_ONCE: usize = 128;

impl Store {
    pub(super) async fn remove(&self, ids: &[u64]) -> Result<(), Error> {
        let deletes = stream::iter(ids.to_vec()).map(Ok);
        deletes.try_for_each_concurrent(DELETES_AT_ONCE, |id| self.delete(id)).await
    }

    /// Removes everything up to and including `id`. Each call costs the server time for every
    /// entry that stays, so it must be rare.
    pub(super) async fn remove_through(&self, id: u64) -> Result<(), Error> {
        // The last one is deleted by itself: a purge past the end of a stream empties it in a
        // second step, which could take an entry that is being parked.
        if id > 1 {
            self.purge(json!({ "seq": id })).await?;
        }
        self.delete(id).await
    }

    /// Removes what a run that was killed had dealt with.
    pub(super) async fn finish_last_run(&self) -> Result<(), Error> {
        let Some(Checkpoint { id, parked }) = self.last_checkpoint().await? else { return Ok(()) };
        let found = self.api.get(&self.name, Which::At { seq: id }).await?;
        // With another time, the id has been given out again and the checkpoint says nothing.
        if found.is_some_and(|entry| entry.time == parked) {
            self.remove_through(id).await?;
        }
        Ok(())
    }

    /// Call it before removing the entry. The other way round, a writer parking the same message
    /// again could count on parts that are about to go.
    pub(super) async fn remove_parts(&self, entry_subject: &str) -> Result<(), Error> {
        self.purge(json!({ "filter": format!("{}>", self.subjects.parts_of(entry_subject)) })).await
    }

    async fn purge(&self, which: Value) -> Result<(), Error> {
        self.api.call::<IgnoredAny>(&format!("STREAM.PURGE.{}", self.name), &which).await?;
        Ok(())
    }

    async fn delete(&self, id: u64) -> Result<(), Error> {
        let request = format!("STREAM.MSG.DELETE.{}", self.name);
        match self.api.call::<IgnoredAny>(&request, &json!({ "seq": id, "no_erase": true })).await {
            // Someone else may have been quicker, which servers report in several ways.
            Err(error @ ApiError::Refused { .. }) => {
                let kept = self.api.get(&self.name, Which::At { seq: id }).await?;
                kept.map_or(Ok(()), |_| Err(error.into()))
            }
            other => Ok(other.map(drop)?),
        }
    }
}
