//! The rules of a comparison, and how it is told.

use crate::support::{latency, results, says, set, variants};
use ackwise_experiment::compare::{Change, Choice, Comparison, Doubt, Finding, Margin, Options};
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::{Engine, Machine, Results, Run, Verdict};

fn gate(metrics: &[&str]) -> Options {
    let metrics = metrics.iter().map(|choice| choice.parse().unwrap()).collect();
    Options { gate: true, metrics, ..Options::default() }
}

/// Today against a proposal. The seed decides a fifth of the latency, and noise a little.
fn trial(factor: f64, change: impl Fn(bool, u32, &mut Run)) -> Results {
    results(&variants(&["proposal"]), |case, repeat, run| {
        let (luck, noise) =
            (1.0 + 0.1 * f64::from(repeat), 1.0 + 0.002 * f64::from(repeat) * case as f64);
        latency(run, 20.0 * luck * noise * if case == 1 { factor } else { 1.0 });
        change(case == 1, repeat, run);
    })
}

fn row(comparison: &Comparison, metric: Metric) -> &Change {
    comparison.pairs[0].metrics.iter().find(|change| change.metric == metric).unwrap()
}

fn told(comparison: &Comparison, results: &Results) -> String {
    let text = ackwise_report::comparison(comparison, results, None).terminal();
    assert!(text.lines().all(|line| line.chars().count() <= 100), "too wide:\n{text}");
    text
}

#[test]
fn a_tenth_is_better_or_worse_and_a_hundredth_is_the_same() {
    for (factor, finding, verdict) in [
        (0.9, Finding::Better, Verdict::Passed),
        (1.01, Finding::Same, Verdict::Passed),
        (1.1, Finding::Worse, Verdict::Failed),
    ] {
        let results = trial(factor, |_, _, _| {});
        let comparison = Comparison::within(&results, 0, &gate(&[]));
        assert_eq!(row(&comparison, LatencyP50).finding, finding);
        assert_eq!(row(&comparison, Goodput).finding, Finding::Same);
        assert_eq!((comparison.pairs[0].finding, comparison.verdict), (finding, verdict));
        says(&told(&comparison, &results), "Changed consumer.max_ack_pending 1000 → 100");
    }
}

#[test]
fn runs_are_paired_only_when_they_share_their_seeds() {
    let results = trial(1.1, |proposal, _, run| run.seed += 100 * u64::from(proposal));
    let comparison = Comparison::within(&results, 0, &gate(&["latency_p50_ms"]));
    assert!(!comparison.pairs[0].paired);
    assert_eq!(comparison.verdict, Verdict::Unknown);
    let repeats = row(&comparison, LatencyP50).repeats_needed.unwrap();
    says(&told(&comparison, &results), &format!("about {repeats} repeats would settle it"));
    assert_eq!(Comparison::within(&results, 0, &Options::default()).verdict, Verdict::Passed);
}

#[test]
fn a_gate_judges_its_metrics_by_their_margins() {
    let results = trial(1.1, |_, _, _| {});
    let verdict = |metrics| Comparison::within(&results, 0, &gate(metrics)).verdict;
    assert_eq!(verdict(&["goodput"]), Verdict::Passed);
    assert_eq!(verdict(&["latency_p50_ms=15%"]), Verdict::Passed);
    assert_eq!(verdict(&["latency_p50_ms=3ms"]), Verdict::Passed);
    assert_eq!(verdict(&["latency_p50_ms=1ms"]), Verdict::Failed);
    assert_eq!(verdict(&["recovery_ms"]), Verdict::Unknown);
}

#[test]
fn nothing_is_better_while_it_does_more_harm() {
    for harm in [GoodDeadLetters, Unfinished, PublishFailed] {
        let results =
            trial(0.5, |proposal, repeat, run| set(run, harm, f64::from(proposal && repeat == 1)));
        let comparison = Comparison::within(&results, 0, &gate(&["latency_p50_ms"]));
        assert_eq!(row(&comparison, LatencyP50).doubt, Some(Doubt::Harm), "{harm}");
        assert_eq!(comparison.pairs[0].finding, Finding::Inconclusive);
        assert_eq!(comparison.verdict, Verdict::Unknown);
        says(&told(&comparison, &results), "(0.33 against 0)");

        let results = trial(0.5, |proposal, _, run| set(run, harm, 40.0 * f64::from(proposal)));
        let comparison = Comparison::within(&results, 0, &gate(&["latency_p50_ms"]));
        assert_eq!(
            (comparison.pairs[0].finding, comparison.verdict),
            (Finding::Worse, Verdict::Failed)
        );
    }
}

#[test]
fn one_lost_message_fails_even_in_an_invalid_run() {
    let results = trial(1.0, |proposal, repeat, run| {
        set(run, Lost, f64::from(proposal && repeat == 0));
        run.problems.push("Late.".into());
    });
    assert_eq!(Comparison::within(&results, 0, &Options::default()).verdict, Verdict::Failed);
}

#[test]
fn a_fall_to_zero_is_as_uncertain_as_its_baseline() {
    let results = trial(1.0, |proposal, repeat, run| {
        set(run, DuplicateEffects, if proposal { 0.0 } else { f64::from(40 + 5 * repeat) });
    });
    let comparison = Comparison::within(&results, 0, &Options::default());
    // 45 ± 4.303 × 5 / √3
    says(&told(&comparison, &results), "duplicate_effects 45 0 -45 -57.4 to -32.6 ±2.25 better");
}

#[test]
fn equal_losses_fail_without_being_called_a_difference() {
    let comparison =
        Comparison::within(&trial(1.0, |_, _, run| set(run, Lost, 3.0)), 0, &gate(&[]));
    assert_eq!((comparison.pairs[0].finding, comparison.verdict), (Finding::Same, Verdict::Failed));
}

#[test]
fn a_lower_bound_only_counts_against_its_own_side() {
    for (factor, open_side, finding) in [
        (2.0, true, Finding::Worse),
        (1.0, true, Finding::Inconclusive),
        (0.5, true, Finding::Inconclusive),
        (2.0, false, Finding::Inconclusive),
        (1.0, false, Finding::Inconclusive),
        (0.5, false, Finding::Better),
    ] {
        let results = trial(factor, |proposal, repeat, run| {
            run.lower_bounds.extend((proposal == open_side && repeat == 0).then_some(LatencyP99));
        });
        let comparison = Comparison::within(&results, 0, &Options::default());
        let p99 = row(&comparison, LatencyP99);
        assert_eq!(p99.finding, finding, "{factor} {open_side}");
        assert_eq!(p99.no_worse, !open_side && factor <= 1.0, "{factor} {open_side}");
    }
}

#[test]
fn an_invalid_run_or_a_single_one_settles_nothing() {
    let mut results =
        trial(3.0, |proposal, _, run| run.problems.extend(proposal.then(|| "Late.".into())));
    let comparison = Comparison::within(&results, 0, &Options::default());
    assert_eq!(
        (row(&comparison, LatencyP50).doubt, comparison.verdict),
        (Some(Doubt::Invalid), Verdict::Unknown)
    );

    results = trial(3.0, |_, _, _| {});
    results.cases.iter_mut().for_each(|case| case.runs.truncate(1));
    let comparison = Comparison::within(&results, 0, &gate(&[]));
    assert_eq!(
        (row(&comparison, LatencyP50).doubt, comparison.verdict),
        (Some(Doubt::OneRun), Verdict::Unknown)
    );
}

#[test]
fn two_runs_show_no_difference_and_pass_no_regression() {
    let mut results = trial(50.0, |_, _, _| {});
    results.cases.iter_mut().for_each(|case| case.runs.truncate(2));
    let comparison = Comparison::within(&results, 0, &gate(&["latency_p50_ms"]));
    assert_eq!(comparison.verdict, Verdict::Unknown);
    says(&told(&comparison, &results), "about 3 repeats would settle it");
}

#[test]
fn another_server_machine_or_load_is_not_comparable() {
    let before = results("repeats = 3", |_, _, _| {});
    let slower = results("repeats = 3", |_, _, run| latency(run, 4.0));
    type Edit = fn(&mut Results);
    let changes: [(&str, Edit); 6] = [
        ("another server version (2.15.3 → 2.9.10)", |r| {
            r.cases[0].server_version = Some("2.9.10".into())
        }),
        ("another server (throwaway → nats://a)", |r| {
            r.environment.server = Some("nats://a".into())
        }),
        ("another machine", |r| {
            r.environment.machine =
                Some(Machine { os: "linux".into(), arch: "arm".into(), cpu: None, cores: 2 });
        }),
        ("another load (load.backlog 0 → 9)", |r| r.cases[0].scenario.load.backlog = 9),
        ("have other contents", |r| r.cases[0].inputs_digest = "edited".into()),
        ("another engine (measured → predicted)", |r| r.engine = Engine::Model),
    ];
    for (reason, change) in changes {
        let mut after = slower.clone();
        change(&mut after);
        let comparison = Comparison::between(&before, &after, &Options::default());
        assert_eq!(comparison.verdict, Verdict::Unknown, "{reason}");
        says(&told(&comparison, &before), reason);
        let forced = Options { force: true, ..Options::default() };
        assert_eq!(Comparison::between(&before, &after, &forced).verdict, Verdict::Failed);
    }
    assert_eq!(Comparison::between(&before, &slower, &Options::default()).verdict, Verdict::Failed);
}

#[test]
fn cases_are_matched_by_name_and_a_gate_misses_none() {
    let before = results(&variants(&["a", "b"]), |_, _, _| {});
    let after = results(&variants(&["b", "c"]), |_, _, _| {});
    let comparison = Comparison::between(&before, &after, &gate(&[]));
    let names: Vec<&str> = comparison.pairs.iter().map(|pair| pair.candidate.as_str()).collect();
    assert_eq!((names, comparison.unmatched.concat()), (vec!["today", "b"], "ac".into()));
    assert_eq!(comparison.verdict, Verdict::Unknown);
}

#[test]
fn margins_are_read_as_people_write_them() {
    let margin = |text: &str| text.parse::<Choice>().map(|choice| choice.margin);
    assert_eq!(margin("goodput = 2 %"), Ok(Some(Margin::Share(0.02))));
    assert_eq!(margin("latency_p99_ms=1.5s"), Ok(Some(Margin::Amount(1_500.0))));
    assert_eq!(margin("good_dead_letters=3"), Ok(Some(Margin::Amount(3.0))));
    says(&margin("latency_p99").unwrap_err(), "did you mean `latency_p99_ms`");
    says(&margin("published").unwrap_err(), "neither better nor worse");
    says(&margin("goodput=-1").unwrap_err(), "write a margin like goodput=10%");
    says(&Margin::share("5").unwrap_err(), "write 5%");
}

#[test]
fn a_margin_is_shown_as_it_was_given() {
    let results = trial(1.1, |_, _, _| {});
    for (margin, shown) in [("250ms", "±250 ms"), ("12.5%", "±12.5%"), ("1000%", "±1,000%")] {
        let options = gate(&[&format!("latency_p99_ms={margin}")]);
        says(&told(&Comparison::within(&results, 0, &options), &results), shown);
    }
}

#[test]
fn a_steep_fall_is_not_rounded_to_all_of_it() {
    let results = trial(1.0, |proposal, _, run| latency(run, if proposal { 1.0 } else { 5e3 }));
    let comparison = Comparison::within(&results, 0, &gate(&["latency_p50_ms"]));
    let text = told(&comparison, &results);
    assert!(text.contains("-99.9%") && !text.contains("-100%"), "{text}");
}

#[test]
fn unequal_repeats_are_not_blamed_on_the_seeds() {
    let [five, three] = ["repeats = 5", "repeats = 3"].map(|text| results(text, |_, _, _| {}));
    let text = told(&Comparison::between(&five, &three, &Options::default()), &five);
    says(&text, "5 and 3, not paired: that takes the same number of repeats");
}
