//! What lies on either side of the answer.

use crate::commands::searching::number;
use ackwise_experiment::metric::{Metric, Unit};
use ackwise_loadgen::search::tune::{Condition, Setting, Tuning};
use ackwise_report::{
    Axis, Block, Cell, Chart, Column, Mark, Section, Series, Stroke, Table, Tone,
};

/// One setting, varied around the best.
struct Curve<'a> {
    title: &'static str,
    /// What is varied, and its value in some settings.
    x: (&'static str, Unit, fn(&Setting) -> f64),
    /// The first is drawn too.
    metrics: [Metric; 3],
    settings: &'a [Setting],
}

pub(super) fn sections(tuning: &Tuning) -> [Section; 2] {
    let deadline = |s: &Setting| s.scenario.consumer.settings().deadline(1).as_secs_f64() * 1e3;
    let curves = [
        Curve {
            title: "Duplicates against crash recovery",
            x: ("deadline, which a dead worker's messages wait out", Unit::Millis, deadline),
            metrics: [Metric::DuplicateEffects, Metric::WastedWork, Metric::LatencyP99],
            settings: &tuning.by_deadline,
        },
        Curve {
            title: "Latency against workers",
            x: ("workers", Unit::Count, |setting| setting.scenario.workers.count.into()),
            metrics: [Metric::LatencyP99, Metric::LatencyP50, Metric::WorkerUse],
            settings: &tuning.by_workers,
        },
    ];
    curves.map(|curve| {
        let blocks =
            [Block::Table(curve.table(&tuning.best)), Block::Chart(curve.chart(&tuning.best))];
        Section::new(format!("{}, predicted", curve.title), blocks)
    })
}

impl Curve<'_> {
    fn table(&self, best: &Setting) -> Table {
        let (name, unit, x) = self.x;
        let row = |setting: &Setting| {
            let check = setting.check(Condition::AsWritten)?;
            let figure =
                |m| Cell::value(m, check.metrics.get(&m).copied(), check.lower_bounds.contains(&m));
            let place = x(setting);
            let shown =
                if unit == Unit::Millis { Metric::Recovery.show(place) } else { number(place) };
            let missed = setting.checks.iter().find_map(|check| check.shortfalls.first());
            let outcome = match missed {
                Some(missed) => Cell::text(format!("fails on {}", missed.rule)).toned(Tone::Bad),
                None if place == x(best) => Cell::text("passes: chosen").toned(Tone::Good),
                None => Cell::text("passes"),
            };
            let cells = [Cell::figure(place, shown)].into_iter().chain(self.metrics.map(figure));
            Some(cells.chain([outcome]).collect())
        };
        let short = name.split(',').next().unwrap_or(name);
        let columns = [Column { hint: Some(name.into()), ..Column::figures(short) }].into_iter();
        let columns =
            columns.chain(self.metrics.map(Column::metric)).chain([Column::text("with headroom")]);
        Table { columns: columns.collect(), rows: self.settings.iter().filter_map(row).collect() }
    }

    fn chart(&self, best: &Setting) -> Chart {
        let ((name, unit, x), metric) = (self.x, self.metrics[0]);
        let line = |name: &str, condition| {
            let point = |s: &Setting| Some((x(s), *s.check(condition)?.metrics.get(&metric)?));
            let points: Vec<_> = self.settings.iter().filter_map(point).collect();
            (!points.is_empty()).then(|| Series {
                name: name.into(),
                points,
                stroke: Stroke::Dashed,
            })
        };
        let lines = [
            line("as written", Condition::AsWritten),
            line("with headroom used up", Condition::Stressed),
        ];
        let bounds =
            best.scenario.expect.bounds().into_iter().filter(|bound| bound.metric == metric);
        let marks = bounds.map(|bound| Mark::AtY(bound.limit, bound.to_string()));
        let axis = |title: &str, unit| match unit {
            Unit::Millis => Axis::log(title, unit),
            _ => Axis::linear(title, unit),
        };
        Chart {
            title: self.title.into(),
            x: axis(name, unit),
            y: axis(metric.name(), metric.unit()),
            series: lines.into_iter().flatten().collect(),
            marks: marks.chain(best.passed.then(|| Mark::AtX(x(best), "chosen".into()))).collect(),
        }
    }
}
