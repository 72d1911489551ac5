//! The one thread that takes records in, decides when intervals close, and asks for snapshots.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::cuts::{Cuts, Outbox};
use super::gate::Gate;
use super::inbox::Inbox;
use super::opening::MOST_OPENING_RECORDS;
use super::overlap::Overlap;
use super::publisher::Message;
use super::record::{CONDUCTOR, Conducted, Decision, Entry, HEAD};
use super::status::Status;
use crate::control::{Control, lock};
use crate::error::{Error, InFile, Result};
use crate::event::Time;
use crate::ids::Key;
use crate::io::Timeline;
use crate::io::checkpoint::Sections;
use crate::io::live::{BadRecord, Decoded, Decoder, Records};

/// While decisions are made again, a partition is paused once this many of its records wait for their turn.
const MOST_BACKLOG: u64 = 1 << 18;
/// After this long, the user is told of partitions that hold everything up.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Conductor<'a> {
    pub inbox: &'a mut Inbox,
    pub decoder: Decoder,
    pub gate: Gate,
    pub cuts: Cuts,
    pub outbox: Outbox,
    pub overlap: Option<Overlap>,
    /// The recorded decisions that have yet to be made again.
    pub recorded: VecDeque<Decision>,
    /// The records that were skipped since the last decision.
    pub bad: Vec<BadRecord>,
    pub skips: bool,
    pub snapshot_period: Duration,
    pub status: &'a Status,
    pub control: &'a Control,
}

impl Conductor<'_> {
    /// Leaves the intervals open that live events may still belong to.
    pub fn load(&mut self, history: Timeline) -> Result<()> {
        let Some(form) = self.decoder.form.clone() else { return Ok(()) };
        let (timing, control) = (self.cuts.rules.timing, self.control);
        let mut retractions = history.retractions.clone();
        for one in &mut retractions {
            let mut times = [one.time, one.at.unwrap_or(one.time)];
            form.rescale(&mut times, history.clock()).in_file(&history.name)?;
            (one.time, one.at) = (times[0], Some(times[1]));
            self.cuts.expect(*one, Time::MIN);
        }
        control.begin("loading the history", history.rows() as u64);
        history.for_each(control, |mut piece| {
            form.rescale(&mut piece.time, history.clock()).in_file(&history.name)?;
            let until = timing.open_at(piece.time[piece.len() - 1]);
            self.inbox.head.counts.events += piece.len() as u64;
            self.gate.admit_history(piece);
            self.cuts.take(self.gate.close(until), &mut self.outbox)
        })?;
        self.overlap = Some(Overlap::new(history, &form, timing, &retractions)?);
        Ok(())
    }

    /// Runs until the source ends or fails, or the stream is asked to stop.
    pub fn run(&mut self) -> Result<()> {
        self.control.wind_down_on_stop();
        self.control.begin("streaming", 0);
        let (mut saved, mut began) = ((Instant::now(), self.progress()), Some(Instant::now()));
        loop {
            self.gate.widen(self.inbox.partitions.len());
            self.recover()?;
            if self.recorded.is_empty() {
                self.advance()?;
            }
            self.show();
            self.sweep();
            if began.take_if(|began| began.elapsed() > PATIENCE && self.gate.waiting() > 0).is_some() {
                self.note_unheard();
            }
            let end = if self.control.is_stopping() { Some(Ok(false)) } else { self.inbox.end.take() };
            if let Some(Ok(true)) = end.as_ref().filter(|_| self.recorded.is_empty()) {
                self.decide(self.gate.end())?;
                self.show();
            }
            // A pipe that has ended is read from its start again anyway. Snapshots must not pile up behind a stalled sink.
            let is_due = matches!(end, Some(Ok(false)))
                || saved.0.elapsed() >= self.snapshot_period && !self.status.is_saving.load(Relaxed);
            if is_due && saved.1 != self.progress() && self.save()? {
                saved = (Instant::now(), self.progress());
            }
            match end {
                Some(Ok(_)) if !self.recorded.is_empty() && !self.control.is_stopping() => {
                    return Err(Error::file(
                        &self.inbox.name,
                        "it ends before the records that the checkpoint has taken; send them again",
                    ));
                }
                Some(end) => {
                    if self.inbox.head.counts.retractions == Some(Default::default()) {
                        self.control.note("--corrections found no row whose diff is -1".into());
                    }
                    return end.map(drop);
                }
                None if self.outbox.handoff.is_ended() => return Err(Error::Interrupted),
                None => self.control.check().and_then(|()| self.inbox.receive())?,
            }
        }
    }

    /// Drops the text of the ids that are forgotten.
    fn sweep(&self) {
        let (ids, numbering) = (&self.decoder.ids, &self.cuts.stepper.numbering);
        if self.cuts.run.forget_after.is_some() && self.overlap.is_none() && ids.wants_sweep() {
            ids.sweep(numbering.nodes().iter().map(|node| node.0).chain(self.gate.keys()));
        }
    }

    /// What a snapshot is out of date by.
    fn progress(&self) -> (Vec<u64>, i64) {
        (self.inbox.head.taken.clone(), self.inbox.head.decisions)
    }

    /// Makes the recorded decisions again, as far as their records have arrived.
    fn recover(&mut self) -> Result<()> {
        while let Some(Decision { taken, until, .. }) = self.recorded.front().cloned() {
            let records = self.inbox.take(Some(&taken));
            self.admit(&records, true)?;
            self.note_last(&records);
            if !self.inbox.has_reached(&taken) {
                break;
            }
            self.recorded.pop_front();
            self.close(until)?;
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        let records = self.inbox.take(None);
        if let Some(bad) = self.admit(&records, self.skips)? {
            self.inbox.end = Some(Err(super::with_remedy(bad)));
            // The records that were not admitted must not be passed over.
            self.inbox.partitions.iter_mut().for_each(|partition| partition.is_quiet = false);
        }
        self.note_last(&records);
        self.decide(self.gate.closable(|partition| self.inbox.partitions[partition].is_quiet))
    }

    fn note_last(&mut self, records: &[Records]) {
        let head = &mut self.inbox.head;
        let of_first = records.iter().take_while(|records| records.partition == 0);
        head.last = of_first.filter_map(|records| records.landmark(head.taken[0].checked_sub(1)?)).next().or(head.last);
    }

    /// With `--history`, the stream is under way before the source's first event.
    fn settle(&mut self, records: &[Records]) -> Result<()> {
        records.iter().try_for_each(|records| self.decoder.settle(records))?;
        let Some(fields) = self.decoder.fields.as_ref().filter(|_| self.inbox.head.origin.fields.is_none()) else {
            return Ok(());
        };
        self.control.note(fields.to_string());
        self.inbox.head.origin.fields = Some(fields.clone());
        self.inbox.record_origin()
    }

    /// Gives the first bad record, unless they are skipped. Its partition is taken in up to it.
    fn admit(&mut self, records: &[Records], skips: bool) -> Result<Option<BadRecord>> {
        self.settle(records)?;
        let decoded: Vec<Decoded> = records.par_iter().map(|records| self.decoder.decode(records, skips)).collect();
        let head = &mut self.inbox.head;
        for mut decoded in decoded {
            let arrived = decoded.events.len() as u64;
            self.overlap.iter_mut().try_for_each(|overlap| overlap.drop_repeats(&mut decoded, self.gate.closed()))?;
            let Decoded { partition, end, events, retractions, mut bad } = decoded;
            head.taken[partition] = end.unwrap_or(head.taken[partition]);
            head.counts.events += events.len() as u64;
            head.counts.repeated += arrived - events.len() as u64;
            let late = self.gate.admit(partition, events, &retractions, |one, open| self.cuts.expect(one, open)) as u64;
            if late > 0 && head.counts.late == 0 {
                let reached = self.cuts.run.clock.show(self.gate.reached(partition));
                let effect = "they join the history without being evaluated. --lateness would wait for them, and `edgetide dataset convert` \
                              sorts a file. If that time is too far ahead, mend the events that leapt to it";
                self.control
                    .note(format!("events are arriving late, in a partition that has reached {reached}; {effect}"));
            }
            head.counts.late += late;
            self.control.advance(arrived)?;
            let is_hopeless =
                self.decoder.fields.is_none() && head.counts.bad + bad.len() as u64 >= MOST_OPENING_RECORDS;
            if let Some(last) = bad.pop_if(|_| is_hopeless) {
                return Err(last.error);
            }
            if !skips && !bad.is_empty() {
                return Ok(bad.pop());
            }
            head.counts.bad += bad.len() as u64;
            self.bad.append(&mut bad);
        }
        Ok(None)
    }

    /// Records a decision, if there is anything to decide, and then acts on it.
    fn decide(&mut self, until: Time) -> Result<()> {
        if until == self.gate.closed() && self.bad.is_empty() {
            return Ok(());
        }
        self.inbox.record(&Entry::Decision(Decision {
            taken: self.inbox.head.taken.clone(),
            until,
            last: self.inbox.head.last,
        }))?;
        self.close(until)
    }

    fn close(&mut self, until: Time) -> Result<()> {
        self.inbox.head.decisions += 1;
        if !self.bad.is_empty() {
            self.bad.sort_by_key(|bad| bad.partition);
            self.outbox.post.send(Message::Bad(self.inbox.head.decisions, std::mem::take(&mut self.bad)))?;
        }
        self.overlap.take_if(|overlap| until > overlap.last);
        self.cuts.take(self.gate.close(until), &mut self.outbox)
    }

    /// Tells the reader what to hold back, and the monitors where the stream is.
    fn show(&mut self) {
        let (Inbox { head, partitions, reading, .. }, gate) = (&mut *self.inbox, &self.gate);
        head.counts.retractions = self.cuts.stepper.corrections.as_ref().map(|corrections| corrections.counts);
        head.counts.waiting = gate.waiting() as u64;
        *lock(&self.status.counts) = head.counts;
        *lock(&self.status.watermark) = (gate.closed() > Time::MIN).then(|| self.cuts.rules.number(gate.closed()));
        lock(&reading.gauge.taken).clone_from(&head.taken);
        let mut paused = lock(&reading.gauge.paused);
        paused.resize(partitions.len(), false);
        for (at, (is_paused, backlog)) in paused.iter_mut().zip(partitions).enumerate() {
            *is_paused = match self.recorded.is_empty() {
                true => gate.is_ahead(at, *is_paused),
                false => {
                    backlog.records.iter().map(|records| records.len).sum::<u64>()
                        > MOST_BACKLOG >> u8::from(*is_paused)
                }
            };
        }
    }

    fn note_unheard(&self) {
        let unheard: Vec<_> =
            self.gate.unheard().filter(|&at| !self.inbox.partitions[at].is_quiet).map(|at| at.to_string()).collect();
        if self.inbox.partitions.len() > 1 && !unheard.is_empty() {
            let note = format!(
                "no interval closes until these partitions have events, or have been silent for --idle: {}",
                unheard.join(", ")
            );
            self.control.note(note);
        }
    }

    /// Asks for a snapshot, and tells whether it could. While `--history` is still consulted, the journal suffices.
    fn save(&mut self) -> Result<bool> {
        let Some(journal) = self.inbox.journal.as_ref().filter(|_| self.recorded.is_empty() && self.overlap.is_none())
        else {
            return Ok(false);
        };
        let (generation, mut sections, ids) = (journal.turn()?, Sections::default(), &self.decoder.ids);
        let Cuts { run, stepper, late, recent, .. } = &mut self.cuts;
        let node = |(node, &(key, end))| stepper.numbering.is_taken(node).then(|| (ids.stored(key), end));
        let pending = stepper.corrections.iter().flat_map(|corrections| &corrections.pending);
        let stored = |&(src, dst, time): &(Key, Key, Time)| (ids.stored(src), ids.stored(dst), time);
        let conducted = Conducted {
            gate: self.gate.store(|key| ids.stored(key)),
            nodes: (0..).zip(stepper.numbering.nodes()).map(node).collect(),
            vacant: stepper.numbering.vacant.clone(),
            pending: pending.map(|(&from, all)| (from, all.iter().map(stored).collect())).collect(),
            stepper: &*stepper,
            late: *late,
            recent: recent.iter().map(|(&src, &time)| (src, time)).collect(),
        };
        sections.add(HEAD, serde_json::to_vec(&self.inbox.head).in_file("the snapshot")?);
        sections.add(CONDUCTOR, postcard::to_stdvec(&conducted).in_file("the snapshot")?);
        self.status.is_saving.store(true, Relaxed);
        self.outbox.post.send(Message::Snapshot(generation, sections))?;
        self.outbox.push(stepper.save(run))?;
        self.outbox.flush().map(|()| true)
    }
}
