//! Accounts for every confirmed message, from the workers' files and the dead-letter streams.

use super::Plan;
use super::fate::{CONSUMER, Fate, LANES, number_in, payload};
use super::fleet::Fleet;
use super::worker::{RECORD_BYTES, ledger};
use crate::support::PATIENCE;
use ackwise_dlq::{DeadLetters, Entry, Payloads, Via};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Once a consumer is idle, a dead letter that has not come in this time is not going to.
const LAST_ADVISORY: Duration = Duration::from_secs(8);
const NO_MESSAGE: u64 = 10037;

/// What became of one stream's messages.
#[derive(Debug, Default)]
pub(super) struct Report {
    stream: &'static str,
    pub(super) confirmed: usize,
    pub(super) completed: usize,
    /// Successes beyond a message's first.
    repeated: usize,
    pub(super) parked_by_worker: usize,
    pub(super) parked_by_service: usize,
    /// Parked, and never completed, although it could have succeeded.
    good_parked: usize,
    /// Parked, and also completed.
    falsely_parked: usize,
    pub(super) parked_twice: usize,
    /// Entries whose payload is not that of a message.
    pub(super) parked_wrongly: usize,
    /// The sequences of messages that are neither completed nor parked with their payload.
    pub(super) left_in_stream: Vec<u64>,
    pub(super) gone: Vec<u64>,
    /// Those with no entry at all although their advisory was captured, which is our own fault.
    pub(super) overlooked: usize,
    /// The sequences that have an entry, if only one that says that the payload is gone.
    recorded: HashSet<u64>,
}

/// The successes so far, on all streams.
pub(super) fn successes(fleet: &Fleet) -> usize {
    let bytes = |stream| ledger(fleet.sandbox.dir(), stream).metadata().unwrap().len() as usize;
    LANES.iter().map(|(stream, _)| bytes(stream) / RECORD_BYTES).sum()
}

/// Waits until every message is accounted for, or until nothing more happens.
pub(super) async fn settle(
    fleet: &mut Fleet,
    plan: &Plan,
    stored: &[Vec<Option<u64>>],
) -> Vec<Report> {
    // Only advisories lost in a failover are expected to leave messages open for good.
    let expects_gaps = plan.is_clustered && plan.max_deliver.is_some();
    let (mut open, mut open_since) = (usize::MAX, Instant::now());
    loop {
        fleet.supervise();
        let mut reports = Vec::new();
        for ((stream, _), stored) in LANES.iter().zip(stored) {
            reports.push(count(fleet, plan, stream, stored, &entries(fleet, stream).await));
        }
        let still_open = reports.iter().map(|report| report.gone.len()).sum();
        if std::mem::replace(&mut open, still_open) != still_open {
            open_since = Instant::now();
        }
        let waited = open_since.elapsed();
        let is_over = expects_gaps && waited > LAST_ADVISORY && is_idle(fleet).await;
        if open == 0 || is_over || waited > PATIENCE {
            for report in &mut reports {
                look_in_advisories(fleet, report).await;
                look_in_stream(fleet, report).await;
                report.recorded.clear();
                if !report.left_in_stream.is_empty() && !expects_gaps {
                    let request = format!("CONSUMER.INFO.{}.{CONSUMER}", report.stream);
                    println!("{}", fleet.insist(&request, json!({})).await);
                }
            }
            return reports;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

async fn is_idle(fleet: &Fleet) -> bool {
    for (stream, _) in LANES {
        let info = fleet.insist(&format!("CONSUMER.INFO.{stream}.{CONSUMER}"), json!({})).await;
        if info["num_pending"] != 0 || info["num_ack_pending"] != 0 {
            return false;
        }
    }
    true
}

async fn entries(fleet: &Fleet, stream: &str) -> Vec<Entry> {
    let read = async || {
        let dead_letters = DeadLetters::find(&fleet.jetstream, stream).await.ok()??;
        dead_letters.entries(Payloads::Read).try_collect().await.ok()
    };
    let mut entries = None;
    crate::support::until("the dead letters", async || {
        entries = read().await;
        entries.is_some()
    })
    .await;
    entries.unwrap()
}

fn count(
    fleet: &Fleet,
    plan: &Plan,
    stream: &'static str,
    stored: &[Option<u64>],
    entries: &[Entry],
) -> Report {
    let mut report = Report { stream, ..Report::default() };
    let (mut successes, mut copies) = (vec![0; stored.len()], vec![0; stored.len()]);
    let records = std::fs::read(ledger(fleet.sandbox.dir(), stream)).unwrap();
    for record in records.as_chunks::<RECORD_BYTES>().0 {
        successes[u32::from_le_bytes(*record) as usize] += 1;
    }
    // A publish that is sent again after a restart can be stored twice, and is then two messages.
    for Entry { letter, via, payload_gone, .. } in entries {
        report.parked_twice += usize::from(!report.recorded.insert(letter.origin.sequence));
        match number_in(&letter.payload).filter(|number| letter.payload == payload(*number)) {
            Some(number) => copies[number as usize] += 1,
            None if *payload_gone => continue,
            None => report.parked_wrongly += 1,
        }
        match via {
            Via::Worker => report.parked_by_worker += 1,
            Via::Advisory => report.parked_by_service += 1,
        }
    }
    for (number, sequence) in stored.iter().enumerate() {
        let Some(sequence) = *sequence else { continue };
        report.confirmed += 1;
        match (successes[number], copies[number]) {
            (0, 0) => report.gone.push(sequence),
            (0, _) => {
                report.good_parked += usize::from(Fate::of(plan, number as u32).can_succeed());
            }
            (successes, copies) => {
                report.falsely_parked += usize::from(copies > 0);
                report.completed += 1;
                report.repeated += successes - 1;
            }
        }
    }
    report
}

async fn look_in_advisories(fleet: &Fleet, report: &mut Report) {
    let mut unrecorded: HashSet<_> = report.gone.iter().copied().collect();
    unrecorded.retain(|sequence| !report.recorded.contains(sequence));
    let capture = ackwise_dlq::advisory_stream_name(report.stream, CONSUMER);
    let info = fleet.insist(&format!("STREAM.INFO.{capture}"), json!({})).await;
    let last = if unrecorded.is_empty() { 0 } else { info["state"]["last_seq"].as_u64().unwrap() };
    for sequence in 1..=last {
        let Some(advisory) = stored_payload(fleet, &capture, sequence).await else { continue };
        let advisory: Value = serde_json::from_slice(&advisory).unwrap();
        report.overlooked +=
            usize::from(unrecorded.remove(&advisory["stream_seq"].as_u64().unwrap()));
    }
}

async fn look_in_stream(fleet: &Fleet, report: &mut Report) {
    for sequence in std::mem::take(&mut report.gone) {
        match stored_payload(fleet, report.stream, sequence).await {
            Some(_) => report.left_in_stream.push(sequence),
            None => report.gone.push(sequence),
        }
    }
}

async fn stored_payload(fleet: &Fleet, stream: &str, sequence: u64) -> Option<Vec<u8>> {
    let (request, body) = (format!("STREAM.MSG.GET.{stream}"), json!({ "seq": sequence }));
    let mut answer = Value::Null;
    crate::support::until(&request, async || {
        answer = fleet.jetstream.request(request.clone(), &body).await.unwrap_or_default();
        answer["message"].is_object() || answer["error"]["err_code"] == NO_MESSAGE
    })
    .await;
    Some(BASE64_STANDARD.decode(answer["message"]["data"].as_str()?).unwrap())
}

pub(super) fn print(reports: &[Report]) {
    let row = |name: &str, figure: fn(&Report) -> usize| {
        let figures: String = reports.iter().map(|r| format!("{:>11}", figure(r))).collect();
        println!("{name:<36}{figures}");
    };
    let streams: String = reports.iter().map(|report| format!("{:>11}", report.stream)).collect();
    println!("{:<36}{streams}", "");
    row("confirmed", |report| report.confirmed);
    row("completed", |report| report.completed);
    row("  repeated side effects", |report| report.repeated);
    row("parked by a worker", |report| report.parked_by_worker);
    row("parked by the service", |report| report.parked_by_service);
    row("  parked though they could succeed", |report| report.good_parked);
    row("  parked and also completed", |report| report.falsely_parked);
    row("  with two entries", |report| report.parked_twice);
    row("neither, and still in the stream", |report| report.left_in_stream.len());
    row("neither, and gone", |report| report.gone.len());
    row("  though an advisory was captured", |report| report.overlooked);
}
