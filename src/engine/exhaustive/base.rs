//! A base with one score for each destination, kept by its changes.
//!
//! Telling seen negatives from unseen ones takes the scores of each source's seen destinations.
//! A quiet source's are looked up in each interval. A hub that is active in one small interval
//! after another keeps them in order instead, and catches up from a log of the changes.

use hashbrown::HashMap;

use super::{Counter, Scene};
use crate::candidates::Source;
use crate::engine::revise::Revision;
use crate::error::Result;
use crate::event::{Events, Node};
use crate::history::Links;
use crate::ids::NodeSet;
use crate::metrics::{Bias, Ordinal, ScoreCounts};
use crate::models::{Base, Scorer, Shape};

/// A source with fewer links than this is always looked up.
const HUB_DEGREE: usize = 128;
/// A hub starts to keep its scores once it has this many times more links than there were changes.
const WORTH_KEEPING: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Change {
    dst: Node,
    /// `None` for a new destination.
    before: Option<Ordinal>,
    after: Ordinal,
}

/// A stretch of intervals in which only its events change a destination's score.
#[derive(Clone, Copy, PartialEq)]
enum Epoch {
    Endless,
    Numbered(u64),
}

/// A source with many links, as of its latest interval.
#[derive(Default)]
struct Hub {
    /// The number of changes there had been.
    logged: usize,
    degree: usize,
    scores: Option<ScoreCounts>,
}

#[derive(Default)]
pub(super) struct DestinationBase {
    /// The destinations that got an event since the last record, if only those can have changed.
    touched: Option<Vec<Node>>,
    /// `None` if any score may change at any time.
    epoch: Option<Epoch>,
    /// As of the last record: how many destinations were listed, which have a score, and the scores by node.
    known: usize,
    scored: NodeSet,
    latest: Vec<Ordinal>,
    /// As of the last count.
    counted: Vec<Ordinal>,
    ordered: ScoreCounts,
    /// The latest changes, and the number of earlier ones.
    log: Vec<Change>,
    forgotten: usize,
    hubs: HashMap<Node, Hub>,
    greatest_degree: usize,
    scratch: Vec<Ordinal>,
}

impl DestinationBase {
    pub fn observe(&mut self, events: &Events) {
        self.touched.iter_mut().for_each(|touched| touched.extend(&events.dst));
        // A worker with no positives for a long time is better off asking for them all.
        self.touched.take_if(|touched| touched.len() > self.known);
    }

    /// `listed` are the destinations before any leaves. No record may be waiting.
    pub fn revise(&mut self, revision: &Revision, listed: &[Node]) {
        self.touched.iter_mut().for_each(|touched| touched.extend(&listed[self.known..]));
        self.known = listed.len() - revision.gone_destinations.len();
        self.observe(&revision.retracted);
        for &dst in revision.gone_destinations.iter().filter(|&&dst| self.scored.remove(dst)) {
            self.counted.get(dst as usize).into_iter().for_each(|&score| self.ordered.add(score, -1));
        }
    }

    /// A hub's earlier links are no longer a prefix of its list once one has left.
    pub fn unlink(&mut self, src: Node) {
        if !self.hubs.is_empty() {
            self.hubs.remove(&src);
        }
    }

    pub fn expect(&mut self, shape: Shape<Ordinal>) {
        let epoch = match shape {
            Shape::Sparse(Base::ByEvents) => Some(Epoch::Endless),
            Shape::Sparse(Base::ByEpoch(epoch)) => Some(Epoch::Numbered(epoch)),
            _ => None,
        };
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.touched = None;
        }
    }

    /// Asks the model for the scores that may have changed, and gives those that have.
    pub fn refresh(&mut self, scorer: &mut Scorer, scene: Scene) -> Result<Vec<Change>> {
        let destinations = &scene.past.destinations;
        let (old, new) = destinations.list().split_at(self.known);
        let mut asked = self.touched.take().unwrap_or_else(|| old.to_vec());
        asked.retain(|&dst| destinations.contains(dst));
        asked.extend(new);
        let scores = scorer.base(&scene.context, &asked)?;

        self.touched = self.epoch.map(|_| Vec::new());
        self.known = destinations.list().len();
        self.latest.resize(scene.interval.nodes, 0);
        let change = |(dst, after): (Node, Ordinal)| {
            let before = std::mem::replace(&mut self.latest[dst as usize], after);
            Change { dst, before: (!self.scored.insert(dst)).then_some(before), after }
        };
        let mut changes: Vec<Change> = asked.into_iter().zip(scores).map(change).collect();
        changes.retain(|change| change.before != Some(change.after));
        Ok(changes)
    }

    pub fn latest(&self, dst: Node) -> Ordinal {
        self.latest[dst as usize]
    }

    /// Moves the counting side on to the next record.
    pub fn apply(&mut self, changes: &[Change], nodes: usize) {
        self.counted.resize(nodes, 0);
        for change in changes {
            self.counted[change.dst as usize] = change.after;
            change.apply(&mut self.ordered);
        }
        // No hub goes back through more changes than it has links.
        if self.log.len() + changes.len() > 2 * self.greatest_degree {
            let kept = self.greatest_degree.saturating_sub(changes.len()).min(self.log.len());
            self.forgotten += self.log.drain(..self.log.len() - kept).len();
        }
        self.log.extend(changes);
    }

    pub fn counted(&self, dst: Node) -> Ordinal {
        self.counted[dst as usize]
    }

    pub fn ordered(&mut self) -> &mut ScoreCounts {
        &mut self.ordered
    }

    /// Moves the source's seen destinations from the unseen bins to the seen.
    pub fn mark_seen(&mut self, source: &Source, links: &Links, bias: Bias, counter: &mut Counter) {
        let Self { counted, scratch, .. } = self;
        let mut look_up = |from: usize| {
            scratch.clear();
            scratch.extend(links.all()[from..source.degree].iter().map(|link| counted[link.dst as usize]));
        };
        if source.degree < HUB_DEGREE {
            look_up(0);
            return scratch.iter().for_each(|&score| counter.mark_seen(bias.on(score), 1));
        }
        self.greatest_degree = self.greatest_degree.max(source.degree);
        let now = Hub { logged: self.forgotten + self.log.len(), degree: source.degree, scores: None };
        let hub = self.hubs.entry(source.node).or_default();
        let then = std::mem::replace(hub, now);
        let missed = then
            .logged
            .checked_sub(self.forgotten)
            .map(|at| &self.log[at..])
            .filter(|missed| missed.len() < source.degree);
        let mut scores = match (missed, then.scores) {
            (Some(missed), Some(mut scores)) => {
                look_up(then.degree);
                for group in missed.chunks(64) {
                    group.iter().for_each(|change| links.prefetch_slot(change.dst));
                    group.iter().for_each(|change| links.prefetch_link(change.dst));
                    let own =
                        group.iter().filter(|change| links.position(change.dst).is_some_and(|at| at < then.degree));
                    own.for_each(|change| change.apply(&mut scores));
                }
                scratch.iter().for_each(|&score| scores.add(score, 1));
                scores
            }
            (Some(missed), None) if WORTH_KEEPING * missed.len() < source.degree => {
                look_up(0);
                let mut scores = ScoreCounts::default();
                scores.add_all(scratch);
                scores
            }
            _ => {
                look_up(0);
                return scratch.iter().for_each(|&score| counter.mark_seen(bias.on(score), 1));
            }
        };
        counter.mark_all_seen(&mut scores, bias);
        hub.scores = Some(scores);
    }
}

impl Change {
    fn apply(&self, scores: &mut ScoreCounts) {
        self.before.into_iter().for_each(|before| scores.add(before, -1));
        scores.add(self.after, 1);
    }
}
