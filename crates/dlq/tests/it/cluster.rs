//! Three nodes.

use crate::support::{DLQ, PATIENCE, Rig, entries, eventually, letter, replay_all};
use ackwise_dlq::{DeadLetters, Options};
use ackwise_sandbox::testing;
use futures_util::future::join_all;
use serde_json::{Value, json};

#[tokio::test]
async fn entries_are_replicated_and_stay_single_across_leader_changes() {
    let rig = Rig::on(testing::cluster(), json!({ "num_replicas": 3 })).await;
    let open = async || DeadLetters::open(&rig.js, "ORDERS", &Options::default()).await.ok();
    let writers = [eventually("a writer", open).await, eventually("a writer", open).await];
    let park_all = |writer: &DeadLetters| {
        let writer = writer.clone();
        async move {
            for sequences in (1..=200).collect::<Vec<_>>().chunks(20) {
                let park = |&n| {
                    let writer = &writer;
                    eventually("parking", async move || writer.park(letter(n)).await.ok())
                };
                join_all(sequences.iter().map(park)).await;
            }
        }
    };
    let step_down = async {
        for _ in 0..2 {
            rig.info(DLQ).await;
            let _ =
                rig.js.request::<_, _, Value>(format!("STREAM.LEADER.STEPDOWN.{DLQ}"), &()).await;
        }
    };
    tokio::join!(park_all(&writers[0]), park_all(&writers[1]), step_down);

    let mut found: Vec<_> =
        entries(&writers[0]).await.iter().map(|e| e.letter.origin.sequence).collect();
    found.sort_unstable();
    assert!(found.iter().copied().eq(1..=200), "{found:?}");

    eventually("the replay", async || replay_all(&writers[1]).await.ok()).await;
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (200, 0));

    let service = rig.serve().await;
    rig.advise("MAX_DELIVERIES", 200).await;
    service.caught_up(PATIENCE).await.unwrap();
    for stream in [DLQ, "ACKWISE_AUDIT_ORDERS", "ACKWISE_ADVISORIES_shipping@ORDERS"] {
        assert_eq!(rig.info(stream).await["config"]["num_replicas"], 3, "{stream}");
    }
    assert_eq!(rig.count(DLQ).await, 1);
}

#[tokio::test]
async fn a_refused_copy_is_never_taken_as_stored() {
    let settings = json!({ "num_replicas": 3, "max_msgs": 1, "discard": "new" });
    let rig = Rig::on(testing::cluster(), settings).await;
    let options = Options { max_entries: Some(2), ..Options::default() };
    let dead_letters = DeadLetters::open(&rig.js, "ORDERS", &options).await.unwrap();
    for sequence in 1..=2 {
        eventually("parking", async || dead_letters.park(letter(sequence)).await.ok()).await;
    }
    for _ in 0..2 {
        assert!(dead_letters.park(letter(3)).await.is_err());
    }

    // The server may remember the id of the copy that it refuses here.
    assert_eq!(replay_all(&dead_letters).await.unwrap().failed, 1);
    rig.edit("ORDERS", json!({ "max_msgs": -1 })).await;
    eventually("the replay", async || {
        replay_all(&dead_letters).await.ok().filter(|r| r.failed == 0)
    })
    .await;
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (2, 0));
}
