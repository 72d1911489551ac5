//! One worker's positives in an interval, grouped by source.
//!
//! Exhaustive negatives are never listed. A source's are all the destinations, less the few that
//! each of its lists excludes.

use std::ops::Range;

use super::{Interval, Role};
use crate::event::{Events, Node, Pair};
use crate::history::{Destinations, History, Link, Links};
use crate::plan::{Filter, Plan, Positives, SelfPairs};

/// Sources are looked up in groups of this many events, so that their cache misses overlap.
const WARM_AHEAD: usize = History::GROUP;

/// A pair with what the history knew of it before the interval.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    /// Blank if models may know nothing of the pair.
    pub link: Link,
    /// Its place among its source's links, if it was seen.
    pub position: Option<u32>,
}

impl Cell {
    #[inline]
    pub fn look_up(links: &Links, dst: Node) -> Self {
        links.position(dst).map_or(Self::unseen(dst), |position| Self::at(links, position))
    }

    #[inline]
    pub fn at(links: &Links, position: usize) -> Self {
        Self { link: links.all()[position], position: Some(position as u32) }
    }

    #[inline]
    pub fn unseen(dst: Node) -> Self {
        Self { link: Link::blank(dst), position: None }
    }

    #[inline]
    pub fn seen(&self) -> bool {
        self.position.is_some()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Positive {
    pub cell: usize,
    /// Its first event in the interval.
    pub event: u32,
}

/// Positives of one source that have the same negatives.
#[derive(Debug)]
pub(crate) struct List {
    pub positives: Range<usize>,
    pub excluded: Range<usize>,
    /// How many times the negatives count in AUC and AP.
    pub weight: i64,
}

#[derive(Debug)]
pub(crate) struct Source {
    pub node: Node,
    /// The number of its seen pairs.
    pub degree: usize,
    /// Its positives and exclusions, in order of destination.
    pub cells: Range<usize>,
    pub positives: Range<usize>,
    pub lists: Range<usize>,
    /// The sum of its lists' weights.
    pub weight: i64,
}

#[derive(Debug, Default)]
pub(crate) struct Queries {
    /// In ascending order.
    pub sources: Vec<Source>,
    pub lists: Vec<List>,
    pub cells: Vec<Cell>,
    pub positives: Vec<Positive>,
    /// Indexes into `cells`, ascending within a list.
    pub excluded: Vec<usize>,
    pub cold: u64,
}

/// An event's pair, packed, and its index in the interval.
type Entry = (u64, u32);

fn same_pair(a: &Entry, b: &Entry) -> bool {
    a.0 == b.0
}

struct Builder<'a> {
    plan: &'a Plan,
    events: &'a Events,
    interval: &'a Interval,
    history: &'a History,
    destinations: &'a Destinations,
    queries: Queries,
    involved: Vec<Node>,
    excluded: Vec<usize>,
}

impl Queries {
    pub fn source_nodes(&self) -> Vec<Node> {
        self.sources.iter().map(|source| source.node).collect()
    }

    pub fn new(
        plan: &Plan,
        events: &Events,
        interval: &Interval,
        history: &History,
        destinations: &Destinations,
    ) -> Self {
        let mut rows = Vec::new();
        history.shard().select(&events.src, &mut rows);
        let mut entries: Vec<Entry> = rows.into_iter().map(|row| (events.pair(row as usize).packed(), row)).collect();
        entries.sort_unstable_by_key(|&(pair, event)| (u128::from(pair) << 32) | u128::from(event));
        let mut builder = Builder {
            plan,
            events,
            interval,
            history,
            destinations,
            queries: Self::default(),
            involved: Vec::new(),
            excluded: Vec::new(),
        };
        builder.queries.cells.reserve(entries.len());
        let mut done = 0usize;
        for of_source in entries.chunk_by(|a, b| a.0 >> 32 == b.0 >> 32) {
            // A source's own pair is looked up too, but seldom found.
            let fresh = done.next_multiple_of(WARM_AHEAD)
                ..entries.len().min((done + of_source.len()).next_multiple_of(WARM_AHEAD));
            for group in entries.get(fresh).unwrap_or_default().chunks(WARM_AHEAD) {
                let pairs = group.iter().map(|entry| Pair::unpack(entry.0));
                history.warm(pairs.clone());
                pairs.for_each(|pair| history.source(pair.src).prefetch_slot(pair.src));
            }
            done += of_source.len();
            builder.add_source(of_source);
        }
        builder.queries
    }
}

impl Builder<'_> {
    fn role(&self, entry: &Entry) -> Role {
        self.interval.roles[entry.1 as usize]
    }

    fn add_source(&mut self, entries: &[Entry]) {
        let by_events = self.plan.positives == Positives::Events;
        for pair in entries.chunk_by(same_pair).filter(|pair| self.interval.roles[pair[0].1 as usize] == Role::Cold) {
            self.queries.cold += if by_events { pair.len() as u64 } else { 1 };
        }
        if !entries.iter().any(|entry| self.role(entry) == Role::Positive) {
            return;
        }
        let node = Pair::unpack(entries[0].0).src;
        let links = self.history.source(node);
        let own = (self.plan.self_pairs == SelfPairs::Drop).then_some(node);
        let instants = self.interval.instants.iter().filter(|_| self.plan.filter == Filter::Instant);
        self.involved.clear();
        self.involved.extend(entries.iter().map(|entry| entry.0 as Node).chain(own));
        self.involved.extend(instants.flat_map(|instant| instant.of(node)).map(|pair| pair.dst));
        self.involved.sort();
        self.involved.dedup();
        self.involved.retain(|&dst| self.destinations.contains(dst));

        let Queries { cells, positives, lists, .. } = &mut self.queries;
        let (first_cell, first_positive, first_list) = (cells.len(), positives.len(), lists.len());
        cells.extend(self.involved.iter().map(|&dst| Cell::look_up(links, dst)));
        match self.plan.filter {
            Filter::Interval => self.add_list(entries, first_cell, None::<std::iter::Empty<_>>),
            Filter::None => self.add_list(entries, first_cell, Some(own.into_iter())),
            Filter::Instant => {
                let (events, interval) = (self.events, self.interval);
                let time = |entry: &Entry| events.time[entry.1 as usize];
                let mut by_time = entries.to_vec();
                by_time.sort_by_key(time);
                for equal in by_time.chunk_by(|a, b| time(a) == time(b)) {
                    let elsewhere = interval.instant(time(&equal[0])).into_iter().flat_map(|instant| instant.of(node));
                    let linked = equal.iter().map(|entry| entry.0 as Node).chain(elsewhere.map(|pair| pair.dst));
                    self.add_list(equal, first_cell, Some(linked.chain(own)));
                }
            }
        }
        let Queries { sources, cells, positives, lists, .. } = &mut self.queries;
        sources.push(Source {
            node,
            degree: links.all().len(),
            cells: first_cell..cells.len(),
            positives: first_positive..positives.len(),
            lists: first_list..lists.len(),
            weight: lists[first_list..].iter().map(|list| list.weight).sum(),
        });
    }

    /// Adds the positives among `entries`, which are in order of pair. With `only`, each has a list
    /// of its own that excludes just those; without, they share one that excludes every cell.
    fn add_list(&mut self, entries: &[Entry], first_cell: usize, only: Option<impl Iterator<Item = Node>>) {
        let cell_of = |dst: Node| self.involved.binary_search(&dst).ok().map(|at| first_cell + at);
        let Queries { positives, excluded, lists, .. } = &mut self.queries;
        let (first_positive, first_excluded) = (positives.len(), excluded.len());
        for pair in entries.chunk_by(same_pair).filter(|pair| self.interval.roles[pair[0].1 as usize] == Role::Positive)
        {
            let counted = if self.plan.positives == Positives::Events { pair } else { &pair[..1] };
            if let Some(cell) = cell_of(pair[0].0 as Node) {
                positives.extend(counted.iter().map(|&(_, event)| Positive { cell, event }));
            }
        }
        let count = positives.len() - first_positive;
        let weight = match only {
            _ if count == 0 => return,
            Some(destinations) => {
                self.excluded.clear();
                self.excluded.extend(destinations.filter_map(cell_of));
                self.excluded.sort_unstable();
                self.excluded.dedup();
                excluded.extend(&self.excluded);
                count as i64
            }
            None => {
                excluded.extend(first_cell..first_cell + self.involved.len());
                1
            }
        };
        lists.push(List {
            positives: first_positive..positives.len(),
            excluded: first_excluded..excluded.len(),
            weight,
        });
    }
}
