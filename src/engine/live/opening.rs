//! Getting a stream ready: learning what its times and ids are, and taking up a snapshot.

use std::path::Path;
use std::sync::Arc;

use super::cuts::Cuts;
use super::gate::Gate;
use super::inbox::Inbox;
use super::record::{CONDUCTOR, Conducted, SHARD, model_section};
use super::rules::Rules;
use crate::control::Control;
use crate::engine::run::{Restored, Run, Team};
use crate::engine::steps::Stepper;
use crate::error::{Error, InFile, Result};
use crate::ids::{Directory, Numbering};
use crate::io::checkpoint::Sections;
use crate::io::live::{Decoder, Form};
use crate::io::{Timeline, Vectors};
use crate::models::Entrant;
use crate::plan::{Plan, StreamOptions};

/// If this many records come and none is an event, the settings must be wrong.
pub(super) const MOST_OPENING_RECORDS: u64 = 1000;

pub(super) fn open_history(path: &Path, decoder: &mut Decoder, control: &Control) -> Result<Timeline> {
    let history = Timeline::open_history(path, &decoder.options, decoder.needs, control)?;
    let form = Form::of_history(&history, &decoder.options).in_file(path)?;
    if *decoder.form.get_or_insert_with(|| form.clone()) != form {
        return Err(Error::file(
            path,
            "it is not the history that the checkpoint was started with; put that back, or start a new checkpoint",
        ));
    }
    decoder.ids = history.ids.clone();
    history.warnings.iter().for_each(|warning| control.note(warning.clone()));
    Ok(history)
}

/// Waits until the decoder knows the stream's form, and tells whether it does. The records stay in the inbox.
pub(super) fn await_form(inbox: &mut Inbox, decoder: &mut Decoder, skips: bool, control: &Control) -> Result<bool> {
    if decoder.form.is_none() {
        control.wind_down_on_stop();
        control.begin("waiting for events", 0);
    }
    while decoder.form.is_none() {
        control.check().and_then(|()| inbox.receive())?;
        let all = || inbox.partitions.iter().flat_map(|partition| &partition.records);
        all().try_for_each(|records| decoder.settle(records))?;
        if decoder.form.is_some() {
            break;
        }
        let gives_up = inbox.end.is_some() || all().map(|records| records.len).sum::<u64>() >= MOST_OPENING_RECORDS;
        if let Some(bad) =
            all().take_while(|_| gives_up || !skips).find_map(|records| decoder.decode(records, false).bad.pop())
        {
            return Err(if skips { bad.error } else { super::with_remedy(bad) });
        }
        if inbox.end.take().transpose()?.is_some() || control.is_stopping() {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) struct Opened {
    pub gate: Gate,
    pub cuts: Cuts,
    pub teams: Vec<Team>,
    pub restored: Option<Restored>,
}

pub(super) fn open(
    plan: &Plan,
    stream: &StreamOptions,
    decoder: &Decoder,
    node_features: Option<Arc<Vectors>>,
    entrants: Vec<Entrant>,
    snapshot: Option<Sections>,
    control: &Control,
) -> Result<Opened> {
    let form = decoder.form.as_ref().ok_or(Error::Interrupted)?;
    plan.check_sides(form.bipartite)?;
    let (rules, directory) = (Rules::new(plan, stream, form)?, Directory::new(decoder.ids.clone(), form.integers));
    let run = Arc::new(Run::new(plan.clone(), form.clock, directory, node_features, control)?);
    let models: Vec<String> = entrants.iter().map(|entrant| entrant.name.clone()).collect();
    let teams = run.teams(entrants, decoder.needs)?;
    let cuts = Cuts {
        stepper: Stepper::new(&run, Numbering::new(form.bipartite)),
        run,
        rules,
        late: 0,
        recent: Default::default(),
    };
    let mut opened = Opened { gate: Gate::new(rules.timing), cuts, teams, restored: None };
    match (snapshot, &stream.checkpoint) {
        (Some(sections), Some(folder)) => opened.restore(sections, &models, decoder, folder)?,
        // A model that cannot be saved is refused now, and not at the first snapshot.
        (None, Some(_)) => {
            opened.teams[0].1.iter_mut().try_for_each(|scorer| scorer.call(|model| model.save()).map(drop))?
        }
        (_, None) => {}
    }
    Ok(opened)
}

impl Opened {
    fn restore(&mut self, mut sections: Sections, models: &[String], decoder: &Decoder, folder: &Path) -> Result<()> {
        let Conducted { gate, nodes, vacant, pending, mut stepper, late, recent } =
            postcard::from_bytes::<Conducted>(&sections.take(CONDUCTOR).concat()).in_file(folder)?;
        let (cuts, key) = (&mut self.cuts, |id: &_| decoder.ids.key(id));
        self.gate = Gate::restore(cuts.rules.timing, gate, key);
        stepper.numbering = std::mem::take(&mut cuts.stepper.numbering);
        for node in nodes {
            match node {
                Some((id, end)) => _ = stepper.numbering.find_or_add(key(&id), end),
                None => stepper.numbering.skip(),
            }
        }
        stepper.numbering.vacant = vacant;
        cuts.run.directory.catch_up(&stepper.numbering);
        stepper.pools.iter_mut().for_each(|pools| pools.pairs.reindex());
        if let Some(corrections) = &mut stepper.corrections {
            let keyed = |all: Vec<_>| all.iter().map(|(src, dst, time)| (key(src), key(dst), *time)).collect();
            corrections.pending = pending.into_iter().map(|(from, all)| (from, keyed(all))).collect();
            corrections.reopen();
        }
        let states = models.iter().map(|model| sections.take(&model_section(model))).collect();
        let restored = Restored { shards: sections.take(SHARD), states, destinations: stepper.announced().to_vec() };
        let links = restored.shards.iter().flat_map(|shard| crate::history::unpack(shard));
        let mut named = links.flat_map(|(src, link)| [src, link.dst]).chain(restored.destinations.iter().copied());
        if named.any(|node| node as usize >= stepper.numbering.nodes().len()) {
            return Err(crate::Error::file(
                folder,
                "its snapshot has pairs of nodes that it does not list; start a new checkpoint",
            ));
        }
        drop(named);
        (cuts.stepper, cuts.late, cuts.recent) = (stepper, late, recent.into_iter().collect());
        self.restored.insert(restored).apply(&mut self.teams)
    }
}
