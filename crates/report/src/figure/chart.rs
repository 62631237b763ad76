//! Lines between two axes.

use super::axis::Fitted;
use super::{Axis, COLOURS, Figure, percent};
use crate::text::{inert, shorten};
use maud::{Markup, html};
use std::fmt::Write;

/// The resolution of a line's path.
const GRID: (f64, f64) = (600.0, 300.0);

/// Lines between two axes.
#[derive(Clone, Debug)]
pub struct Chart {
    /// What it shows.
    pub title: String,
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// What is drawn, each in the next colour.
    pub series: Vec<Series>,
    /// Limits, targets and events.
    pub marks: Vec<Mark>,
}

/// Points that belong together.
#[derive(Clone, Debug)]
pub struct Series {
    /// Its name in the legend.
    pub name: String,
    /// Its points as (x, y), in the order to join them.
    pub points: Vec<(f64, f64)>,
    /// How they are drawn.
    pub stroke: Stroke,
}

/// How a series is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stroke {
    /// A line.
    Line,
    /// A broken line, as for a prediction beside a measurement.
    Dashed,
}

/// A labelled place on a chart.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// A vertical line at this x.
    AtX(f64, String),
    /// A horizontal line at this y.
    AtY(f64, String),
    /// A band between two values of x, such as an incident. It is cut off where the data end.
    Span(f64, f64, String),
    /// A quiet band, such as the warm-up.
    Shade(f64, f64, String),
}

impl Chart {
    pub(crate) fn figure(&self) -> Figure {
        let classes: Vec<String> =
            (0..self.series.len()).map(|i| format!("k{}", i % COLOURS)).collect();
        let names = self.series.iter().map(|series| series.name.clone());
        let legend = names.zip(classes.clone()).filter(|(name, _)| !name.is_empty()).collect();
        Figure { legend, ..self.figure_in(&classes, 260) }
    }

    /// The chart without a legend, with these classes on its series.
    pub(crate) fn figure_in(&self, classes: &[String], height: u32) -> Figure {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let marked = |x: bool| {
            self.marks.iter().filter_map(move |mark| match mark {
                Mark::AtX(at, _) if x => Some(*at),
                Mark::AtY(at, _) if !x => Some(*at),
                _ => None,
            })
        };
        let x = self.x.fit(points().map(|point| point.0).chain(marked(true)), false);
        let y = self.y.fit(points().map(|point| point.1).chain(marked(false)), true);
        // Series without a colour go below those with one.
        let mut drawn: Vec<_> = self.series.iter().zip(classes).collect();
        drawn.sort_by_key(|(_, class)| class.contains('k'));
        let body = html! {
            @for (value, label) in &y.ticks {
                @let at = percent(1.0 - y.place(*value));
                line.grid x2="100%" y1=(at) y2=(at) {}
                text.end x="-8" y=(at) dy="4" { (label) }
            }
            @for (value, label) in &x.ticks {
                @let at = percent(x.place(*value));
                line.grid x1=(at) x2=(at) y2="100%" {}
                text.mid x=(at) y="100%" dy="17" { (label) }
            }
            text.mid x="50%" y="100%" dy="35" { (inert(&self.x.title)) }
            (marks(&self.marks, &x, &y))
            svg viewBox={ "0 0 " (GRID.0) " " (GRID.1) } preserveAspectRatio="none" {
                @for (series, class) in &drawn {
                    @let dashed = if series.stroke == Stroke::Dashed { " dashed" } else { "" };
                    path class={ (class) (dashed) } d=(path(series, &x, &y)) {}
                }
            }
        };
        Figure {
            title: self.title.clone(),
            caption: self.y.title.clone(),
            legend: Vec::new(),
            body,
            height,
            margins: [20, 22, 42, 54],
        }
    }
}

/// Relative steps on a grid, with level stretches joined: a few bytes for each point.
fn path(series: &Series, x: &Fitted, y: &Fitted) -> String {
    let on_grid = |(px, py)| {
        ((x.place(px) * GRID.0).round() as i32, ((1.0 - y.place(py)) * GRID.1).round() as i32)
    };
    let finite = series.points.iter().copied().filter(|(x, y)| x.is_finite() && y.is_finite());
    let points: Vec<(i32, i32)> = finite.map(on_grid).collect();
    let Some((x, y)) = points.first() else { return String::new() };
    let steps: Vec<_> = points.windows(2).map(|p| (p[1].0 - p[0].0, p[1].1 - p[0].1)).collect();
    let mut path = format!("m{x} {y} 0 0");
    for run in steps.chunk_by(|a, b| a.1 == 0 && b.1 == 0) {
        let (across, down) = (run.iter().map(|step| step.0).sum::<i32>(), run[0].1);
        let _ = write!(path, " {across}{}{down}", if down < 0 { "" } else { " " });
    }
    path
}

fn marks(marks: &[Mark], x: &Fitted, y: &Fitted) -> Markup {
    // Labels that would collide step down a line.
    let mut taken: Vec<f64> = Vec::new();
    let mut label = |place: f64, text: &str| {
        let line = taken.iter().filter(|other| (*other - place).abs() < 0.2).count();
        taken.extend((!text.is_empty()).then_some(place));
        let (class, dx) = if place > 0.75 { ("note end", -4) } else { ("note", 2) };
        html! { text class=(class) x=(percent(place)) dx=(dx) y=(line as i32 * 16 - 6) { (shorten(text, 40)) } }
    };
    html! {
        @for mark in marks {
            @match mark {
                Mark::AtX(at, text) => {
                    @let place = percent(x.place(*at));
                    line.mark x1=(place) x2=(place) y2="100%" {}
                    (label(x.place(*at), text))
                }
                Mark::AtY(at, text) => {
                    @let place = percent(1.0 - y.place(*at));
                    line.mark x2="100%" y1=(place) y2=(place) {}
                    text.note x="4" y=(place) dy="-5" { (shorten(text, 60)) }
                }
                Mark::Span(from, to, text) | Mark::Shade(from, to, text) => {
                    @let (from, to) = (x.place(*from), x.place(*to));
                    @let class = if matches!(mark, Mark::Span(..)) { "span" } else { "shade" };
                    @if to > from {
                        rect class=(class) x=(percent(from)) width=(percent(to - from)) height="100%" {}
                        @if class == "span" { (label(from, text)) }
                    }
                }
            }
        }
    }
}
