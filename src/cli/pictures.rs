//! Where the page, the tables and the figures go.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::terminal;
use crate::error::{Result, refuse};
use crate::io::{Output, folder_of};
use crate::{Comparison, Options};

#[derive(Args)]
#[command(about = None, next_help_heading = "Output")]
pub(super) struct Pictures {
    /// Write a page to read and share (.html), or the tables (.md, .csv, .tex); repeat for several
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,
    /// Write each figure of the page into this folder, as SVG
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub figures: Option<PathBuf>,
}

impl Pictures {
    pub fn are_wanted(&self) -> bool {
        !self.report.is_empty() || self.figures.is_some()
    }

    /// Whether any of them has the figures of a profile.
    pub fn show_the_data(&self) -> bool {
        self.figures.is_some() || self.report.iter().any(|path| Comparison::is_page(path))
    }

    /// A place that cannot be written should fail before the work, not after it.
    pub fn check<'a>(&self, inputs: impl Iterator<Item = &'a Options>) -> Result<()> {
        let tables = self.report.iter().filter(|path| Comparison::is_csv(path));
        let folders: Vec<_> = tables.filter_map(|path| folder_of(path).canonicalize().ok()).collect();
        for events in inputs.filter_map(|options| options.events.as_ref()) {
            if events.canonicalize().is_ok_and(|events| folders.iter().any(|folder| folder.starts_with(&events))) {
                refuse!("a CSV file in {} would be taken for events; write it elsewhere", events.display());
            }
        }
        self.report.iter().try_for_each(|path| Comparison::check_path(path))?;
        self.figures.iter().try_for_each(|folder| Output::create(&folder.join("figure.svg")).map(drop))
    }

    pub fn write(&self, comparison: &Comparison) -> Result<()> {
        for path in &self.report {
            comparison.save(path)?;
            terminal::say(format_args!("wrote {}", path.display()));
        }
        self.figures.iter().try_for_each(|folder| {
            let count = comparison.save_figures(folder)?;
            terminal::say(format_args!("wrote {count} figures into {}", folder.display()));
            Ok(())
        })
    }
}
