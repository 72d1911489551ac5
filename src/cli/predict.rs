//! `edgetide predict`.

use std::path::PathBuf;

use clap::{Arg, Args};

use super::{flags, terminal};
use crate::error::{Error, InFile, Result};
use crate::io::refuse_overwrite;
use crate::io::{TableWriter, csv_rows};
use crate::report::grouped;
use crate::{Control, Evaluation, Options, Plan, Predict};

fn applies(flag: &Arg) -> bool {
    let of_evaluation = [
        "negatives",
        "period",
        "intervals",
        "every",
        "batch",
        "rows",
        "destinations",
        "positives",
        "filter",
        "holdout",
        "setting",
        "hits",
        "score_memory",
    ];
    !of_evaluation.contains(&flag.get_id().as_str()) && flag.get_help_heading() != Some("History")
}

pub(crate) fn refuse_unused(options: &Options) -> Result<()> {
    flags::refuse_others(options, applies, "predict")
}

/// List each source's best next destinations, after all of the events
#[derive(Args)]
#[command(mut_args = flags::only(applies), after_help = "Example:
  edgetide predict events.parquet --top 5 --model popularity --unseen-only")]
#[command(mut_arg("model", |flag| flag.help("The model [default: recency]").long_help(None)))]
pub(super) struct Command {
    #[command(flatten)]
    options: Options,
    /// The number of destinations for each source
    #[arg(long, value_name = "K", default_value_t = Predict::default().top, help_heading = "Output")]
    top: usize,
    /// Leave out the pairs that have occurred
    #[arg(long, help_heading = "Output")]
    unseen_only: bool,
    /// Only the sources in this table's column node [default: every node that has been a source]
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    sources: Option<PathBuf>,
    /// The file to write: .parquet, .arrow or .csv [default: CSV on standard output]
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    out: Option<PathBuf>,
}

impl Command {
    pub fn run(self, control: &Control) -> Result<()> {
        refuse_unused(&self.options)?;
        self.out.iter().try_for_each(|out| refuse_overwrite(&self.options.events, out))?;
        let evaluation = Evaluation::new(Plan::new(self.options)?).control(control.clone());
        let what = Predict { top: self.top, unseen_only: self.unseen_only, sources: self.sources };
        let (mut writer, mut rows, mut reader_left) =
            (self.out.as_deref().map(TableWriter::create).transpose()?, 0, false);
        let predicted = evaluation.predict(&what, |batch| {
            let is_first = rows == 0;
            rows += batch.num_rows() as u64;
            if let Some(writer) = &mut writer {
                return writer.write(batch);
            }
            let text = csv_rows(&batch, is_first).in_file("standard output")?;
            terminal::print(|out| out.write_all(&text).inspect_err(|_| reader_left = true))?;
            if reader_left { Err(Error::Interrupted) } else { Ok(()) }
        });
        match predicted {
            Err(Error::Interrupted) if reader_left => return Ok(()),
            predicted => predicted?.iter().for_each(terminal::note),
        }
        let Some((writer, path)) = writer.zip(self.out) else { return Ok(()) };
        writer.finish()?.commit()?;
        terminal::print(|out| writeln!(out, "{}: {} predictions", path.display(), grouped(rows)))
    }
}
