//! A diagnosis as a page for a terminal.

use crate::words::{count, rate, roughly_seconds};
use crate::{Diagnosed, Diagnosis, Finding, Reading, Recovery, Severity, Verdict};
use ackwise_text::printable;
use std::fmt::{self, Formatter};

const WIDTH: usize = 100;

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        // Among many, a consumer with nothing wrong gets one line.
        let is_brief = |one: &&Diagnosed| {
            self.consumers.len() > 1
                && one.severity() <= Some(Severity::Note)
                && one.verdict() == Verdict::Fine
                && one.recovery.is_none()
        };
        let (brief, full): (Vec<_>, Vec<_>) = self.consumers.iter().partition(is_brief);
        let mut page = Vec::new();
        for one in full {
            consumer(&mut page, one);
            page.push(String::new());
        }
        page.extend(brief.into_iter().map(headline));
        // Names and server messages are other people's text.
        let page: Vec<_> = page.iter().map(|line| printable(line)).collect();
        f.write_str(page.join("\n").trim_end())
    }
}

fn headline(one: &Diagnosed) -> String {
    let names: Vec<_> =
        [&one.account, &one.stream, &one.name].into_iter().flatten().cloned().collect();
    let title = if names.is_empty() { "Consumer".into() } else { names.join(" > ") };
    format!("{title}: {}. {}", one.trend.to_string().to_uppercase(), one.summary)
}

fn consumer(page: &mut Vec<String>, one: &Diagnosed) {
    page.push(headline(one));
    type Counter = fn(&Reading) -> Option<u64>;
    let counters: [(&str, Counter); 4] = [
        ("num_pending", |reading| reading.num_pending),
        ("num_ack_pending", |reading| reading.num_ack_pending),
        ("num_redelivered", |reading| reading.num_redelivered),
        ("num_waiting", |reading| reading.num_waiting),
    ];
    for (label, counter) in counters {
        let values: Vec<_> = one.snapshots.iter().filter_map(counter).map(count).collect();
        row(page, label, &values.join(" -> "));
    }
    if let Some(flow) = one.flow
        && let Some(seconds) = flow.seconds
    {
        let moves =
            [("arrived", flow.arrived), ("settled", flow.settled), ("repeated", flow.redeliveries)];
        let moves = moves
            .into_iter()
            .filter_map(|(verb, count)| Some(format!("{verb} {}", rate(flow.per_second(count)?))));
        let mut moves: Vec<_> = moves.collect();
        moves.extend(
            (!flow.exact && !moves.is_empty()).then(|| "estimated: sequences are skipped".into()),
        );
        row(page, &format!("in {}", roughly_seconds(seconds)), &moves.join(", "));
    }
    if let Some(sample) = &one.sample {
        let heard = [
            ("acks", sample.acks),
            ("plain NAKs", sample.plain_naks),
            ("delayed NAKs", sample.delayed_naks),
            ("terms", sample.terms),
            ("heartbeats", sample.heartbeats),
            ("exhausted", sample.exhausted),
        ];
        row(page, "sample", &heard.map(|(what, n)| format!("{what} {}", count(n))).join(", "));
    }
    if let Some(settings) = &one.settings {
        row(page, "settings", &settings.pairs().map(|(key, it)| format!("{key} {it}")).join(", "));
    }
    one.findings.iter().for_each(|found| finding(page, found));
    one.recovery.iter().for_each(|since| recovery(page, since));
}

fn finding(page: &mut Vec<String>, finding: &Finding) {
    let causes: Vec<_> = finding.causes.iter().map(ToString::to_string).collect();
    let causes =
        if causes.is_empty() { String::new() } else { format!(" ({})", causes.join(", ")) };
    page.extend([String::new(), format!("  {}: {}{causes}", finding.severity, finding.code)]);
    row(page, "  Seen", &finding.evidence);
    finding.measure.iter().for_each(|text| row(page, "  Undecided", text));
    finding.what_to_do.iter().for_each(|text| row(page, "  Do", text));
    finding.will_not_help.iter().for_each(|text| row(page, "  Will not help", text));
    // Commands stay on one line, so that they can be pasted.
    page.extend(finding.commands.iter().map(|command| labelled("  Run", command)));
    page.extend(finding.rollback.iter().map(|command| labelled("  Roll back", command)));
}

fn recovery(page: &mut Vec<String>, recovery: &Recovery) {
    page.extend([String::new(), "  Since the earlier evidence".into()]);
    recovery.changes.iter().for_each(|change| row(page, "  Changed", change));
    for check in &recovery.checks {
        let label = match check.passed {
            Some(true) => "  Passed",
            Some(false) => "  FAILED",
            None => "  Cannot tell",
        };
        row(page, label, &format!("{}: {}", check.name, check.evidence));
    }
    let resolved: Vec<_> = recovery.resolved.iter().map(ToString::to_string).collect();
    row(page, "  Resolved", &resolved.join(", "));
    recovery.left_to_you.iter().for_each(|text| row(page, "  Check by hand", text));
}

fn labelled(label: &str, text: &str) -> String {
    format!("  {label:<17}{text}")
}

/// Adds nothing for empty text.
fn row(page: &mut Vec<String>, label: &str, text: &str) {
    let (first, rest) = (labelled(label, ""), labelled("", ""));
    let options = textwrap::Options::new(WIDTH).initial_indent(&first).subsequent_indent(&rest);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    if !text.is_empty() {
        page.extend(textwrap::wrap(text, options).into_iter().map(Into::into));
    }
}
