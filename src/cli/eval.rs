//! `edgetide eval`.

use std::path::Path;

use clap::{Args, ValueEnum};

use super::delivery::Delivery;
use super::terminal;
use crate::comparison::{distinct_slugs, name_of};
use crate::engine::Input;
use crate::error::{InFile, Result};
use crate::io::catalogue;
use crate::{Control, Evaluation, Options, Plan};

/// Replay events and evaluate models against every negative, or against samples
#[derive(Args)]
#[command(after_help = "Examples:
  edgetide eval events.parquet
  edgetide eval events.parquet --model recency --model edgebank:window=15% --batch 200 --json
  edgetide eval ratings.csv --src user --dst movie --time rated_at --bipartite
  edgetide eval events.parquet -n random -n historical -n exhaustive --setting both --report report.html
  edgetide eval a.parquet b.parquet --negatives random --runs 5 --report tables.tex")]
#[command(mut_arg("more_events", |flag| flag.hide(false)), mut_arg("runs", |flag| flag.hide(false)))]
pub(super) struct Eval {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    delivery: Delivery,
}

/// The data set, the setting and the seed.
fn describe(plan: &Plan) -> Vec<String> {
    let setting = plan.setting.to_possible_value().map(|value| value.get_name().to_owned());
    vec![
        name_of(plan.options.events.as_deref().unwrap_or(Path::new(""))),
        setting.unwrap_or_default(),
        format!("seed {}", plan.seed),
    ]
}

/// A mistyped name should not be found out only after the runs before it.
fn check_exists(events: &Path) -> Result<()> {
    let is_named = events == Path::new("-") || events.to_str().is_some_and(|name| catalogue::find(name).is_ok());
    if is_named { Ok(()) } else { events.metadata().map(drop).in_file(events) }
}

impl Eval {
    pub fn run(self, control: &Control) -> Result<()> {
        let data_sets = Plan::study(self.options)?;
        let plans: Vec<&Plan> = data_sets.iter().flatten().collect();
        if plans[0].is_follower() {
            return Evaluation::new(plans[0].clone()).control(control.clone()).follow();
        }
        data_sets[1..].iter().filter_map(|plans| plans[0].options.events.as_deref()).try_for_each(check_exists)?;
        let mut delivering = self.delivery.begin(&plans.iter().map(|plan| &plan.options).collect::<Vec<_>>())?;
        let mut names = distinct_slugs(plans.iter().copied().map(describe)).into_iter().zip(1..);
        let outcome = data_sets.iter().try_for_each(|runs| {
            let input = Input::default();
            for (plan, (name, number)) in runs.iter().zip(&mut names) {
                if plans.len() > 1 {
                    terminal::say(format_args!("run {number} of {}: {}", plans.len(), describe(plan).join(", ")));
                }
                let mut evaluation = Evaluation::new(plan.clone()).control(control.clone()).detail(delivering.detail());
                evaluation.input = input.share();
                let report = evaluation.run()?;
                delivering.add(&report, &name)?;
                // A run that forgets, or is spread over processes, may have more pairs than a profile could hold.
                if self.delivery.pictures.show_the_data() && plan.is_plain() {
                    delivering.comparison.profile_run(&report, Some(plan.workers), input.share(), control)?;
                }
            }
            Ok(())
        });
        // The runs before a failure are printed, but no file passes them off as the whole.
        delivering.print().and(outcome)?;
        self.delivery.pictures.write(&delivering.comparison)
    }
}
