//! Reads originals that lie close together in one pass, at a tenth of the cost of a get each.
//!
//! This only ever saves work: whatever it does not find is fetched singly.

use super::parker::{Parker, Source};
use crate::scan::Scan;
use crate::stored::StoredMessage;
use async_nats::jetstream::stream::RetentionPolicy;
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Fewer would not repay making a consumer.
const FEWEST: usize = 128;
/// The most messages read for each that is wanted.
const SPARSEST: u64 = 4;
const MOST_BYTES: usize = 8 << 20;
/// Shorter than a scan waits before it starts again, which could cost the connection again.
const PATIENCE: Duration = Duration::from_secs(3);
const SECONDS_OFF_AFTER_FAILURE: i64 = 60;

pub(super) type Originals = FxHashMap<u64, StoredMessage>;

/// Some, all or none of the messages with these sequences.
pub(super) async fn read(parker: &Parker, source: &Source, mut wanted: Vec<u64>) -> Originals {
    let mut found = Originals::default();
    let config = &source.info.config;
    // Under another retention, or a limit on consumers, one more consumer changes things.
    let is_harmless = config.retention == RetentionPolicy::Limits && config.max_consumers <= 0;
    let now = Timestamp::now().as_second();
    if !parker.options.bulk_reads || !is_harmless || now < parker.bulk_off_until.load(Relaxed) {
        return found;
    }
    wanted.sort_unstable();
    let Some(run @ [first, .., last]) = densest(&wanted) else { return found };

    let store = parker.store();
    let mut scan = Scan::new(&store.api, &store.source, *first..=*last, false);
    let reading = async {
        let mut bytes = 0;
        while bytes < MOST_BYTES {
            let batch = scan.batch().await.ok()?;
            if batch.is_empty() {
                break;
            }
            bytes += batch.iter().map(|message| message.payload.len()).sum::<usize>();
            let batch = batch.into_iter().filter(|m| run.binary_search(&m.sequence).is_ok());
            found.extend(batch.map(|message| (message.sequence, message)));
        }
        Some(())
    };
    if tokio::time::timeout(PATIENCE, reading).await != Ok(Some(())) {
        tracing::info!("a bulk read failed, so originals are fetched singly for a minute");
        parker.bulk_off_until.store(now + SECONDS_OFF_AFTER_FAILURE, Relaxed);
    }
    found
}

/// The longest run of sorted sequences with no wide gap, if it is worth a pass.
fn densest(sorted: &[u64]) -> Option<&[u64]> {
    let run = sorted.chunk_by(|a, b| b - a <= 16 * SPARSEST).max_by_key(|run| run.len())?;
    let span = run.last()? - run.first()?;
    (run.len() >= FEWEST && span <= run.len() as u64 * SPARSEST).then_some(run)
}

#[cfg(test)]
mod tests {
    use super::densest;

    #[test]
    fn stragglers_do_not_widen_a_pass_and_sparse_runs_get_none() {
        let sorted: Vec<u64> = [1].into_iter().chain(5000..5200).chain([u64::MAX]).collect();
        assert_eq!(densest(&sorted), Some(&sorted[1..201]));
        assert_eq!(densest(&sorted[..100]), None);
        assert_eq!(densest(&(0..500).map(|n| n * 10).collect::<Vec<_>>()), None);
    }
}
