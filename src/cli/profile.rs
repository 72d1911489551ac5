//! `edgetide profile`.

use clap::{Arg, Args};

use super::pictures::Pictures;
use super::{flags, terminal};
use crate::error::Result;
use crate::report::write_json;
use crate::{Comparison, Control, Options, Plan, Profiling};

fn applies(flag: &Arg) -> bool {
    let of_models =
        ["model", "negatives", "weight", "label", "features", "nodes", "hits", "seed", "tile", "score_memory"];
    !of_models.into_iter().chain(["fits", "period", "filter", "holdout", "setting"]).any(|name| flag.get_id() == name)
        && flag.get_help_heading() != Some("History")
}

pub(crate) fn refuse_unused(options: &Options) -> Result<()> {
    flags::refuse_others(options, applies, "profile")
}

/// Say what kind of temporal graph this is, and what an exhaustive run on it would cost
#[derive(Args)]
#[command(mut_args = flags::only(applies), after_help = "Examples:
  edgetide profile events.parquet
  edgetide profile events.csv --every 1d --report profile.html")]
#[command(mut_arg("every", |flag| flag.help("Cut it at multiples of a duration, which is then also the period of novelty: 1h for timestamps, a number for plain times")))]
pub(super) struct Command {
    #[command(flatten)]
    options: Options,
    /// Print everything as JSON, with each period's pairs and their lifetimes
    #[arg(long, help_heading = "Output")]
    json: bool,
    #[command(flatten)]
    pictures: Pictures,
}

impl Command {
    pub fn run(self, control: &Control) -> Result<()> {
        refuse_unused(&self.options)?;
        let plan = Plan::new(self.options)?;
        self.pictures.check([&plan.options].into_iter())?;
        let profile = Profiling::new(plan).control(control.clone()).run()?;
        let mut comparison = Comparison::default();
        comparison.add_profile(profile.clone());
        self.pictures.write(&comparison)?;
        if self.json {
            profile.warnings.iter().for_each(terminal::note);
            return terminal::print(|out| write_json(&profile, out));
        }
        terminal::print(|out| write!(out, "{profile}"))
    }
}
