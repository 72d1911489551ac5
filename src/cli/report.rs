//! `edgetide report`.

use std::path::PathBuf;

use clap::Args;

use super::pictures::Pictures;
use super::terminal;
use crate::error::Result;
use crate::{Comparison, Control};

/// Turn stored results into one page to read and share, or into tables and figures
#[derive(Args)]
#[command(after_help = "Examples:
  edgetide eval events.parquet --json > result.json
  edgetide report result.json --out report.html
  edgetide report results/ metrics.jsonl --out tables.tex --figures figures/

Without --out or --figures it prints the tables.")]
#[command(mut_arg("report", |flag| flag.long("out")))]
pub(super) struct Command {
    /// The JSON of eval, score or profile, a folder that eval --out wrote, the JSON Lines of stream, or - for standard input
    #[arg(required = true, value_name = "RESULT")]
    results: Vec<PathBuf>,
    #[command(flatten)]
    pictures: Pictures,
}

impl Command {
    pub fn run(self, control: &Control) -> Result<()> {
        let mut comparison = Comparison::default();
        self.results.iter().try_for_each(|path| control.check().and_then(|()| comparison.read(path)))?;
        if !self.pictures.are_wanted() {
            return terminal::print(|out| write!(out, "{comparison}"));
        }
        self.pictures.check(std::iter::empty())?;
        if self.pictures.show_the_data() {
            comparison.find_profiles(control)?;
        }
        comparison.notes().iter().for_each(terminal::note);
        self.pictures.write(&comparison)
    }
}
