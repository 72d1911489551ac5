//! The pairs whose scores depart from a sparse base or from factors.

use std::collections::VecDeque;

use super::row::{Group, List, Row};
use super::{Counter, Scene};
use crate::candidates::Source;
use crate::error::Result;
use crate::event::Node;
use crate::metrics::Ordinal;
use crate::models::Scorer;

/// A model is asked about this many sources at a time.
const BLOCK: usize = 128;

/// Replaces each of `lists` with its source's exceptions among the destinations on offer, and shows each to `look`
/// with the source's item.
fn ask<S: Send, T: Send>(
    scorer: &mut Scorer,
    scene: Scene,
    (sources, items): (&[Node], impl Iterator<Item = S>),
    lists: &mut [List],
    look: impl Fn(S, Row) -> T + Sync,
) -> Result<Vec<T>> {
    scene.control.check()?;
    lists.iter_mut().for_each(Vec::clear);
    scorer.call(|model| model.exceptions(&scene.context, sources, lists))?;
    let entries = lists.iter().map(Vec::len).sum();
    let one = |(item, listed)| Row::with(listed, scene, |row| look(item, row));
    let looks = scene.context.crew.map_lists(entries, items.zip(lists), one);
    let twice =
        |src, dst| scorer.fault(format!("it lists {} twice among its exceptions", scene.context.describe(src, dst)));
    sources.iter().zip(looks).map(|(&src, seen)| seen.map_err(|dst| twice(src, dst))).collect()
}

/// Replaces each of `lists` with its source's exceptions among the destinations on offer, in order of node.
pub(super) fn list(scorer: &mut Scorer, scene: Scene, sources: &[Node], lists: &mut [List]) -> Result<()> {
    ask(scorer, scene, (sources, sources.iter()), lists, |_, _| ())?;
    let entries = lists.iter().map(Vec::len).sum();
    scene.context.crew.map_lists(entries, lists, |listed| listed.sort_unstable_by_key(|&(dst, _)| dst));
    Ok(())
}

/// The exceptions of a run of an interval's sources.
#[derive(Default)]
pub(super) struct Exceptions {
    /// Whether the usual score is the same for every destination.
    alike: bool,
    /// The index of the first source.
    first: usize,
    rows: Vec<Vec<Group>>,
    bytes: usize,
    /// For each later source, which did not fit, a hash that its second answer must repeat.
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
        alike: bool,
        usual: impl Fn(usize, Node) -> Ordinal + Sync,
    ) -> Result<Self> {
        let (mut kept, mut lists) = (Self { alike, ..Self::default() }, Vec::new());
        cells.resize(scene.queries.cells.len(), 0);
        let mut unscored = cells.as_mut_slice();
        for (first, sources) in (0..).step_by(BLOCK).zip(scene.queries.sources.chunks(BLOCK)) {
            let items = (first..).zip(sources).map(|(index, source)| {
                (index, source, unscored.split_off_mut(..source.cells.len()).unwrap_or_default())
            });
            let fits = kept.bytes <= room;
            let look = |(index, source, scores): (usize, &Source, &mut [Ordinal]), row: Row| {
                for (score, cell) in scores.iter_mut().zip(&scene.queries.cells[source.cells.clone()]) {
                    *score = row.score(cell.link.dst).unwrap_or_else(|| usual(index, cell.link.dst));
                }
                if fits { Ok(row.groups(scene.past.history.source(source.node), alike)) } else { Err(row.checksum()) }
            };
            lists.resize_with(sources.len(), Vec::new);
            for row in ask(scorer, scene, (&nodes(sources), items), &mut lists, look)? {
                match row {
                    Ok(groups) => {
                        kept.bytes += size_of_val(&groups) + size_of_val(&groups[..]);
                        kept.rows.push(groups);
                    }
                    Err(checksum) => kept.checksums.push_back(checksum),
                }
            }
        }
        Ok(kept)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn holds_model(&self) -> bool {
        !self.checksums.is_empty()
    }

    /// Makes sure of the exceptions of the source at `index`. Sources must come in order.
    pub fn reach(&mut self, index: usize, scorer: &mut Scorer, scene: Scene) -> Result<()> {
        if index < self.first + self.rows.len() {
            return Ok(());
        }
        let sources = &scene.queries.sources[index..];
        let sources = &sources[..BLOCK.min(sources.len())];
        let look = |(source, checksum): (&Source, u64), row: Row| {
            (row.checksum() == checksum).then(|| row.groups(scene.past.history.source(source.node), self.alike))
        };
        self.lists.resize_with(sources.len(), Vec::new);
        let items = sources.iter().zip(self.checksums.drain(..sources.len()));
        let rows = ask(scorer, scene, (&nodes(sources), items), &mut self.lists, look)?;
        self.rows = rows.into_iter().collect::<Option<_>>().ok_or_else(|| scorer.fault(super::opaque::FICKLE))?;
        self.first = index;
        Ok(())
    }

    /// Swaps the usual scores, which the counter has for the current source, for its exceptions.
    pub fn apply(&self, index: usize, counter: &mut Counter, usual: impl Fn(Node) -> Ordinal) {
        // Where the usual score is a constant, it is taken back once for all of them.
        let mut pending: Option<(Ordinal, bool, i64)> = None;
        for group in &self.rows[index - self.first] {
            counter.add(group.score, group.count(), group.seen());
            let usual = usual(group.dst);
            if let Some((score, seen, count)) = pending.take_if(|own| (own.0, own.1) != (usual, group.seen())) {
                counter.add(score, -count, seen);
            }
            pending.get_or_insert((usual, group.seen(), 0)).2 += group.count();
        }
        pending.into_iter().for_each(|(score, seen, count)| counter.add(score, -count, seen));
    }
}

fn nodes(sources: &[Source]) -> Vec<Node> {
    sources.iter().map(|source| source.node).collect()
}
