//! Filters, purges and the audit trail.

use crate::support::{DLQ, Rig, entries, go_on, ids, letter, replay_all};
use ackwise_dlq::{AuditRecord, Filter, Job, Letter, Reason, Via};
use futures_util::TryStreamExt;
use serde_json::json;

fn of(filter: Filter) -> Job {
    Job { filter, who: "on call".into(), ..Job::default() }
}

#[tokio::test]
async fn each_filter_chooses_its_entries() {
    let rig = Rig::new().await;
    let dead_letters = rig.open().await;
    let mut billed = Letter { key: Some("k-2".into()), ..letter(2) };
    billed.origin.consumer = "billing".into();
    let (subject, error) = ("orders.paid.eu".into(), Some("card declined".into()));
    let declined = Letter { subject, error, reason: Reason::Permanent, ..letter(3) };
    for letter in [letter(1), billed, declined] {
        dead_letters.park(letter).await.unwrap();
    }
    let all = entries(&dead_letters).await;
    let any = Filter::default;
    for (filter, expected) in [
        (any(), &[1, 2, 3][..]),
        (Filter { ids: [3, 1].into(), ..any() }, &[1, 3]),
        (Filter { through: Some(2), ..any() }, &[1, 2]),
        (Filter { consumer: Some("billing".into()), ..any() }, &[2]),
        (Filter { subject: Some("orders.*".into()), ..any() }, &[1, 2]),
        (Filter { reason: Some(Reason::Permanent), ..any() }, &[3]),
        (Filter { via: Some(Via::Advisory), ..any() }, &[]),
        (Filter { key: Some("k-2".into()), ..any() }, &[2]),
        (Filter { key: Some("k".into()), ..any() }, &[]),
        (Filter { error: Some("declined".into()), ..any() }, &[3]),
        (Filter { since: Some(all[1].parked), ..any() }, &[2, 3]),
        (Filter { until: Some(all[1].parked), ..any() }, &[1]),
        (Filter { since: Some(all[1].parked), reason: Some(Reason::Exhausted), ..any() }, &[2]),
    ] {
        let chosen: Vec<_> = all.iter().filter(|e| filter.matches(e)).map(|e| e.id).collect();
        assert_eq!(chosen, expected, "{filter:?}");
        let counted = dead_letters.purge(&Job { dry_run: true, ..of(filter) }, go_on).await;
        assert_eq!(counted.unwrap().done, expected.len() as u64);
    }
}

#[tokio::test]
async fn a_purge_removes_exactly_what_was_chosen() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=12).await;
    let mut left: Vec<u64> = (1..=12).collect();
    for chosen in [&[4, 5][..], &[1, 2, 6], &[3, 7, 8], &[11, 12], &[9, 10]] {
        let filter = Filter { ids: chosen.iter().copied().collect(), ..Filter::default() };
        assert_eq!(dead_letters.purge(&of(filter), go_on).await.unwrap().done, chosen.len() as u64);
        left.retain(|id| !chosen.contains(id));
        assert_eq!(ids(&dead_letters).await, left);
    }
    assert!(!dead_letters.park(letter(1)).await.unwrap().already_there);
}

#[tokio::test]
async fn a_purge_spares_what_is_parked_meanwhile_and_what_it_cannot_read() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=2).await;
    rig.js.publish("ackwise.dlq.ORDERS._.note", "?".into()).await.unwrap().await.unwrap();
    rig.parked(3..=1500).await;
    let (job, late) = (Job::default(), 2001..=2300);
    let (started, is_started) = tokio::sync::watch::channel(false);
    let purge = dead_letters.purge(&job, |report| {
        started.send_replace(true);
        go_on(report)
    });
    let (report, _) = tokio::join!(purge, async {
        is_started.clone().wait_for(|is| *is).await.unwrap();
        rig.parked(late).await
    });
    let report = report.unwrap();
    assert_eq!((report.done, report.unreadable, rig.count(DLQ).await), (1500, 1, 301));
}

#[tokio::test]
async fn the_parts_of_a_large_entry_go_with_it() {
    let rig = Rig::on(ackwise_sandbox::testing::server_with("max_payload: 4096"), json!({})).await;
    let dead_letters = rig.open().await;
    let large = |sequence| Letter { payload: vec![7; 4096].into(), ..letter(sequence) };
    let first = dead_letters.park(large(1)).await.unwrap().id;
    dead_letters.park(large(10)).await.unwrap();
    dead_letters
        .purge(&of(Filter { ids: [first].into(), ..Filter::default() }), go_on)
        .await
        .unwrap();
    assert_eq!(entries(&dead_letters).await[0].letter, large(10));
    dead_letters.purge(&Job::default(), go_on).await.unwrap();
    assert_eq!(rig.count(DLQ).await, 0);
}

#[tokio::test]
async fn the_audit_trail_says_who_did_what_and_cannot_be_cut() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=6).await;
    let (ids, consumer) = ([2, 3, 5].into(), Some("shipping".into()));
    dead_letters.purge(&of(Filter { ids, consumer, ..Filter::default() }), go_on).await.unwrap();
    replay_all(&dead_letters).await.unwrap();

    let records: Vec<AuditRecord> =
        dead_letters.audit().await.unwrap().try_collect().await.unwrap();
    let removed = |action: &str| -> Vec<u64> {
        let records = records.iter().filter(|record| record.action == action);
        records.flat_map(|record| &record.ids).flat_map(|(first, last)| *first..=*last).collect()
    };
    assert_eq!((removed("purge"), removed("replay")), (vec![2, 3, 5], vec![1, 4, 6]));
    let (first, last) = (&records[0], records.last().unwrap());
    assert_eq!((&*first.who, &*first.phase, &*last.phase), ("on call", "started", "ended"));
    assert_eq!(first.request["consumer"], "shipping");
    assert!(first.run != last.run && first.at <= last.at && last.report.done == 3);

    let trail = rig.js.get_stream("ACKWISE_AUDIT_ORDERS").await.unwrap();
    assert!(trail.purge().await.is_err() && trail.delete_message(1).await.is_err());
}

#[tokio::test]
async fn nothing_is_removed_without_an_audit_record() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=2).await;
    let job = Job { limit: Some(1), ..Job::default() };
    dead_letters.purge(&job, go_on).await.unwrap();
    let records = rig.count("ACKWISE_AUDIT_ORDERS").await;
    rig.edit("ACKWISE_AUDIT_ORDERS", json!({ "max_msgs": records })).await;
    assert!(dead_letters.purge(&job, go_on).await.is_err());
    assert_eq!(ids(&dead_letters).await, [2]);
}
