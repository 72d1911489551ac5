//! A live stream: the dataflow of a replay, fed as events arrive.
//!
//! ```text
//! reader ─records─▶ conductor ─steps─▶ workers ─yields─▶ publisher ─▶ sinks
//!                       └─decisions─▶ journal ◀─positions─┘
//! ```
//! Every queue is bounded, so a slow sink ends up holding the reader back.

mod conductor;
mod cuts;
mod gate;
mod handoff;
mod inbox;
mod opening;
mod outlets;
mod overlap;
mod publisher;
mod record;
mod rules;
mod status;
mod tables;

use std::sync::Arc;

pub use self::status::Streamed;

use self::conductor::Conductor;
use self::cuts::Outbox;
use self::handoff::Handoff;
use self::inbox::Inbox;
use self::opening::Opened;
use self::outlets::Outlets;
use self::publisher::{Message, Post, Publisher};
use self::record::Recovered;
use self::status::Status;
use super::cluster::{Charter, Cluster};
use super::dataflow::Job;
use super::evaluator::Duties;
use super::exhaustive::Wanted;
use super::{Candidates, Evaluation, Predict, on_threads};
use crate::error::{Error, Result, contain};
use crate::io::live::{BadRecord, Decoder, Source};

use crate::models::{Entrant, Needs};
use crate::plan::{SelfPairs, StreamOptions};
use crate::report::LiveResult;

impl Evaluation {
    /// Evaluates the models on a live source: the plan's `events`, or the batches given to [`events`](Self::events).
    ///
    /// Results go to the sinks of `options`, and to `take` as intervals close. Once `take` has returned, a restart
    /// from the checkpoint does not give it those results again. It runs until the source ends, or until
    /// [`Control::stop`](crate::Control::stop).
    ///
    /// ```
    /// use edgetide::{Evaluation, Options, Plan, StreamOptions};
    ///
    /// let options = Options { events: Some("datasets".into()), every: Some("1d".into()), ..Options::default() };
    /// let stream = StreamOptions { drain: Some(true), ..StreamOptions::default() };
    /// let streamed = Evaluation::new(Plan::new(options)?).stream(stream, |results| {
    ///     results.iter().for_each(|one| println!("{}: {:?}", one.model, one.interval.outcome.metrics.all.mrr));
    ///     Ok(())
    /// })?;
    /// assert_eq!(streamed.events, 30_000);
    /// # Ok::<(), edgetide::Error>(())
    /// ```
    pub fn stream(
        mut self,
        options: StreamOptions,
        mut take: impl FnMut(&[LiveResult]) -> Result<()> + Send,
    ) -> Result<Streamed> {
        let options = options.complete(&self.plan)?;
        let (entrants, plan, control) = (self.leading()?, self.plan.clone(), self.control.clone());
        Cluster::around(&plan, entrants, &control, |entrants, cluster| {
            on_threads(plan.workers, || self.run_live(entrants, cluster, &options, &mut take))
        })
    }

    fn run_live(
        mut self,
        entrants: Vec<Entrant>,
        cluster: Option<&Arc<Cluster>>,
        stream: &StreamOptions,
        take: &mut (dyn FnMut(&[LiveResult]) -> Result<()> + Send),
    ) -> Result<Streamed> {
        let (plan, control, snapshot_period) =
            (&self.plan, &self.control, stream.idle().and(stream.checkpoint_period())?);
        let models: Vec<String> = entrants.iter().map(|entrant| entrant.name.clone()).collect();
        let needs =
            Needs::of(&entrants).union(Needs { whole_graph: !stream.candidates.is_empty(), ..Needs::default() });
        let node_features = self.input.node_features(plan, needs, control)?;
        let source = Source::new(&plan.options, stream, self.input.batches.take())?;
        let targets = outlets::targets(stream, &source)?;

        let Recovered { head, snapshot, decisions, positions, store } =
            Recovered::open(plan, stream, &source.identity(), needs, control)?;
        let ((checkpoint, journal), needs) = (store.unzip(), head.origin.needs);
        let outlets = Outlets::open(&targets, stream, (positions, journal.clone()), control)?;
        let status = Arc::new(Status::default());
        let _endpoint = stream.prometheus.as_ref().map(|address| status.serve(address, control)).transpose()?;

        let (name, resume) = (source.name(), head.resume(&decisions));
        let reading = source.start((&plan.options, stream), needs, resume, status.gauge.clone(), control)?;
        let mut inbox = Inbox::new(name, reading, head, journal);
        let (form, fields) = (inbox.head.origin.form.clone(), inbox.head.origin.fields.clone());
        let mut decoder = Decoder { options: plan.options.clone(), needs, ids: Arc::default(), form, fields };
        let history = stream.history.as_ref().filter(|_| snapshot.is_none());
        let history = history.map(|path| opening::open_history(path, &mut decoder, control)).transpose()?;
        if !opening::await_form(&mut inbox, &mut decoder, stream.skips(), control)? {
            return Ok(Streamed::default());
        }
        let Opened { gate, cuts, teams, restored } =
            opening::open(plan, stream, &decoder, node_features, entrants, snapshot, control)?;
        (inbox.head.origin.form, inbox.head.origin.fields) = (decoder.form.clone(), decoder.fields.clone());
        inbox.record_origin()?;
        decoder.fields.iter().for_each(|fields| control.note(fields.to_string()));

        let ((post, messages), handoff) = (Post::new(), Arc::new(Handoff::new(plan)));
        let wanted = Wanted {
            top: stream.top.unwrap_or(Predict::default().top),
            unseen_only: stream.unseen_only == Some(true),
            self_pairs: plan.self_pairs == SelfPairs::Keep,
        };
        let duties = Duties { keep_ranks: false, keep_curves: false, forecast: cuts.rules.active.map(|_| wanted) };
        let charter = Charter::new(&cuts.run, duties, restored);
        cluster.inspect(move |cluster| cluster.announce(&charter));
        let (mut evaluators, collected) = (duties.evaluators(teams, control), post.clone());
        let max_rows = (!stream.candidates.is_empty()).then(|| stream.max_rows.unwrap_or(Candidates::MAX_ROWS));
        evaluators[0].onlooker = max_rows.map(|max_rows| tables::candidate_lister(post.clone(), cuts.rules, max_rows));
        let job = Job::new(
            handoff.clone(),
            evaluators,
            control.clone(),
            Box::new(move |done| collected.send(Message::Yield(done))),
        );
        let publisher = Publisher {
            run: cuts.run.clone(),
            rules: cuts.rules,
            models,
            outlets,
            checkpoint,
            status: status.clone(),
            take,
            late: [(0, cuts.late)].into(),
            snapshots: Default::default(),
            untaken: Default::default(),
        };
        let mut conductor = Conductor {
            inbox: &mut inbox,
            decoder,
            gate,
            cuts,
            outbox: Outbox { handoff: handoff.clone(), post, control: control.clone(), steps: Vec::new(), cost: 0 },
            overlap: None,
            recorded: decisions,
            bad: Vec::new(),
            skips: stream.skips(),
            snapshot_period,
            status: &status,
            control,
        };
        together(
            &handoff,
            [
                Box::new(move || publisher.run(messages)),
                Box::new(move || job.run(plan.workers, cluster)),
                Box::new(move || {
                    history.map_or(Ok(()), |history| conductor.load(history)).and_then(|()| conductor.run())
                }),
            ],
        )?;
        Ok(inbox.head.counts)
    }
}

type Part<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

/// Runs the parts at once, the last on this thread. Whichever ends first, the end of the handoff tells the others.
fn together(handoff: &Handoff, [first, second, last]: [Part; 3]) -> Result<()> {
    let run = |part: Part| {
        let outcome = contain(part).unwrap_or_else(|panic| Err(Error::Worker(panic)));
        handoff.end();
        outcome
    };
    let outcomes = std::thread::scope(|scope| {
        let (threads, own) = ([first, second].map(|part| scope.spawn(move || run(part))), run(last));
        threads.map(|thread| thread.join().unwrap_or(Err(Error::Interrupted))).into_iter().chain([own])
    });
    // The part that failed first has the cause, and the others were only interrupted.
    outcomes.filter_map(Result::err).min_by_key(|error| matches!(error, Error::Interrupted)).map_or(Ok(()), Err)
}

/// The error that a bad record ends a stream with.
fn with_remedy(bad: BadRecord) -> Error {
    bad.error.with_hint("\nTo set such records aside and go on, pass --on-bad-record skip; without a --checkpoint, first remove what this run wrote")
}
