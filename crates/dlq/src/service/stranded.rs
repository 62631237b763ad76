//! Messages that a work queue still holds although their consumer is done with them.

use super::Parker;
use crate::api::{Api, ConsumerInfo};
use crate::stored::Which;
use crate::{Error, Letter, Origin, Reason};
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::RetentionPolicy;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::time::Duration;

/// An acked message stays in the stream for a moment, and must not be taken for a stranded one.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(2);
const MOST_PER_SWEEP: usize = 10_000;
const FETCHES_AT_ONCE: usize = 16;

/// Finds up to `limit` stranded messages, and gives their sequences in order. Changes nothing.
///
/// Only a work queue can tell, so any other stream has none. If there are candidates this takes
/// two seconds more, to see that they stay.
pub async fn find_stranded(
    context: &Context,
    source: &str,
    consumer: &str,
    limit: usize,
) -> Result<Vec<u64>, Error> {
    let api = &Api::new(context);
    let before = api.stream(source).await?;
    if before.config.retention != RetentionPolicy::WorkQueue {
        return Ok(Vec::new());
    }
    let Some(info) = api.find_consumer(source, consumer).await? else { return Ok(Vec::new()) };
    let mut candidates = Vec::new();
    for next_by_subj in info.config.filters() {
        let mut seq = 1;
        for _ in 0..limit {
            match api.get(source, Which::NextFrom { seq, next_by_subj }).await? {
                Some(found) if found.sequence <= settled_through(&info) => {
                    candidates.push(found.sequence);
                    seq = found.sequence + 1;
                }
                _ => break,
            }
        }
    }
    if candidates.is_empty() {
        return Ok(candidates);
    }
    candidates.sort_unstable();
    candidates.truncate(limit);

    tokio::time::sleep(SECOND_LOOK_AFTER).await;
    let floor = api.find_consumer(source, consumer).await?.as_ref().map_or(0, settled_through);
    candidates.retain(|sequence| *sequence <= floor);
    stream::iter(candidates)
        .map(|seq| api.get(source, Which::At { seq }))
        .buffered(FETCHES_AT_ONCE)
        .try_filter_map(|found| std::future::ready(Ok(found.map(|found| found.sequence))))
        .try_collect()
        .await
}

/// The ack floor passes an exhausted message only at an ack that leaves nothing pending. With
/// nothing pending now, all that was delivered is settled, wherever the floor is.
fn settled_through(info: &ConsumerInfo) -> u64 {
    if info.num_ack_pending == 0 { info.delivered.stream_seq } else { info.ack_floor.stream_seq }
}

/// Parks and clears what is stranded. True if there may be more.
pub(super) async fn sweep(parker: &Parker) -> Result<bool, Error> {
    let store = parker.store();
    let source = &parker.source().await?;
    let found =
        find_stranded(&store.api.context, &store.source, &parker.consumer, MOST_PER_SWEEP).await?;
    if found.is_empty() || parker.source().await?.info.created != source.info.created {
        return Ok(false);
    }
    let is_full_sweep = found.len() == MOST_PER_SWEEP;
    let rescue = |sequence| async move {
        let Some(original) = store.api.get(&store.source, Which::At { seq: sequence }).await?
        else {
            return Ok(());
        };
        let origin = Origin { consumer: parker.consumer.clone(), sequence, published: None };
        let story = Letter {
            attempts: source.max_deliver,
            ..Letter::new("", "", origin, Reason::Stranded)
        };
        parker.park(source, story, Some(original)).await.inspect_err(|_| {
            parker.counts.lock().failures += 1;
        })
    };
    stream::iter(found).map(Ok).try_for_each_concurrent(FETCHES_AT_ONCE, rescue).await?;
    Ok(is_full_sweep)
}
