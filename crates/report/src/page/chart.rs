//! Inline SVG. Places are percentages, so a chart fits any width while its text keeps its size.

use maud::{Markup, html};

use super::axis::Axis;
use crate::Interval;

/// One more than there are colours, so that a pair of both comes round only after 56 series.
const SHAPES: [&str; 8] = [
    "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
    "M-4.5-4.5h9v9h-9z",
    "M0-6 6 4.5-6 4.5z",
    "M0-6.5 6 0 0 6.5-6 0z",
    "M0 6 6-4.5-6-4.5z",
    "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
    "M6 0-4.5 6-4.5-6z",
    "M-6 0 4.5 6 4.5-6z",
];
const COLOURS: usize = 7;

#[derive(Clone, Copy)]
pub enum Series {
    Nth(usize),
    /// A reference.
    Plain,
    /// Background to another series.
    Faint,
}

impl Series {
    fn class(self) -> String {
        match self {
            Self::Nth(number) => format!("s{}", number % COLOURS),
            Self::Plain => "plain".into(),
            Self::Faint => "faint".into(),
        }
    }

    fn marker(self, x: &str, y: &str, title: &str) -> Markup {
        let shape = if let Self::Nth(number) = self { number % SHAPES.len() } else { 0 };
        html! { use class=(self.class()) href={"#shape-" (shape)} x=(x) y=(y) { @if !title.is_empty() { title { (title) } } } }
    }

    pub fn key(self) -> Markup {
        html! { svg.key aria-hidden="true" { (self.marker("50%", "50%", "")) } }
    }
}

/// What the markers refer to. A page has it once.
pub fn shapes() -> Markup {
    html! { svg width="0" height="0" display="block" aria-hidden="true" { defs {
        @for (number, outline) in SHAPES.iter().enumerate() { path id={"shape-" (number)} d=(outline) {} }
    } } }
}

pub struct Plot {
    x: Axis,
    y: Axis,
    marks: Vec<Markup>,
    legend: Vec<(Series, String)>,
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, marks: Vec::new(), legend: Vec::new() }
    }

    pub fn name(&mut self, series: Series, name: impl Into<String>) {
        self.legend.push((series, name.into()));
    }

    pub fn point(&mut self, series: Series, (x, y): (f64, f64), title: &str) {
        self.marks.push(series.marker(&self.x.across(x), &self.y.up(y), title));
    }

    pub fn label(&mut self, (x, y): (f64, f64), text: &str) {
        // Points lie near the diagonal, so there is most room above and to the left.
        let (anchor, gap) = if self.x.share(x) > 25.0 { ("end", -7) } else { ("start", 7) };
        self.marks.push(html! { text x=(self.x.across(x)) y=(self.y.up(y)) dx=(gap) dy="-6" text-anchor=(anchor) { (text) } });
    }

    /// `weight` is `wide`, `thin`, or empty.
    pub fn whisker(&mut self, series: Series, weight: &str, from: (f64, f64), to: (f64, f64)) {
        let Self { x, y, .. } = self;
        self.marks.push(html! {
            line class={"whisker " (weight) " " (series.class())} x1=(x.across(from.0)) y1=(y.up(from.1)) x2=(x.across(to.0)) y2=(y.up(to.1)) {}
        });
    }

    pub fn line(&mut self, series: Series, points: impl IntoIterator<Item = (f64, f64)>) {
        let place = |(x, y)| format!("{:.1},{:.1}", self.x.share(x), 100.0 - self.y.share(y));
        let points = Vec::from_iter(points.into_iter().map(place)).join(" ");
        // A polyline takes no percentages, so it gets a stretched frame of its own.
        self.marks.push(html! {
            svg class=(series.class()) viewBox="0 0 100 100" preserveAspectRatio="none" { polyline points=(points) {} }
        });
    }

    /// A dashed line across the plot.
    pub fn level(&mut self, y: f64, name: &str) {
        let y = self.y.up(y);
        self.marks.push(html! {
            line.level x1="0" x2="100%" y1=(y) y2=(y) {}
            text x="100%" y=(y) dy="-3" text-anchor="end" { (name) }
        });
    }

    /// A dashed line up the plot.
    pub fn boundary(&mut self, x: f64) {
        let x = self.x.across(x);
        self.marks.push(html! { line.level x1=(x) x2=(x) y1="0" y2="100%" {} });
    }

    pub fn band(&mut self, [low, high]: [f64; 2]) {
        let height = format!("{:.1}%", self.y.share(high) - self.y.share(low));
        self.marks
            .push(html! { rect.band x="0" width="100%" y=(self.y.up(high)) height=(height) {} });
    }

    pub fn figure(self, title: &str, caption: &str) -> Markup {
        let Self { x, y, marks, legend } = self;
        html! { figure {
            b { (title) }
            .frame { svg.plot role="img" aria-label=(title) {
                @for (value, name) in &y.ticks {
                    line.grid x1="0" x2="100%" y1=(y.up(*value)) y2=(y.up(*value)) {}
                    text y=(y.up(*value)) dx="-6" dy="4" text-anchor="end" { (name) }
                }
                @for (value, name) in &x.ticks {
                    text x=(x.across(*value)) y="100%" dy="17" text-anchor="middle" { (name) }
                }
                text dx="-30" dy="-12" { (y.title) }
                text x="50%" y="100%" dy="33" text-anchor="middle" { (x.title) }
                @for mark in marks { (mark) }
            } }
            @if !legend.is_empty() { .legend { @for (series, name) in legend { span { (series.key()) (name) } } } }
            @if !caption.is_empty() { figcaption { (caption) } }
        } }
    }
}

/// Intervals on one axis, each in an SVG of its own, so that their names are text that wraps.
pub struct Strips {
    pub axis: Axis,
    /// What they are held against: its interval is shaded.
    pub against: Option<Interval>,
}

impl Strips {
    pub fn new(
        title: &'static str,
        all: impl Iterator<Item = Interval>,
        against: Option<Interval>,
    ) -> Self {
        Self {
            axis: Axis::around(title, all.chain(against).flat_map(|interval| interval.ends())),
            against,
        }
    }

    /// `dots` are the single results behind the interval.
    pub fn strip(&self, series: Series, interval: Interval, dots: &[f64]) -> Markup {
        let (axis, [low, high]) = (&self.axis, interval.ends());
        html! { svg.strip role="img" aria-label=(interval) {
            @for (value, _) in &axis.ticks { line.grid x1=(axis.across(*value)) x2=(axis.across(*value)) y1="0" y2="100%" {} }
            @if let Some(against) = self.against {
                @let [from, to] = against.ends();
                rect.band x=(axis.across(from)) width=(format!("{:.1}%", axis.share(to) - axis.share(from))) height="100%" {}
                line.level x1=(axis.across(against.score)) x2=(axis.across(against.score)) y1="0" y2="100%" {}
            }
            g class=(series.class()) {
                line.whisker x1=(axis.across(low)) x2=(axis.across(high)) y1="50%" y2="50%" {}
                @for dot in dots { line.whisker.thin x1=(axis.across(*dot)) x2=(axis.across(*dot)) y1="15%" y2="85%" {} }
            }
            (series.marker(&axis.across(interval.score), "50%", ""))
        } }
    }

    pub fn scale(&self) -> Markup {
        html! { svg.strip aria-hidden="true" {
            @for (value, name) in &self.axis.ticks { text x=(self.axis.across(*value)) y="70%" text-anchor="middle" { (name) } }
        } }
    }
}

/// A line of a forest plot.
pub struct ForestRow<'a> {
    pub name: String,
    pub series: Series,
    pub interval: Interval,
    pub dots: &'a [f64],
    pub value: String,
}

pub fn forest(
    title: &'static str,
    rows: &[ForestRow],
    against: Option<Interval>,
    caption: &str,
) -> Markup {
    let dots = rows.iter().flat_map(|row| row.dots).map(|dot| Interval::point(*dot));
    let strips = Strips::new(title, rows.iter().map(|row| row.interval).chain(dots), against);
    html! { figure {
        b { (title) }
        .forest {
            @for ForestRow { name, series, interval, dots, value } in rows {
                span { (name) } (strips.strip(*series, *interval, dots)) span { (value) }
            }
            span {} (strips.scale()) span {}
        }
        figcaption { (caption) }
    } }
}
