use crate::{CAPTURED, STREAMS, WRITTEN, input};
use ackwise_snapshot::{Saved, duration};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use std::time::Duration;

/// Text that the readers give a meaning to, and numbers at the edges of their types.
const SPLICES: &str = "(\\{|\\}|\\[|\"|:|, |\n|\\.\\.\\.| \\(99999999999 total\\)|never|unlimited|-1|0|\
    18446744073709551616|1e308|19999y|9999-12-31T23:59:59Z|---|kind: |&a|\\*a|null|µ|\u{1b}\\[|(?s:.)){0,3}";

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_output_is_read_or_refused_in_one_line(
        name in select([&CAPTURED[..], &WRITTEN, &STREAMS].concat()),
        edits in prop::collection::vec((any::<Index>(), 0..12_usize, SPLICES), 1..4),
    ) {
        let mut bytes = input(name).into_bytes();
        for (place, cut, splice) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + cut).min(bytes.len()), splice.bytes());
        }
        match Saved::read(bytes.as_slice()) {
            Ok(saved) => prop_assert_ne!(saved, Saved::default()),
            Err(error) => {
                let message = error.to_string();
                prop_assert!(message.len() > 10 && !message.contains(['\n', '\x1b']), "{message:?}");
            }
        }
    }

    #[test]
    fn a_duration_survives_being_written(nanos in any::<i64>(), shift in 0..63) {
        let time = Duration::from_nanos(nanos.unsigned_abs() >> shift >> 1);
        prop_assert_eq!(duration::parse(&duration::format(time)), Ok(time));
    }

    #[test]
    fn text_that_reads_as_a_duration_has_a_unit(text in "[0-9]{0,20}(\\.[0-9]{0,3})?(y|d|h|m|s|ms|µs|e9|-| ){0,3}") {
        if let Ok(time) = duration::parse(&text) {
            prop_assert!(time.is_zero() || text.contains(['y', 'd', 'h', 'm', 's']));
        }
    }
}
