//! Results and profiles side by side: as a page, as tables and as figures.
//!
//! Results become [records](record), which are [arranged](arrange) by data set, protocol and kind of
//! negatives. Only those that agree on all three share a leaderboard.

mod arrange;
mod axis;
mod board;
mod chart;
mod command;
mod figures;
mod lines;
mod markup;
mod page;
mod profiles;
mod read;
mod record;
mod soundness;
mod tables;

use std::fmt::{self, Display, Formatter};
use std::io::Write;
use std::path::Path;

pub(crate) use self::markup::{distinct_slugs, name_of};

use self::arrange::Arranged;
use self::record::Record;
use crate::error::{Error, InFile, Result};
use crate::io::Output;
use crate::report::{Profile, Report};

/// Any number of results and profiles. It displays as tables.
///
/// ```
/// use edgetide::{Comparison, Evaluation, Options, Plan};
///
/// let mut comparison = Comparison::default();
/// for seed in ["0", "1", "2"] {
///     let settings = [("events", ["datasets/sample.parquet"]), ("negatives", ["random"]), ("seed", [seed])];
///     comparison.add(&Evaluation::new(Plan::new(Options::from_settings(settings)?)?).run()?);
/// }
/// assert!(comparison.html()?.contains("recency"));
/// assert!(comparison.to_string().contains('±'));
/// # Ok::<(), edgetide::Error>(())
/// ```
#[derive(Default)]
pub struct Comparison {
    records: Vec<Record>,
    profiles: Vec<Profile>,
}

/// What a file's extension asks for.
#[derive(Clone, Copy)]
enum Kind {
    Page,
    Markdown,
    Csv,
    Latex,
}

impl Kind {
    fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html" | "htm") => Ok(Self::Page),
            Some("md") => Ok(Self::Markdown),
            Some("csv") if holds_other_data(path) => Err(Error::Plan(format!(
                "{} holds other data than a report's table, which would be lost; write to another name",
                path.display()
            ))),
            Some("csv") => Ok(Self::Csv),
            Some("tex") => Ok(Self::Latex),
            _ => Err(Error::Plan(format!(
                "{}: end the name with .html for the page, or with .md, .csv or .tex for the tables",
                path.display()
            ))),
        }
    }
}

/// Events and the other inputs may be CSV too.
fn holds_other_data(path: &Path) -> bool {
    let header = || csv::Reader::from_path(path).and_then(|mut table| table.headers().cloned());
    path.is_file()
        && !header().is_ok_and(|header| header.is_empty() || header.iter().eq(tables::CSV_COLUMNS.split(' ')))
}

impl Comparison {
    /// Adds a run's result. Below [`Detail::Intervals`](crate::Detail::Intervals) it has only summaries to show.
    pub fn add(&mut self, report: &Report) {
        self.records.push(Record::new(report, format!("result {}", self.records.len() + 1)));
    }

    /// Adds the figures of a data set.
    pub fn add_profile(&mut self, profile: Profile) {
        self.profiles.push(profile);
    }

    /// Adds the JSON of `eval`, `score` or `profile`, or the JSON Lines of `stream`.
    ///
    /// A folder gives every `result.json` in it and in its folders, and `-` is standard input.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        read::files(path)?.iter().try_for_each(|file| read::read(file, self))
    }

    /// What a reader should know of how the results were put together.
    pub fn notes(&self) -> Vec<String> {
        Arranged::new(self).notes
    }

    /// One page that needs no script and no network.
    pub fn html(&self) -> Result<String> {
        page::page(&Arranged::new(self))
    }

    /// Whether [`save`](Self::save) writes the page to this path.
    pub(crate) fn is_page(path: &Path) -> bool {
        matches!(Kind::of(path), Ok(Kind::Page))
    }

    /// Fails if [`save`](Self::save) could not write this path, so that a long run need not find out last.
    pub(crate) fn check_path(path: &Path) -> Result<()> {
        Kind::of(path).and_then(|_| Output::create(path)).map(drop)
    }

    /// Whether [`save`](Self::save) writes CSV to this path.
    pub(crate) fn is_csv(path: &Path) -> bool {
        matches!(Kind::of(path), Ok(Kind::Csv))
    }

    /// Writes the page to an `.html` file, or the tables to a `.md`, `.csv` or `.tex` file.
    /// It replaces no CSV file but one of its own.
    pub fn save(&self, path: &Path) -> Result<()> {
        let (kind, all) = (Kind::of(path)?, Arranged::new(self));
        let text = match kind {
            Kind::Page => page::page(&all)?,
            Kind::Markdown => markup::markdown(&tables::all(&all), &all.notes),
            Kind::Latex => markup::latex(&tables::all(&all), &all.notes),
            Kind::Csv => tables::csv(&all).in_file(path)?,
        };
        write(path, &text)?.commit()
    }

    /// Writes each figure into a folder as SVG, and gives their number.
    pub fn save_figures(&self, folder: &Path) -> Result<usize> {
        let all = Arranged::new(self);
        let panels = figures::every_panel(&all);
        let drawn = panels.iter().flat_map(|panel| panel.figures.iter().map(move |figure| (panel, figure)));
        let drawn: Vec<_> =
            drawn.filter_map(|(panel, figure)| Some((panel, figure, figure.chart.as_ref().ok()?))).collect();
        let names =
            distinct_slugs(drawn.iter().map(|(panel, figure, _)| [&panel.place[..], &figure.name[..]].concat()));
        for ((panel, figure, chart), name) in drawn.iter().zip(names) {
            let titles = [panel.place.join(" · "), format!("{}: {}", panel.title, figure.title)];
            write(&folder.join(name + ".svg"), &chart.standalone(&titles, &panel.key)?)?.commit()?;
        }
        Ok(drawn.len())
    }
}

fn write(path: &Path, text: &str) -> Result<Output> {
    let mut output = Output::create(path)?;
    output.write_all(text.as_bytes()).in_file(path).map(|()| output)
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let all = Arranged::new(self);
        out.write_str(&markup::text(&tables::all(&all), &all.notes))
    }
}
