//! Options that ask for several runs: over data sets, settings and seeds.

use std::path::PathBuf;

use super::{Negatives, Options, Plan, Pool, Setting, Spec, repeated};
use crate::error::{Result, refuse};

const MOST_RUNS: u64 = 1000;

impl Options {
    /// Refuses options that ask for more than one run.
    pub(crate) fn check_single(&self) -> Result<()> {
        let several = [
            (!self.more_events.is_empty(), "several data sets are"),
            (self.runs.is_some(), "--runs is"),
            (self.setting == Some(Setting::Both), "--setting both is"),
        ];
        match several.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, what)) => refuse!(
                "{what} for the command `edgetide eval`; here, make one run at a time (files in one folder are read as one data set)"
            ),
            None => Ok(()),
        }
    }

    /// The files that models are saved to.
    pub(super) fn saves(&self) -> Vec<PathBuf> {
        self.model
            .iter()
            .filter_map(|text| std::path::absolute(Spec::parse("", text).ok()?.take("save")?).ok())
            .collect()
    }

    /// The inductive setting has no historical negatives, and its own pool stands in for them.
    fn with_inductive_pool(mut self) -> Result<Self> {
        let (mut kinds, mut texts) = (Vec::new(), Vec::new());
        for text in self.negatives {
            let text = match Negatives::parse(&text)? {
                Negatives::WholePairs { k: 1, pool: Pool::Seen | Pool::TrainOnly } => "inductive".into(),
                Negatives::WholePairs { k, pool: Pool::Seen | Pool::TrainOnly } => format!("inductive:k={k}"),
                _ => text,
            };
            let kind = Negatives::parse(&text)?;
            if !kinds.contains(&kind) {
                kinds.push(kind);
                texts.push(text);
            }
        }
        self.negatives = texts;
        Ok(self)
    }
}

impl Plan {
    /// For each data set, a plan for each setting and then each seed.
    pub(crate) fn study(options: Options) -> Result<Vec<Vec<Self>>> {
        let (mut options, _) = options.with_dataflow()?;
        let more = std::mem::take(&mut options.more_events);
        let data: Vec<_> = [options.events.take()].into_iter().chain(more.into_iter().map(Some)).collect();
        if let Some(events) = repeated(&data).and_then(|at| data[at].as_ref()) {
            refuse!("the data set {} is given twice", events.display());
        }
        let (runs, first) = (options.runs.take().unwrap_or(1), options.seed.unwrap_or_default());
        if !(1..=MOST_RUNS).contains(&runs) {
            refuse!("--runs must be from 1 to {MOST_RUNS}");
        }
        let settings = match options.setting {
            Some(Setting::Both) => vec![
                Options { setting: Some(Setting::Transductive), ..options.clone() },
                Options { setting: Some(Setting::Inductive), ..options.clone() }.with_inductive_pool()?,
            ],
            _ => vec![options.clone()],
        };
        if runs > 1 || data.len() > 1 || settings.len() > 1 {
            if !options.hosts.is_empty() {
                refuse!("--hosts joins processes for one run; give one data set, one setting and no --runs");
            }
            if let Some(path) = options.saves().first() {
                refuse!("each run would replace the model in {}; save it in a run of its own", path.display());
            }
        }
        let plans = |events| {
            let each = settings.iter().flat_map(|setting| (0..runs).map(move |run| (setting, first.wrapping_add(run))));
            each.map(|(setting, seed)| {
                Self::new(Options { events: Option::clone(events), seed: Some(seed), ..setting.clone() })
            })
            .collect()
        };
        data.iter().map(plans).collect()
    }
}
