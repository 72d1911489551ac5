//! A stored data set as a stream of steps: everything that is settled before the dataflow starts.

mod census;
mod feed;

mod fingerprint;
mod periods;
mod sequencer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use feed::Feed;
pub(crate) use sequencer::Sequencer;

use self::census::Census;

use self::periods::Periods;
use super::cutter::Cutter;
use super::run::Run;
use super::steps::Step;
use crate::candidates::Imported;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::event::Node;
use crate::ids::Directory;
use crate::io::{Timeline, Vectors, read_negatives};

use crate::plan::{Negatives, Plan, Scope, Setting};
use crate::report::{Data, Header, describe_counts};

pub(crate) struct Replay {
    pub run: Arc<Run>,
    pub timeline: Arc<Timeline>,
    pub periods: Periods,
    pub(super) cutter: Cutter,
    census: Option<Arc<Census>>,
    /// For each of the plan's kinds of negatives that is a file.
    imported: Vec<Option<Imported>>,
}

impl Replay {
    pub fn new(
        plan: Plan,
        timeline: Arc<Timeline>,
        node_features: Option<Arc<Vectors>>,
        control: &Control,
    ) -> Result<Arc<Self>> {
        plan.check_sides(timeline.bipartite)?;
        let periods = Periods::new(&plan, &timeline)?;
        let cutter = Cutter::new(&plan.cut, timeline.clock(), periods.times)?;
        let mut census =
            Census::is_needed(&plan).then(|| Census::take(&plan, &timeline, &periods, control)).transpose()?;
        let read = |negatives: &Negatives| match (negatives, &mut census) {
            (Negatives::File { path }, Some(census)) => {
                read_negatives(path, &timeline, &mut census.numbering, control).map(|file| Some((path.clone(), file)))
            }
            _ => Ok(None),
        };
        let files = plan.negatives.iter().map(read).collect::<Result<Vec<_>>>()?;
        let census = census.map(Arc::new);
        let inductive = census.as_ref().filter(|_| plan.setting == Setting::Inductive);
        let run = Run::new(
            plan.clone(),
            timeline.clock(),
            Directory::new(timeline.ids.clone(), timeline.integers),
            node_features,
            control,
        )?;
        let sampled = inductive.map(|census| census.evaluated_destinations.clone());
        let run = Arc::new(Run { train_span: Some(periods.train_span), sampled, ..run });
        let mut replay = Self { run, timeline, periods, cutter, census, imported: Vec::new() };
        let check = |file: Option<(PathBuf, Imported)>| {
            file.map(|(path, imported)| replay.check_coverage(&path, imported, control)).transpose()
        };
        replay.imported = files.into_iter().map(check).collect::<Result<_>>()?;
        Ok(Arc::new(replay))
    }

    /// Hands over every step in order, outside the dataflow.
    pub fn walk(
        self: &Arc<Self>,
        stage: &'static str,
        control: &Control,
        mut take: impl FnMut(Step) -> Result<()> + Send,
    ) -> Result<Sequencer> {
        control.begin(stage, self.timeline.rows() as u64);
        let mut sequencer = Sequencer::new(self.clone());
        self.timeline.for_each(control, |piece| {
            sequencer.push(piece)?;
            std::iter::from_fn(|| sequencer.pop(u64::MAX).transpose())
                .try_for_each(|step| control.check().and_then(|()| take(step?)))
        })?;
        Ok(sequencer)
    }

    /// Refuses a file that misses a positive, and finds out whether it holds whole pairs.
    fn check_coverage(&self, path: &Path, mut imported: Imported, control: &Control) -> Result<Imported> {
        let plain = Arc::new(Self {
            run: Arc::new(Run {
                plan: Plan { negatives: Vec::new(), ..self.run.plan.clone() },
                ..Run::clone(&self.run)
            }),
            timeline: self.timeline.clone(),
            periods: self.periods.clone(),
            cutter: self.cutter,
            census: self.census.clone(),
            imported: Vec::new(),
        });
        let (mut missing, mut first_missing, mut whole_pairs) = (0, None, false);
        plain.walk("checking negatives", control, |Step { events, interval, .. }| {
            let Some(interval) = interval else { return Ok(()) };
            for (event, found) in imported.look_up(&events, &interval) {
                match found {
                    Some(range) => {
                        whole_pairs |= imported
                            .sources
                            .get(range)
                            .is_some_and(|sources| sources.iter().any(|&src| src != events.src[event]))
                    }
                    None => {
                        missing += 1;
                        first_missing.get_or_insert((interval.row(event), events.pair(event), events.time[event]));
                    }
                }
            }
            Ok(())
        })?;
        if let Some((row, pair, time)) = first_missing {
            let (src, dst, time) =
                (self.run.directory.id(pair.src), self.run.directory.id(pair.dst), self.timeline.clock().show(time));
            let problem = format!(
                "it lists no negatives for {missing} positive(s); the first is event {row} (source {src}, destination {dst}, time {time}). Check that it was made for this data, --period and --split"
            );
            return Err(Error::file(path, problem));
        }
        imported.whole_pairs = whole_pairs;
        Ok(imported)
    }

    /// What a result records of the plan and the data, once `sequencer` has seen all of it.
    pub fn header(&self, sequencer: &Sequencer) -> Header {
        let Self { run, timeline, periods, census, .. } = self;
        let plan = &run.plan;
        let (fingerprint, nodes) = sequencer.identity();
        let mut warnings = timeline.warnings.clone();
        if plan.scope == Scope::All {
            warnings
                .push("--destinations all offers nodes before their first event, which reveals who will arrive".into());
        }
        if let Some(features) = &run.node_features {
            let without = (0..nodes as Node).filter(|&node| features.row_of(&run.directory.id(node)).is_none()).count();
            warnings.extend(describe_counts([("nodes_without_features", without as u64)]));
        }
        warnings.extend(sequencer.retractions().and_then(|counts| counts.set_aside()));
        let data = Data {
            events: timeline.rows(),
            nodes,
            fingerprint,
            columns: timeline.columns.clone(),
            time_unit: timeline.clock().unit().map(str::to_owned),
            train: periods.train_end,
            validation: periods.test_start - periods.train_end,
            test: timeline.rows() - periods.test_start,
            retractions: sequencer.retractions(),
            held_out: census.as_ref().map_or(0, |census| census.held_out.iter().count()),
            files: fingerprint::of_files(plan),
        };
        Header { plan: crate::Options { bipartite: Some(timeline.bipartite), ..plan.options.clone() }, data, warnings }
    }
}
