//! `edgetide graph`.

use std::path::PathBuf;

use clap::Args;

use super::terminal;
use crate::Control;
use crate::error::{Result, refuse};
use crate::graph::{Job, Task};
use crate::report::write_json;

/// Learn from a graph without times: embed or classify its nodes, fill in their features, predict trust, or build it from triplets
#[derive(Args)]
pub(super) struct Command {
    #[command(subcommand)]
    task: Task,
    /// The table to write: .parquet, .arrow or .csv
    #[arg(long, value_name = "FILE", global = true, help_heading = "Output")]
    out: Option<PathBuf>,
    /// Print the figures and the plan as JSON
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

impl Command {
    pub fn run(self, control: &Control) -> Result<()> {
        if self.out.is_none() && !self.json && !self.task.is_evaluated() {
            refuse!("the result would be lost; name a file for it with --out");
        }
        let mut job = Job::new(self.task);
        job.wants_table = self.out.is_some();
        job.outputs.extend(self.out.map(|path| ("out", path)));
        let written = job.outputs.clone();
        let findings = job.run(control)?;
        written.iter().for_each(|(_, path)| terminal::say(format_args!("wrote {}", path.display())));
        if self.json {
            findings.warnings.iter().for_each(terminal::note);
            return terminal::print(|out| write_json(&findings, out));
        }
        terminal::print(|out| write!(out, "{findings}"))
    }
}
