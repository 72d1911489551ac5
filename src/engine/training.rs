//! What a model is given to fit itself on.

use std::sync::Arc;

use super::past::Past;
use super::replay::Replay;
use super::revise::Corrections;
use crate::bag::Bag;
use crate::control::Control;
use crate::error::{Result, refuse};
use crate::event::{Events, Node, Retraction};
use crate::history::Shard;

/// The train events that models may see, numbered as in the run itself, less those retracted before the evaluated period.
pub(crate) fn train_events(replay: &Arc<Replay>, control: &Control) -> Result<Events> {
    if replay.run.forget_after.is_some() {
        refuse!("--forget-after gives a forgotten node's number to another, so a model cannot be fitted beforehand");
    }
    let (mut train, mut rows) = (Events::default(), 0);
    let sequencer = replay.walk("reading train", control, |step| {
        if rows < replay.periods.train_end {
            train.append(step.events);
        }
        rows = step.rows_through;
        Ok(())
    })?;
    let (Replay { run, timeline, periods, .. }, numbering) = (&**replay, sequencer.numbering());
    let applies = |one: &&Retraction| {
        let at = one.at.unwrap_or(one.time);
        (run.plan.is_prediction || at < periods.times.0) && Some(at.saturating_sub(one.time)) <= run.horizon
    };
    let applied: Vec<_> = timeline.retractions.iter().filter(applies).map(|one| (one.src, one.dst, one.time)).collect();
    if applied.is_empty() {
        return Ok(train);
    }
    let mut retracted = Bag::from_iter(Corrections::entries(&applied, numbering, run.plan.undirected));
    let is_left = |row: &usize| !retracted.take((train.pair(*row).packed(), train.time[*row]));
    Ok(train.take(&(0..train.len()).filter(is_left).collect::<Vec<_>>()))
}

/// Sampled negatives in order of event. Whole pairs are shared out among their interval's events.
#[derive(Default)]
pub(crate) struct Drawn {
    pub event: Vec<usize>,
    pub src: Vec<Node>,
    pub dst: Vec<Node>,
}

/// Draws the plan's one kind of negatives for every interval.
pub(crate) fn draw_negatives(replay: &Arc<Replay>, control: &Control) -> Result<Drawn> {
    let (mut past, mut all, mut rows) =
        (Past::new(replay.run.clone(), Shard::new(0, 1), false), Drawn::default(), Vec::new());
    replay.walk("sampling", control, |step| {
        if let Some(interval) = &step.interval {
            let queries = past.enter(&step.events, interval);
            past.sampler(interval, &queries).draw(0, &replay.run.plan.negatives[0], |draw| {
                let own =
                    draw.groups.iter().flat_map(|(event, cells)| cells.clone().skip(1).map(|cell| (*event, cell)));
                let shared = draw.groups.iter().map(|group| group.0).cycle().zip(draw.loose());
                rows.extend(own.chain(shared).map(|(event, cell)| (interval.row(event as usize), draw.pair(cell))));
                Ok(())
            })?;
            rows.sort_by_key(|row| row.0);
            for (event, pair) in rows.drain(..) {
                all.event.push(event);
                all.src.push(pair.src);
                all.dst.push(pair.dst);
            }
        }
        past.record(&step, |_, _, _, _| ());
        Ok(())
    })?;
    Ok(all)
}
