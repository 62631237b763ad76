//! The pictures of a result's cases.

mod causes;
mod heat;
mod percentiles;
mod timeline;

pub(crate) use causes::causes;
pub(crate) use heat::{HEAT_KEY, heat_maps};
pub(crate) use percentiles::percentiles;
pub(crate) use timeline::{own_timelines, timelines};

use crate::figure::{COLOURS, Figure};
use crate::summary::facts;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{CaseResult, Results};

/// Cases drawn on shared axes. A few have a colour, and the rest are grey.
pub(crate) struct Lineup<'a> {
    pub(crate) cases: Vec<&'a CaseResult>,
    /// For each case, `c` and its number, then its colour's class if it has one.
    pub(crate) classes: Vec<String>,
}

impl<'a> Lineup<'a> {
    /// Among many cases the colours go to the baseline, the fastest, the middle and the slowest.
    pub(crate) fn new(cases: impl IntoIterator<Item = &'a CaseResult>) -> Self {
        let cases: Vec<&CaseResult> = cases.into_iter().collect();
        let mut coloured: Vec<usize> = (0..cases.len()).collect();
        if cases.len() > COLOURS {
            let p99 = |index: &usize| cases[*index].metric(Metric::LatencyP99).unwrap_or(f64::MAX);
            coloured.sort_by(|a, b| p99(a).total_cmp(&p99(b)));
            let ranked = [0, cases.len() / 2, cases.len() - 1].map(|rank| Some(coloured[rank]));
            let baseline = cases.iter().position(|case| case.baseline);
            coloured = ranked.into_iter().chain([baseline]).flatten().collect();
            coloured.sort_unstable();
            coloured.dedup();
        }
        let class = |index| match coloured.iter().position(|&chosen| chosen == index) {
            Some(colour) => format!("c{} k{colour}", index + 1),
            None => format!("c{}", index + 1),
        };
        Self { classes: (0..cases.len()).map(class).collect(), cases }
    }

    /// The points that each line may have, so that many cases make no huge file.
    fn points_each(&self) -> usize {
        (12_000 / self.cases.len().max(1)).clamp(24, 200)
    }

    fn with_legend(&self, figure: Figure) -> Figure {
        let names = self.cases.iter().map(|case| case.name.clone()).zip(self.classes.clone());
        let coloured = names.filter(|(_, class)| self.cases.len() > 1 && class.contains('k'));
        Figure { legend: coloured.collect(), ..figure }
    }
}

/// Every chart of a result as an SVG file, each with a name for it.
pub fn pictures(results: &Results) -> Vec<(String, String)> {
    let lineup = Lineup::new(&results.cases);
    let lines = percentiles(&lineup).map(|figure| ("latency", figure));
    let lines = lines.into_iter().chain(timelines(&lineup));
    let mut figures: Vec<(String, Figure)> =
        lines.map(|(name, figure)| (name.to_owned(), lineup.with_legend(figure))).collect();
    figures.extend(causes(&results.cases).map(|figure| ("redeliveries".into(), figure)));
    for (metric, maps) in heat_maps(&results.cases) {
        let name = |n| if n == 1 { format!("heat-{metric}") } else { format!("heat-{metric}-{n}") };
        let keyed = |map: Figure| Figure { caption: format!("{} {HEAT_KEY}", map.caption), ..map };
        figures.extend((1..).map(name).zip(maps.into_iter().map(keyed)));
    }
    let facts = facts(results);
    let source = facts.iter().take(if results.speedup == 1.0 { 1 } else { 2 }).cloned();
    let source = source.rev().collect::<Vec<_>>().join(" ");
    figures.into_iter().map(|(name, figure)| (name + ".svg", figure.standalone(&source))).collect()
}
