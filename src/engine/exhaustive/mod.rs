//! Counting every negative without listing it, in two halves.
//!
//! Bins need every worker's positives, and waiting for those at each interval would be slow. So
//! [`record`](Exhaustive::record) runs ahead with the model and notes what counting will need,
//! and [`count`](Exhaustive::count) follows once the levels have arrived. Ordered state lives on
//! the counting side and is fed by changes, so nothing is ever rewound.

mod base;
mod best;
mod counter;
mod exceptions;
mod factors;
mod links;
mod opaque;
mod row;
mod sparse;

pub(super) use best::{Best, Wanted};
pub(super) use links::Hubs;

use self::counter::Counter;
use super::past::Past;
use crate::candidates::{Interval, Queries, Source};
use crate::control::Control;
use crate::error::Result;
use crate::event::{Events, Node};
use crate::history::History;
use crate::metrics::{Levels, Ordinal};
use crate::models::{Context, Scorer, Shape};
use crate::report::Counted;

/// What recording and counting one interval have at hand.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    /// It may have moved on by the time of counting, unless the record holds the model back.
    pub past: &'a Past,
    pub context: Context<'a>,
    pub interval: &'a Interval,
    pub queries: &'a Queries,
    pub control: &'a Control,
    pub keep_ranks: bool,
}

impl<'a> Scene<'a> {
    /// The threads that this shard has to itself: all of them, if it is the only one.
    fn threads(self) -> usize {
        (self.past.run.plan.workers / self.past.history.shard().count()).max(1)
    }

    /// Where a source's seen pairs are among the destinations.
    fn seen_positions(self, source: &Source) -> impl Iterator<Item = usize> + use<'a> {
        let seen = &self.past.history.source(source.node).all()[..source.degree];
        seen.iter().filter_map(move |link| self.past.destinations.position(link.dst))
    }
}

/// One model's scores in one interval, in whatever form its shape makes smallest.
pub(super) struct Record {
    /// The score of each of the queries' cells.
    cells: Vec<Ordinal>,
    /// The number of destinations.
    width: usize,
    rows: Rows,
}

enum Rows {
    Links(links::Record),
    Sparse(sparse::Record),
    Factors(factors::Record),
    Opaque(opaque::Record),
}

impl Record {
    /// The distinct scores of this worker's positives.
    pub fn levels(&self, queries: &Queries) -> Vec<Ordinal> {
        let mut scores: Vec<Ordinal> = queries.positives.iter().map(|positive| self.cells[positive.cell]).collect();
        scores.sort_unstable();
        scores.dedup();
        scores
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.cells[..])
            + match &self.rows {
                Rows::Links(record) => record.bytes(),
                Rows::Sparse(record) => record.bytes(),
                Rows::Factors(record) => record.bytes(),
                Rows::Opaque(record) => record.bytes(),
            }
    }

    /// Whether counting will call the model again, so that it must not observe the interval yet.
    pub fn holds_model(&self) -> bool {
        match &self.rows {
            Rows::Links(_) | Rows::Factors(_) => false,
            Rows::Sparse(record) => record.holds_model(),
            Rows::Opaque(record) => record.holds_model(),
        }
    }
}

/// One model's state for exhaustive evaluation on one worker.
#[derive(Default)]
pub(super) struct Exhaustive {
    base: base::DestinationBase,
    factors: Option<factors::Shared>,
}

impl Exhaustive {
    /// Drops what a revision outdates. `listed` are the destinations before any leaves.
    pub fn revise(&mut self, revision: &super::revise::Revision, listed: &[Node]) {
        self.base.revise(revision, listed);
        self.factors.take_if(|_| !revision.gone_destinations.is_empty());
    }

    /// Notes that a source has lost a link.
    pub fn unlink(&mut self, src: Node) {
        self.base.unlink(src);
    }

    /// Notes the next events, which the model is shown elsewhere.
    pub fn follow(&mut self, events: &Events) {
        self.base.observe(events);
    }

    /// Shows the model the next events.
    pub fn observe(&mut self, scorer: &mut Scorer, events: &Events, history: &History) -> Result<()> {
        self.follow(events);
        if events.is_empty() { Ok(()) } else { scorer.call(|model| model.observe(events, history)) }
    }

    /// Asks for the model's shape, and drops what was kept for another.
    fn shape(&mut self, scorer: &mut Scorer, scene: Scene) -> Result<Shape<Ordinal>> {
        let shape = scorer.call(|model| model.shape(&scene.context))?;
        self.base.expect(shape);
        self.factors.take_if(|_| !matches!(shape, Shape::Factors { fixed: true }));
        Ok(shape)
    }

    /// Scores an interval in which this worker has positives, buffering no more than `room` bytes of opaque scores or exceptions.
    pub fn record(&mut self, scorer: &mut Scorer, hubs: &mut Hubs, scene: Scene, room: usize) -> Result<Record> {
        let mut cells = Vec::with_capacity(scene.queries.cells.len());
        let rows = match self.shape(scorer, scene)? {
            Shape::Factors { fixed } => {
                Rows::Factors(factors::Record::new(fixed, &mut self.factors, scorer, scene, &mut cells)?)
            }
            Shape::Links(rule) => Rows::Links(links::Record::new(rule, hubs, scene, &mut cells)),
            Shape::Sparse(base) => {
                Rows::Sparse(sparse::Record::new(base, &mut self.base, scorer, scene, room, &mut cells)?)
            }
            Shape::Opaque => Rows::Opaque(opaque::Record::new(scorer, scene, room, &mut cells)?),
        };
        Ok(Record { cells, width: scene.past.destinations.list().len(), rows })
    }

    /// Counts a record against every worker's levels. Records must come in the order of their making.
    pub fn count(
        &mut self,
        record: Record,
        mut levels: Levels,
        scorer: &mut Scorer,
        hubs: &mut Hubs,
        scene: Scene,
    ) -> Result<Counted> {
        levels.expect_lookups(scene.queries.sources.iter().map(|source| source.degree).sum());
        let mut counter = Counter::new(&levels, &record.cells, record.width, scene);
        match record.rows {
            Rows::Links(rows) => rows.count(hubs, &mut counter),
            Rows::Sparse(rows) => rows.count(&mut self.base, scorer, &mut counter)?,
            Rows::Factors(rows) => rows.count(&mut counter)?,
            Rows::Opaque(rows) => rows.count(scorer, &mut counter)?,
        }
        Ok(counter.finish())
    }
}
