//! Drawing a chart as SVG, for the page or as a file of its own.

use maud::{Markup, PreEscaped, html};
use plotters::coord::Shift;
use plotters::prelude::*;
pub(super) use plotters::style::text_anchor::HPos;
use plotters::style::text_anchor::{Pos, VPos};

use super::axis::Axis;
use super::markup::clip;
use crate::error::{Error, Result};

/// In pixels. A chart fits a phone, and three fit a desktop side by side.
pub(super) const WIDTH: i32 = 360;
/// About what a character of a label takes.
pub(super) const CHARACTER: f64 = 6.8;
/// Plotters rounds to whole units, so a pixel is several.
const UNITS: i32 = 4;
const FONT: f64 = 11.5;
const LINE: i32 = 17;

/// The page's style sheet finds these three by their values, to change them in the dark.
pub(super) const INK: RGBColor = RGBColor(0x1C, 0x24, 0x30);
pub(super) const MUTED: RGBColor = RGBColor(0x66, 0x70, 0x7E);
const GRID: RGBColor = RGBColor(0xE4, 0xE7, 0xEC);
/// These can be told apart on white and on black. Further models use them again, dashed.
const PALETTE: [u32; 12] = [
    0x3B7DDD, 0xF08A24, 0x2CA86F, 0xE0475B, 0x9A6BE0, 0x22B5CF, 0xD4B106, 0xF07FC0, 0x9C6B4A, 0x8FBF3F, 0x8A94A3,
    0xB5379B,
];

pub(super) type Point = (f64, f64);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Paint {
    /// By its position in the cast.
    Model(usize),
    /// One of the palette's colours, for something else than a model.
    Tone(usize),
    /// A dashed line that marks a place.
    Rule,
}

impl Paint {
    fn colour(self) -> RGBColor {
        let (Self::Model(at) | Self::Tone(at)) = self else { return MUTED };
        let [_, red, green, blue] = PALETTE[at % PALETTE.len()].to_be_bytes();
        RGBColor(red, green, blue)
    }

    pub fn css(self) -> String {
        let RGBColor(red, green, blue) = self.colour();
        format!("#{red:02X}{green:02X}{blue:02X}")
    }

    pub fn class(self) -> Option<String> {
        if let Self::Model(at) = self { Some(format!("model m{at}")) } else { None }
    }

    pub fn is_dashed(self) -> bool {
        matches!(self, Self::Rule) || matches!(self, Self::Model(at) if at >= PALETTE.len())
    }
}

pub(super) enum Shape {
    Line(Vec<Point>),
    /// A thin line in the colour of text.
    Whisker(Vec<Point>),
    Dot(Point),
    Area(Vec<Point>),
    /// Text beside a point, moved by some pixels.
    Label {
        at: Point,
        by: (i32, i32),
        anchor: HPos,
        colour: RGBColor,
        text: String,
    },
}

/// Shapes that stand for one thing, and what pointing at them tells.
pub(super) struct Layer {
    pub paint: Paint,
    pub tip: String,
    pub shapes: Vec<Shape>,
}

pub(super) struct Chart {
    pub x: Axis,
    pub y: Axis,
    pub height: i32,
    pub layers: Vec<Layer>,
}

type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

fn font(colour: RGBColor) -> TextStyle<'static> {
    // The backend divides a size by 1.24.
    ("sans-serif", FONT * f64::from(UNITS) * 1.24).into_font().color(&colour)
}

fn label(text: &str, (x, y): (i32, i32), anchor: HPos, colour: RGBColor) -> Text<'static, (i32, i32), String> {
    Text::new(text.to_owned(), (x * UNITS, y * UNITS), font(colour).pos(Pos::new(anchor, VPos::Center)))
}

/// The elements that `draw` makes, without the document around them, so that they can be grouped.
fn elements<T>(height: i32, draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn<T>) -> Result<(Markup, T)> {
    let mut svg = String::new();
    let size = ((WIDTH * UNITS) as u32, (height * UNITS) as u32);
    let drawn = draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area());
    let drawn = drawn.map_err(|error| Error::Worker(format!("a figure could not be drawn: {error}")))?;
    let inner = svg.split_once('\n').and_then(|(_, rest)| rest.strip_suffix("</svg>\n")).unwrap_or_default();
    // The root sets these once.
    let inherited =
        [" opacity=\"1\"", " font-family=\"sans-serif\"", &format!(" font-size=\"{}\"", FONT * f64::from(UNITS))];
    Ok((
        PreEscaped(inherited.iter().fold(inner.replace('\n', ""), |inner, attribute| inner.replace(attribute, ""))),
        drawn,
    ))
}

fn group(paint: Paint, tip: &str, inner: &Markup) -> Markup {
    let dashes = paint.is_dashed().then(|| format!("{} {}", 5 * UNITS, 3 * UNITS));
    html! { g class=[paint.class()] stroke-dasharray=[dashes] { @if !tip.is_empty() { title { (tip) } } (inner) } }
}

fn root(height: i32, title: &str, inner: &Markup) -> Markup {
    html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height) viewBox={ "0 0 " (WIDTH * UNITS) " " (height * UNITS) }
            role="img" aria-label=(title) font-family="system-ui, Helvetica, Arial, sans-serif" font-size=(FONT * f64::from(UNITS))
            stroke-linejoin="round" { (inner) }
    }
}

impl Chart {
    /// The room to the left of the plot, in pixels.
    pub fn left_margin(y: &Axis) -> i32 {
        let longest = y.ticks.iter().map(|tick| tick.1.chars().count()).max();
        longest.map_or(6, |longest| (longest as f64 * CHARACTER) as i32 + 28)
    }

    fn body(&self) -> Result<Markup> {
        let (axes, plane) = elements(self.height, |area| {
            let mut chart = ChartBuilder::on(area)
                .margin_top(8 * UNITS)
                .margin_right(16 * UNITS)
                .x_label_area_size(38 * UNITS)
                .y_label_area_size(Self::left_margin(&self.y) * UNITS)
                .build_cartesian_2d(self.x.clone(), self.y.clone())?;
            chart
                .configure_mesh()
                .bold_line_style(GRID.stroke_width(UNITS as u32))
                .axis_style(TRANSPARENT)
                .set_all_tick_mark_size(3 * UNITS)
                .label_style(font(MUTED))
                .x_desc(&self.x.title)
                .y_desc(&self.y.title)
                .draw()?;
            Ok(chart.as_coord_spec().clone())
        })?;
        let layer = |Layer { paint, tip, shapes }: &Layer| {
            let (inner, ()) = elements(self.height, |area| {
                let (area, colour) = (area.apply_coord_spec(plane.clone()), paint.colour());
                let width = if *paint == Paint::Rule { UNITS } else { 7 * UNITS / 4 } as u32;
                shapes.iter().try_for_each(|shape| match shape {
                    Shape::Line(points) => area.draw(&PathElement::new(&points[..], colour.stroke_width(width))),
                    Shape::Whisker(points) => area.draw(&PathElement::new(&points[..], INK.stroke_width(UNITS as u32))),
                    Shape::Dot(at) => area.draw(&Circle::new(*at, 3 * UNITS, colour.filled())),
                    Shape::Area(points) => area.draw(&Polygon::new(&points[..], colour)),
                    Shape::Label { at, by, anchor, colour, text } => {
                        area.draw(&(EmptyElement::at(*at) + label(text, *by, *anchor, *colour)))
                    }
                })
            })?;
            Ok(group(*paint, tip, &inner))
        };
        let layers = self.layers.iter().map(layer).collect::<Result<Vec<_>>>()?;
        Ok(html! { g.axes { (axes) } @for layer in layers { (layer) } })
    }

    /// For the page, which has the title and the key.
    pub fn inline(&self, title: &str) -> Result<Markup> {
        Ok(root(self.height, title, &self.body()?))
    }

    /// A document on white, with its titles above and its key below.
    pub fn standalone(&self, titles: &[String; 2], key: &[(String, Paint)]) -> Result<String> {
        let fit = |text: &str, pixels: i32| clip(text, (f64::from(pixels) / CHARACTER) as usize);
        let columns = if key.iter().all(|(name, _)| fit(name, WIDTH / 2 - 30) == *name) { 2 } else { 1 };
        let (top, bottom) = (2 * LINE + 6, 2 * LINE + 6 + self.height);
        let height = bottom + LINE * key.len().div_ceil(columns) as i32 + 10;
        let (head, ()) = elements(height, |area| {
            area.fill(&WHITE)?;
            area.draw(&label(&fit(&titles[0], WIDTH), (6, 12), HPos::Left, MUTED))?;
            area.draw(&label(&fit(&titles[1], WIDTH), (6, 12 + LINE), HPos::Left, INK))
        })?;
        let entry = |(at, (name, paint)): (usize, &(String, Paint))| {
            let (x, y) = (6 + (at % columns) as i32 * WIDTH / 2, bottom + 12 + (at / columns) as i32 * LINE);
            let (inner, ()) = elements(height, |area| {
                let swatch = [x, x + 14].map(|x| (x * UNITS, y * UNITS));
                area.draw(&PathElement::new(swatch, paint.colour().stroke_width(4 * UNITS as u32)))?;
                area.draw(&label(&fit(name, WIDTH / columns as i32 - 30), (x + 20, y), HPos::Left, INK))
            })?;
            Ok(group(*paint, name, &inner))
        };
        let key = key.iter().enumerate().map(entry).collect::<Result<Vec<_>>>()?;
        let all = html! { (head) g transform={ "translate(0 " (top * UNITS) ")" } { (self.body()?) } @for entry in key { (entry) } };
        Ok(root(height, &titles[1], &all).into_string() + "\n")
    }
}
