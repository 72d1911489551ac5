//! Where the results of one run, or of several, go.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

use super::pictures::Pictures;
use super::terminal;
use crate::error::Result;
use crate::io::Output;
use crate::{Comparison, Detail, Options, Report};

#[derive(Args)]
#[command(about = None, next_help_heading = "Output")]
pub(super) struct Delivery {
    /// Print everything as JSON, a line for each run: each interval, the curves, the plan and the data's fingerprint
    #[arg(long)]
    json: bool,
    /// Also write result.json, intervals.parquet and ranks.parquet into this folder, or for several runs into folders in it
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    #[command(flatten)]
    pub pictures: Pictures,
}

/// The results so far.
pub(super) struct Delivering<'a> {
    to: &'a Delivery,
    is_study: bool,
    pub comparison: Comparison,
}

impl Delivery {
    /// Takes the options of every run that is to come.
    pub fn begin(&self, runs: &[&Options]) -> Result<Delivering<'_>> {
        self.pictures.check(runs.iter().copied())?;
        self.out.iter().try_for_each(|folder| Output::create(&folder.join("result.json")).map(drop))?;
        Ok(Delivering { to: self, is_study: runs.len() > 1, comparison: Comparison::default() })
    }
}

impl Delivering<'_> {
    fn compares(&self) -> bool {
        self.to.pictures.are_wanted() || self.is_study && !self.to.json
    }

    pub fn detail(&self) -> Detail {
        match self.to.out {
            Some(_) => Detail::Ranks,
            None if self.to.json || self.compares() => Detail::Intervals,
            None => Detail::Summary,
        }
    }

    /// One of several runs is stored in the folder `name`.
    pub fn add(&mut self, report: &Report, name: &str) -> Result<()> {
        let folder = |out: &Path| if self.is_study { out.join(name) } else { out.to_owned() };
        self.to.out.iter().try_for_each(|out| report.save(&folder(out)))?;
        if self.compares() {
            self.comparison.add(report);
        }
        if self.to.json {
            report.warnings.iter().for_each(terminal::note);
            return terminal::print_part(|out| report.write_json(out));
        }
        if self.is_study { Ok(()) } else { terminal::print_part(|out| write!(out, "{report}")) }
    }

    /// The tables of several runs.
    pub fn print(&self) -> Result<()> {
        if self.is_study && !self.to.json { terminal::print(|out| write!(out, "{}", self.comparison)) } else { Ok(()) }
    }
}
