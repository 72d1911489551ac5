//! `edgetide candidates`.

use std::path::PathBuf;

use clap::{Arg, Args};

use super::{flags, terminal};
use crate::error::Result;
use crate::io::offered::labels_path;
use crate::io::refuse_overwrite;
use crate::report::grouped;
use crate::{Candidates, Control, Options, Plan};

fn applies(flag: &Arg) -> bool {
    !["model", "fits", "tile", "score_memory", "weight", "label", "features", "nodes"].contains(&flag.get_id().as_str())
        && flag.get_help_heading() != Some("History")
}

/// Write the candidates for a model that runs elsewhere; `score` then evaluates its scores
#[derive(Args)]
#[command(mut_arg("negatives", |flag| flag.help("One kind of negatives, as for eval [default: exhaustive]").long_help(None)))]
#[command(mut_args = flags::only(applies), after_help = "Example:
  edgetide candidates events.parquet --negatives random:k=100 --out candidates.parquet
  (your model writes scores.parquet, with the columns candidate and score)
  edgetide score scores.parquet --candidates candidates.parquet")]
pub(super) struct List {
    #[command(flatten)]
    options: Options,
    /// The file to write: .parquet, .arrow or .csv. The labels and the plan go beside it, in FILE.labels
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    out: PathBuf,
    /// Refuse to write more rows than this
    #[arg(long, value_name = "N", default_value_t = Candidates::MAX_ROWS, help_heading = "Output")]
    max_rows: u64,
}

impl List {
    pub fn run(self, control: &Control) -> Result<()> {
        flags::refuse_others(&self.options, applies, "candidates")?;
        refuse_overwrite(&self.options.events, &self.out)?;
        let written = Candidates::new(Plan::new(self.options)?)
            .control(control.clone())
            .max_rows(self.max_rows)
            .write(&self.out)?;
        written.warnings.iter().for_each(terminal::note);
        terminal::print(|out| {
            writeln!(out, "{} events; columns {}", grouped(written.data.events as u64), written.data.columns)?;
            writeln!(
                out,
                "{}: {} candidates in {} interval(s)",
                self.out.display(),
                grouped(written.candidates),
                grouped(written.intervals)
            )?;
            writeln!(
                out,
                "{}: {} positives, for `edgetide score` alone",
                labels_path(&self.out).display(),
                grouped(written.positives as u64)
            )
        })
    }
}
