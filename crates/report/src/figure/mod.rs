//! Pictures, as SVG.

mod axis;
mod chart;

pub use axis::Axis;
pub use chart::{Chart, Mark, Series, Stroke};

use crate::text::{inert, shorten};
use maud::{Markup, PreEscaped, html};

/// The colours of page and pictures, in light and dark, and the classes that pictures use.
pub(crate) const STYLE: &str = include_str!("figure.css");
/// How many series have a colour of their own.
pub(crate) const COLOURS: usize = 8;

/// A finished picture. Its body is placed in percentages and labelled in pixels, so it fills any
/// width while its text keeps its size.
pub(crate) struct Figure {
    pub(crate) title: String,
    /// How to read it.
    pub(crate) caption: String,
    /// Names, each with the class that gives its colour.
    pub(crate) legend: Vec<(String, String)>,
    pub(crate) body: Markup,
    pub(crate) height: u32,
    /// The room for labels: above, right, below and left of the body.
    pub(crate) margins: [u32; 4],
}

impl Figure {
    /// The picture as part of a page.
    pub(crate) fn inline(&self) -> Markup {
        let [top, right, bottom, left] = self.margins;
        html! {
            figure {
                figcaption { b { (inert(&self.title)) } " " (inert(&self.caption)) }
                @if !self.legend.is_empty() {
                    ul.legend { @for (name, class) in &self.legend { li class=(class) { (inert(name)) } } }
                }
                div style={ "padding:" (top) "px " (right) "px " (bottom) "px " (left) "px" } {
                    svg.plot height=(self.height) role="img" aria-label=(inert(&self.title)) { (self.body) }
                }
            }
        }
    }

    /// The picture as a file of its own. It brings its background, so it reads on any page.
    pub(crate) fn standalone(&self, source: &str) -> String {
        const WIDTH: u32 = 760;
        const PAD: u32 = 18;
        const LINE: u32 = 20;
        let (mut x, mut y) = (PAD, 68);
        let mut legend = Vec::new();
        for (name, class) in &self.legend {
            let name = shorten(name, 94);
            let width = 30 + name.chars().count() as u32 * 22 / 3;
            if x > PAD && x + width > WIDTH - PAD {
                (x, y) = (PAD, y + LINE);
            }
            legend.push((x, y, name, class));
            x += width;
        }
        let [top, right, bottom, left] = self.margins;
        let top = top + if legend.is_empty() { y - 12 } else { y + 10 };
        let height = top + self.height + bottom + LINE + PAD / 2;
        let svg = html! {
            svg.alone xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height)
                viewBox={ "0 0 " (WIDTH) " " (height) } role="img" {
                (PreEscaped(crate::SIGNATURE))
                title { (inert(&self.title)) }
                style { (PreEscaped(STYLE)) }
                rect.card x="0.5" y="0.5" width=(WIDTH - 1) height=(height - 1) rx="8" {}
                text.title x=(PAD) y="28" { (shorten(&self.title, 78)) }
                text x=(PAD) y="46" { (shorten(&self.caption, 112)) }
                @for (x, y, name, class) in legend {
                    rect class={ "fill " (class) } x=(x) y=(y - 9) width="10" height="10" rx="2" {}
                    text.name x=(x + 15) y=(y) { (name) }
                }
                svg.plot x=(PAD + left) y=(top) height=(self.height)
                    width=(WIDTH.saturating_sub(2 * PAD + left + right)) { (self.body) }
                text.source x=(PAD) y=(height - 12) { (shorten(source, 126)) }
            }
        };
        svg.into_string() + "\n"
    }
}

/// A place from 0 to 1 along the body.
pub(crate) fn percent(place: f64) -> String {
    format!("{}%", (place * 1e3).round() / 10.0)
}
