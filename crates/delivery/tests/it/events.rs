//! Any order of events, under any policy. The referee checks each action as it comes.

use crate::referee::Referee;
use crate::{MS, ms, seeded};
use ackwise_delivery::{ConsumerSettings, Nanos, OnFailure, Outcome, Policy, Prefetch, PullEnd};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

#[derive(Clone, Debug)]
enum Event {
    Arrive(u32, u32),
    Start,
    Finish(Index, Outcome),
    /// A handler returns after it was cancelled.
    FinishLate(Index),
    Copy(Index, bool),
    Wait(Nanos),
    EndPull(PullEnd),
    RoundTrip(u64),
    ServerClock(Nanos),
    ShutDown(u64),
    Connect,
    Disconnect,
    /// The process stands still, and misses its timers.
    Stall(Nanos),
    Edit(ConsumerSettings),
}

fn consumers() -> impl Strategy<Value = ConsumerSettings> + Clone {
    let deadline = select(vec![40, 300, 30_000]).prop_map(ms);
    (deadline.clone(), vec(deadline, 0..3), prop::option::of(1..5u32)).prop_map(
        |(ack_wait, backoff, max_deliver)| ConsumerSettings {
            ack_wait,
            backoff,
            max_deliver,
            max_ack_pending: None,
        },
    )
}

fn policies() -> impl Strategy<Value = Policy> {
    let prefetch = select(vec![Prefetch::Adaptive, Prefetch::Buffer(4), Prefetch::Batch(3)]);
    let on_failure = select(vec![OnFailure::Delay, OnFailure::Nak, OnFailure::Silence]);
    let any_policy = (prefetch, on_failure, any::<[bool; 3]>()).prop_map(
        |(prefetch, on_failure, [heartbeats, paced_naks, parks])| Policy {
            prefetch,
            on_failure,
            heartbeats,
            paced_naks,
            parks,
            ..Policy::default()
        },
    );
    let base = prop_oneof![Just(Policy::default()), any_policy];
    (base, 1..5u32, prop::option::of(1..5u32), select(vec![100, 5000])).prop_map(
        |(base, concurrency, max_attempts, timeout)| Policy {
            concurrency,
            max_attempts,
            handler_timeout: ms(timeout),
            ..base
        },
    )
}

fn spans() -> impl Strategy<Value = Nanos> {
    prop_oneof![4 => 0..MS, 4 => 0..60 * MS, 1 => 0..2500 * MS]
}

/// What happens to a worker on a healthy machine and network.
fn calm_events() -> impl Strategy<Value = Event> {
    let attempt = prop_oneof![5 => 1..6u32, 1 => 10..17u32];
    let outcome = prop_oneof![
        3 => select(vec![Outcome::Success, Outcome::Retry]),
        1 => select(vec![Outcome::Permanent, Outcome::Abandon]),
        1 => (0..100u64).prop_map(|delay| Outcome::RetryAfter(ms(delay))),
    ];
    let end = prop_oneof![
        (0..6u32).prop_map(|unused| PullEnd::Expired { unused }),
        (0..6u32).prop_map(|batch| PullEnd::Refused { batch }),
        Just(PullEnd::AllDropped),
    ];
    prop_oneof![
        24 => (attempt, select(vec![0, 100, 8 << 20])).prop_map(|(a, b)| Event::Arrive(a, b)),
        24 => Just(Event::Start),
        18 => (any::<Index>(), outcome).prop_map(|(i, outcome)| Event::Finish(i, outcome)),
        3 => any::<Index>().prop_map(Event::FinishLate),
        9 => (any::<Index>(), any::<bool>()).prop_map(|(i, stored)| Event::Copy(i, stored)),
        18 => spans().prop_map(Event::Wait),
        6 => end.prop_map(Event::EndPull),
        2 => (0..30u64).prop_map(Event::RoundTrip),
        2 => any::<Nanos>().prop_map(Event::ServerClock),
        3 => Just(Event::Connect),
        1 => (0..3000u64).prop_map(Event::ShutDown),
    ]
}

fn all_events() -> impl Strategy<Value = Event> {
    prop_oneof![
        30 => calm_events(),
        1 => Just(Event::Disconnect),
        2 => spans().prop_map(Event::Stall),
        1 => consumers().prop_map(Event::Edit),
    ]
}

fn apply(referee: &mut Referee, event: Event) {
    let pick = |index: Index, length| (length > 0).then(|| index.index(length));
    let now = referee.now;
    referee.is_undisturbed &=
        !matches!(event, Event::Disconnect | Event::Stall(_) | Event::Edit(_));
    match event {
        Event::Arrive(attempt, bytes) => referee.arrive(attempt, bytes),
        Event::Start => drop(referee.start()),
        Event::Finish(index, outcome) => {
            if let Some(place) = pick(index, referee.running.len()) {
                referee.finish(place, outcome);
            }
        }
        Event::FinishLate(index) => {
            if let Some(place) = pick(index, referee.cancelled.len()) {
                let id = referee.cancelled[place];
                assert!(!referee.worker.handle_outcome(now, id, Outcome::Success));
            }
        }
        Event::Copy(index, is_stored) => {
            if let Some(place) = pick(index, referee.parking.len()) {
                referee.copy(place, is_stored);
            }
        }
        Event::Wait(nanos) => referee.wait(nanos),
        Event::EndPull(end) => referee.worker.handle_pull_end(now, end),
        Event::RoundTrip(millis) => referee.worker.handle_round_trip(ms(millis)),
        Event::ServerClock(time) => referee.worker.handle_server_clock(now, time),
        Event::ShutDown(grace) => referee.shut_down(ms(grace)),
        Event::Connect => {
            referee.awaits_connection = false;
            referee.worker.handle_connected(now);
        }
        Event::Disconnect => {
            referee.awaits_connection = true;
            referee.worker.handle_disconnected();
        }
        Event::Stall(nanos) => referee.now += nanos,
        Event::Edit(consumer) => {
            referee.worker.handle_consumer(now, &consumer);
            referee.consumer = consumer;
        }
    }
    referee.act();
}

fn play(policy: Policy, consumer: ConsumerSettings, events: Vec<Event>) -> Referee {
    let mut referee = Referee::new(policy, consumer);
    events.into_iter().for_each(|event| apply(&mut referee, event));
    referee
}

/// Whatever came before, a shutdown ends, even if no handler returns and no copy is stored.
fn assert_stops(mut referee: Referee, copies_are_stored: bool) {
    referee.shut_down(ms(200));
    for _ in 0..4 {
        while !referee.parking.is_empty() {
            referee.copy(0, copies_are_stored);
        }
        referee.wait(500 * MS);
    }
    assert!(referee.worker.is_stopped());
    assert!(referee.accounts.iter().all(|account| account.ending.is_some()));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn in_calm_no_deadline_passes_and_every_delivery_ends_once(
        policy in policies(), consumer in consumers(), events in vec(calm_events(), 0..120),
        copies_are_stored: bool,
    ) {
        assert_stops(play(policy, consumer, events), copies_are_stored);
    }

    #[test]
    fn through_stalls_edits_and_disconnections_every_delivery_ends_once(
        policy in policies(), consumer in consumers(), events in vec(all_events(), 0..120),
        copies_are_stored: bool,
    ) {
        assert_stops(play(policy, consumer, events), copies_are_stored);
    }

    #[test]
    fn whatever_came_before_a_worker_with_nothing_to_do_pulls_again(
        policy in policies(), consumer in consumers(), mut events in vec(all_events(), 0..120),
    ) {
        events.retain(|event| !matches!(event, Event::ShutDown(_)));
        let mut referee = play(policy, consumer, events);
        while referee.worker.unsettled() > 0 {
            while referee.start() || !referee.running.is_empty() {
                referee.finish(0, Outcome::Success);
            }
            while !referee.parking.is_empty() {
                referee.copy(0, true);
            }
            referee.wait(100 * MS);
        }
        // Its open pulls get no answer at all.
        referee.pulls.clear();
        if referee.worker.is_wedged() {
            referee.start();
        }
        for _ in 0..2 {
            apply(&mut referee, Event::Connect);
            referee.wait(35_000 * MS);
        }
        prop_assert!(!referee.pulls.is_empty());
    }
}
