//! The six steps.

use super::receipts::Event;
use super::stage::Stage;
use super::{KeyResult, Record, Step};
use crate::words::{counted, roughly};
use crate::{Error, Settings};
use ackwise_delivery::ConsumerSettings;
use ackwise_dlq::{Entry, Payloads, Service};
use ackwise_snapshot::{Change, Target};
use futures_util::TryStreamExt;
use serde_json::Value;
use std::time::Duration;

/// How long to wait for what should happen at once, on however busy a machine.
const PATIENCE: Duration = Duration::from_secs(60);
/// The user's worker may go through a whole retry schedule.
const POISON_PATIENCE: Duration = Duration::from_secs(15 * 60);

/// How the first attempt of a message is treated.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    Prompt,
    Held,
    /// Also until a second attempt has been answered, which a busy machine can delay.
    HeldUntilRepeated,
}

/// What became of one message.
struct Fate {
    result: KeyResult,
    is_acked: bool,
    repeated_after: Option<Duration>,
}

pub(super) async fn play(
    stage: &mut Stage<'_>,
    record: &mut Record,
    on_step: &mut impl FnMut(&Step),
) -> Result<(), Error> {
    let drill = stage.drill;
    let Record { steps, keys, .. } = record;
    let mut step = |name: &str, passed: bool, evidence: String| {
        steps.push(Step { name: name.into(), passed, evidence });
        steps.last().into_iter().for_each(&mut *on_step);
        passed
    };
    let service = stage.build().await?;
    stage.start_worker(&service, true).await?;

    let Fate { result, is_acked, .. } = send(stage, "normal", Timing::Prompt).await?;
    let before = stage.snapshot("before.json").await?;
    let edits = differences(&drill.settings, &before);
    let evidence = match (is_acked, edits.is_empty()) {
        (false, _) => format!("{}, and no ack.", tally(&result)),
        (_, false) => format!("The server has other settings than were asked for: {edits}."),
        _ => format!("{}, and an ack.", tally(&result)),
    };
    let passed = is_acked && result.effects == 1 && edits.is_empty();
    keys.push(result);
    if !step("normal-delivery", passed, evidence) {
        return stage.snapshot("after.json").await.map(drop);
    }

    let Fate { result, is_acked, repeated_after } =
        send(stage, "late", Timing::HeldUntilRepeated).await?;
    let held = format!("Held {} with no heartbeat", roughly(drill.hold));
    let again = repeated_after.map_or("never".into(), |time| format!("after {}", roughly(time)));
    let evidence = format!(
        "{held}, against a deadline of {}: delivered again {again}.",
        roughly(before.deadline(1))
    );
    let is_repeated = step("late-ack-redelivered", repeated_after.is_some(), evidence);
    let evidence = match result.effects {
        2.. => format!("{}: the second attempt did the work again.", tally(&result)),
        _ => format!("{}, and {} ack.", tally(&result), if is_acked { "an" } else { "no" }),
    };
    step("no-repeated-effect", is_repeated && is_acked && result.effects == 1, evidence);
    keys.push(result);

    stage.configure(&drill.proposed).await?;
    let changed = stage.snapshot("changed.json").await?;
    stage.folder.write("settings.diff", &settings_diff(stage, &before, &changed))?;
    let Fate { result, is_acked, .. } = send(stage, "changed", Timing::Held).await?;
    // Without a pull open nothing is redelivered, so the count alone would prove nothing.
    let is_in_time = changed.deadline(1) > drill.hold;
    let is_applied = differences(&drill.proposed, &changed).is_empty();
    let evidence = format!(
        "Read back: {}. {held}{}: {}.",
        Some(differences(&before, &changed))
            .filter(|it| !it.is_empty())
            .unwrap_or("no change".into()),
        if is_in_time { "" } else { ", which is still past the deadline" },
        tally(&result),
    );
    let is_clean = is_acked && (result.deliveries, result.effects) == (1, 1);
    step("change-stops-redelivery", is_applied && is_in_time && is_clean, evidence);
    keys.push(result);

    let (passed, evidence) = poison(stage, &service).await?;
    step("poison-parked", passed, evidence);

    stage.configure(&before).await?;
    let left = differences(&before, &stage.snapshot("after.json").await?);
    let evidence = match left.is_empty() {
        true => "The earlier settings read back from the server.".into(),
        false => format!("Still changed: {left}."),
    };
    step("rollback", left.is_empty(), evidence);
    service.stop().await;
    Ok(())
}

/// Publishes one message, and follows it until the server has settled it.
async fn send(stage: &mut Stage<'_>, label: &str, timing: Timing) -> Result<Fate, Error> {
    let key = format!("drill-{label}-{}", stage.names.id);
    let (sequence, receipts) = (stage.next_sequence().await?, stage.receipts.clone());
    let (deliveries, effects) =
        (stage.counters().await?.deliveries, stage.effects(&key, sequence).await?);
    receipts.hold((timing != Timing::Prompt).then_some(sequence));
    stage.publish(&key, stage.drill.payload.replace("{key}", &key), false).await?;
    let has = |event| !receipts.of(sequence, event).is_empty();
    if !stage.until(PATIENCE, async |_| Ok(has(Event::Delivered))).await? {
        let cause = "it took no message in a minute; it must connect to $NATS_URL and pull from \
                     $ACKWISE_CONSUMER on $ACKWISE_STREAM";
        return Err(Error::failed("the worker", cause));
    }
    let patience = PATIENCE + stage.drill.hold;
    if timing != Timing::Prompt {
        stage.until(stage.drill.hold, async |_| Ok(false)).await?;
    }
    if timing == Timing::HeldUntilRepeated {
        let verdicts = || [Event::Ack, Event::Nak, Event::Term].into_iter().any(has);
        stage.until(patience, async |_| Ok(verdicts())).await?;
    }
    receipts.hold(None);
    // Every attempt must have ended, or a repeated effect could come after the count.
    let have_all_ended = || {
        let ends = [Event::Ack, Event::Nak, Event::Term].map(|it| receipts.of(sequence, it).len());
        ends.iter().sum::<usize>() >= receipts.of(sequence, Event::Delivered).len()
    };
    let is_settled = settled(stage, patience).await?;
    stage.until(patience, async |_| Ok(!is_settled || have_all_ended())).await?;
    let arrivals = receipts.of(sequence, Event::Delivered);
    let gap = arrivals
        .first()
        .zip(arrivals.get(1))
        .map(|(first, second)| second.at.duration_since(first.at));
    Ok(Fate {
        result: KeyResult {
            deliveries: stage.counters().await?.deliveries.saturating_sub(deliveries),
            effects: stage.effects(&key, sequence).await? - effects,
            key,
            sequence,
        },
        is_acked: is_settled && has(Event::Ack),
        repeated_after: gap.map(|gap| gap.unsigned_abs()),
    })
}

async fn settled(stage: &mut Stage<'_>, limit: Duration) -> Result<bool, Error> {
    let is_idle = async |stage: &Stage<'_>| {
        stage.counters().await.map(|it| (it.num_pending, it.num_ack_pending) == (0, 0))
    };
    stage.until(limit, is_idle).await
}

async fn poison(stage: &mut Stage<'_>, service: &Service) -> Result<(bool, String), Error> {
    let drill = stage.drill;
    let own_poison = drill.worker.as_ref().and_then(|worker| worker.poison.as_ref());
    let is_stand_in = drill.worker.is_some() && own_poison.is_none();
    if is_stand_in {
        stage.start_worker(service, false).await?;
    }
    let key = format!("drill-poison-{}", stage.names.id);
    let payload = own_poison.unwrap_or(&drill.payload).replace("{key}", &key);
    let sequence = stage.publish(&key, payload.clone(), own_poison.is_none()).await?;
    let receipts = stage.receipts.clone();
    let count = |event| receipts.of(sequence, event).len() as u64;
    // The server counts a stored message as pending a moment after it confirms it.
    stage.until(PATIENCE, async |_| Ok(count(Event::Delivered) > 0)).await?;
    if !settled(stage, POISON_PATIENCE).await? {
        let attempts = counted(count(Event::Delivered), "attempt");
        return Ok((false, format!("It is still being retried, after {attempts}.")));
    }
    // An ack raises no advisory: a worker that acks must have parked the message itself.
    let is_acked = count(Event::Ack) > 0;
    let has_arrived =
        async |stage: &Stage<'_>| Ok(advisory(stage, service, sequence).await.is_some());
    stage.until(if is_acked { Duration::ZERO } else { PATIENCE }, has_arrived).await?;
    let failed = |cause: ackwise_dlq::Error| Error::failed("reading the dead letters", cause);
    service.caught_up(PATIENCE).await.map_err(failed)?;
    let entries = service.dead_letters().entries(Payloads::Read);
    let mut entries: Vec<Entry> = entries.try_collect().await.map_err(failed)?;
    entries.retain(|entry| entry.letter.origin.sequence == sequence);
    let advisory = advisory(stage, service, sequence).await;
    stage.folder.write_json("advisory.json", &advisory)?;

    let is_whole = entries.iter().all(|entry| entry.letter.payload == payload);
    let kind = advisory.as_ref().and_then(|it| it["type"].as_str()?.rsplit('.').next());
    let evidence = format!(
        "{}, {}, and {}{}.{}",
        counted(count(Event::Delivered), "attempt"),
        match kind {
            Some(kind) => format!("a {kind} advisory"),
            None if is_acked => "an ack and so no advisory".into(),
            None => "no advisory".into(),
        },
        counted(entries.len() as u64, "dead letter"),
        if is_whole { "" } else { " without its payload" },
        if is_stand_in {
            " The built-in worker took this step: give --poison to test yours."
        } else {
            ""
        },
    );
    Ok((entries.len() == 1 && is_whole && (advisory.is_some() || is_acked), evidence))
}

/// The captured advisory that gives this message up.
async fn advisory(stage: &Stage<'_>, service: &Service, sequence: u64) -> Option<Value> {
    for capture in &service.plan().captures {
        let stream =
            stage.context.get_stream_no_info(service.plan().stream_of(capture)).await.ok()?;
        let stored = stream.get_last_raw_message_by_subject(&capture.subject).await.ok();
        let advisory = stored.and_then(|it| serde_json::from_slice::<Value>(&it.payload).ok());
        if advisory.as_ref().is_some_and(|advisory| advisory["stream_seq"] == sequence) {
            return advisory;
        }
    }
    None
}

fn tally(result: &KeyResult) -> String {
    let noun = if result.deliveries == 1 { "delivery" } else { "deliveries" };
    let effects = counted(result.effects.max(0) as u64, "side effect");
    format!("{} {noun}, {effects}", result.deliveries)
}

fn differences(old: &ConsumerSettings, new: &ConsumerSettings) -> String {
    Settings::from(old).changes_to(&new.into()).join(", ")
}

/// The change as the server took it and, for a real consumer, the commands that make it there.
fn settings_diff(stage: &Stage, before: &ConsumerSettings, changed: &ConsumerSettings) -> String {
    let mut lines = Settings::from(before).changes_to(&changed.into());
    let change = stage.drill.original.as_ref().and_then(|it| {
        let (stream, consumer) = (it.stream_name.as_deref()?, it.name.as_deref()?);
        Change::new(Target { stream, consumer, config: it.config.as_ref() }, &it.settings, changed)
    });
    lines.extend(change.map(|change| format!("\n{change}")));
    lines.join("\n")
}
