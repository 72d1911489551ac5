//! The pairs whose scores depart from a sparse base or from factors.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use super::{Counter, Scene};
use crate::candidates::Source;
use crate::error::Result;
use crate::event::Node;
use crate::metrics::Ordinal;
use crate::models::Scorer;

/// A model is asked about this many sources at a time.
const BLOCK: usize = 128;

/// Lists with fewer entries in all are not worth waking another thread for.
const SHARED_ENTRIES: usize = 1 << 14;

type List = Vec<(Node, Ordinal)>;

/// Does the same for each source with its list, on every core if they are long.
fn for_each<S: Send, T: Send>(
    scene: Scene,
    entries: usize,
    all: impl Iterator<Item = S>,
    work: impl Fn(S) -> T + Sync,
) -> Vec<T> {
    if entries < SHARED_ENTRIES { all.map(work).collect() } else { scene.context.crew.map(all, work) }
}

fn entries(lists: &[List]) -> usize {
    lists.iter().map(Vec::len).sum()
}

/// Replaces each of `lists` with its source's exceptions among the destinations on offer, in order of node.
pub(super) fn list(scorer: &mut Scorer, scene: Scene, sources: &[Node], lists: &mut [List]) -> Result<()> {
    scene.control.check()?;
    lists.iter_mut().for_each(Vec::clear);
    scorer.call(|model| model.exceptions(&scene.context, sources, lists))?;
    let destinations = &scene.past.destinations;
    let twice = for_each(scene, entries(lists), sources.iter().zip(lists), |(&src, listed)| {
        listed.retain(|&(dst, _)| destinations.contains(dst));
        listed.sort_unstable_by_key(|&(dst, _)| dst);
        listed.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|twice| (src, twice[0].0))
    });
    let Some((src, dst)) = twice.into_iter().flatten().next() else { return Ok(()) };
    Err(scorer.fault(format!("it lists {} twice among its exceptions", scene.context.describe(src, dst))))
}

pub(super) fn find(listed: &[(Node, Ordinal)], dst: Node) -> Option<Ordinal> {
    listed.binary_search_by_key(&dst, |&(dst, _)| dst).ok().map(|at| listed[at].1)
}

/// The exceptions of a run of an interval's sources, each with whether its pair was seen.
pub(super) struct Exceptions {
    /// The index of the first source.
    first: usize,
    all: Vec<(Node, bool, Ordinal)>,
    starts: Vec<usize>,
    /// For each later block, which did not fit, a hash that its second answer must repeat.
    checksums: VecDeque<u64>,
    lists: Vec<List>,
}

impl Exceptions {
    /// Keeps about `room` bytes of them at most, and scores the cells. `usual` takes a source's index and a
    /// destination, and gives their score but for exceptions.
    pub fn new(
        scorer: &mut Scorer,
        scene: Scene,
        room: usize,
        cells: &mut Vec<Ordinal>,
        usual: impl Fn(usize, Node) -> Ordinal,
    ) -> Result<Self> {
        let mut kept =
            Self { first: 0, all: Vec::new(), starts: vec![0], checksums: VecDeque::new(), lists: Vec::new() };
        for (first, sources) in (0..).step_by(BLOCK).zip(scene.queries.sources.chunks(BLOCK)) {
            kept.ask(scorer, scene, sources)?;
            for ((index, source), listed) in (first..).zip(sources).zip(&kept.lists) {
                let own = scene.queries.cells[source.cells.clone()].iter().map(|cell| cell.link.dst);
                cells.extend(own.map(|dst| find(listed, dst).unwrap_or_else(|| usual(index, dst))));
            }
            if size_of_val(&kept.all[..]) <= room {
                kept.keep(scene, sources);
            } else {
                kept.checksums.push_back(kept.checksum());
            }
        }
        kept.lists = Vec::new();
        Ok(kept)
    }

    fn ask(&mut self, scorer: &mut Scorer, scene: Scene, sources: &[Source]) -> Result<()> {
        self.lists.resize_with(sources.len(), Vec::new);
        list(scorer, scene, &sources.iter().map(|source| source.node).collect::<Vec<_>>(), &mut self.lists)
    }

    fn checksum(&self) -> u64 {
        foldhash::quality::FixedState::default().hash_one(&self.lists)
    }

    fn keep(&mut self, scene: Scene, sources: &[Source]) {
        let (first, count, history) = (self.all.len(), entries(&self.lists), &scene.past.history);
        self.all.resize(first + count, Default::default());
        let (mut rest, mut end) = (&mut self.all[first..], first);
        let parts = sources.iter().zip(&self.lists).map(|(source, listed)| {
            end += listed.len();
            self.starts.push(end);
            (source, listed, rest.split_off_mut(..listed.len()).unwrap_or_default())
        });
        for_each(scene, count, parts, |(source, listed, kept)| {
            let links = history.source(source.node);
            kept.iter_mut()
                .zip(listed)
                .for_each(|(kept, &(dst, score))| *kept = (dst, links.position(dst).is_some(), score));
        });
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.all[..]) + size_of_val(&self.starts[..])
    }

    pub fn holds_model(&self) -> bool {
        !self.checksums.is_empty()
    }

    /// Makes sure of the exceptions of the source at `index`. Sources must come in order.
    pub fn reach(&mut self, index: usize, scorer: &mut Scorer, scene: Scene) -> Result<()> {
        if index + 1 < self.first + self.starts.len() {
            return Ok(());
        }
        let sources = &scene.queries.sources[index..];
        let sources = &sources[..BLOCK.min(sources.len())];
        self.ask(scorer, scene, sources)?;
        if self.checksums.pop_front() != Some(self.checksum()) {
            return Err(scorer.fault(super::opaque::FICKLE));
        }
        (self.first, self.starts) = (index, vec![0]);
        self.all.clear();
        self.keep(scene, sources);
        Ok(())
    }

    /// Swaps the usual scores, which the counter has for the current source, for its exceptions.
    pub fn apply(&self, index: usize, counter: &mut Counter, usual: impl Fn(Node) -> Ordinal) {
        let at = index - self.first;
        // Where the usual score is a constant, it is taken back once for all of them.
        let mut pending: Option<(Ordinal, bool, i64)> = None;
        for &(dst, seen, score) in &self.all[self.starts[at]..self.starts[at + 1]] {
            counter.add(score, 1, seen);
            let usual = usual(dst);
            if let Some((score, seen, count)) = pending.take_if(|own| (own.0, own.1) != (usual, seen)) {
                counter.add(score, -count, seen);
            }
            pending.get_or_insert((usual, seen, 0)).2 += 1;
        }
        pending.into_iter().for_each(|(score, seen, count)| counter.add(score, -count, seen));
    }
}
