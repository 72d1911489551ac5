//! Finding the profile that goes with a result.

use super::Comparison;
use super::record::{identity_of, settings_of, split_of};
use crate::control::Control;
use crate::engine::{Input, Profiling};
use crate::error::{Error, Result};
use crate::io::catalogue;
use crate::plan::{Options, Plan};
use crate::report::{Data, Report};

impl Comparison {
    /// Profiles the events of the results that lack a profile, if those are still where their plans say.
    pub fn find_profiles(&mut self, control: &Control) -> Result<()> {
        let mut wanted: Vec<(Options, Data)> = Vec::new();
        for record in &self.records {
            let options = serde_json::from_value::<Options>(record.plan.clone().into()).ok();
            let Some((options, data)) = options.map(for_profile).zip(record.data.clone()) else { continue };
            if options.events.as_deref().is_some_and(catalogue::is_at_hand)
                && !wanted.contains(&(options.clone(), data.clone()))
            {
                wanted.push((options, data));
            }
        }
        wanted.into_iter().try_for_each(|(options, data)| self.profile(options, &data, Input::default(), control))
    }

    /// The same for a run whose events are still open.
    pub(crate) fn profile_run(
        &mut self,
        run: &Report,
        workers: Option<usize>,
        input: Input,
        control: &Control,
    ) -> Result<()> {
        self.profile(Options { workers, ..for_profile(run.plan.clone()) }, &run.data, input, control)
    }

    /// Events that are gone, have changed or cannot be profiled leave the page without those figures, which it says.
    fn profile(&mut self, options: Options, data: &Data, input: Input, control: &Control) -> Result<()> {
        let key = |options: &Options, data: &Data| {
            let plan = settings_of(options);
            (identity_of(data, &plan), split_of(&plan))
        };
        let wanted = key(&options, data);
        if self.profiles.iter().any(|profile| key(&profile.plan, &profile.data) == wanted) {
            return Ok(());
        }
        let made = Plan::new(options).and_then(|plan| {
            let mut profiling = Profiling::new(plan).control(control.clone());
            profiling.input = input;
            profiling.run()
        });
        match made {
            Ok(profile) if key(&profile.plan, &profile.data) == wanted => self.profiles.push(profile),
            Ok(_) | Err(Error::Plan(_) | Error::File { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// A run's results have its classes, so the options that only those need are dropped.
fn for_profile(run: Options) -> Options {
    let (model, negatives) = Default::default();
    Options {
        model,
        negatives,
        dataflow: None,
        batch: None,
        rows: None,
        destinations: None,
        filter: None,
        holdout: None,
        setting: None,
        seed: None,
        ..run
    }
}
