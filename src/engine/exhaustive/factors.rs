//! The shape whose scores are dot products. Each tile is binned as soon as it is multiplied.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::exceptions::Exceptions;
use super::{Counter, Scene};
use crate::error::{Error, Result};
use crate::event::Node;
use crate::matrix::Panels;
use crate::metrics::{DenseBinner, Levels, Ordered, Ordinal};
use crate::models::Scorer;

/// This many sources meet each stretch of destinations while it is in the cache.
pub(super) const BLOCK: usize = 96;
/// Below this many products, more threads would not repay starting them.
const THREADS_FROM: usize = 1 << 18;

/// Destination vectors. Fixed ones only grow, so records of earlier intervals can share them.
pub(super) type Shared = Arc<RwLock<Panels>>;

/// Some sources' vectors, and all the destinations'.
pub(super) struct Matrices {
    sources: Vec<f32>,
    destinations: Shared,
    /// The bytes that only this keeps alive.
    bytes: usize,
}

impl Matrices {
    /// Asks for the destinations' vectors that `kept` lacks, and keeps them there if they are `fixed`.
    pub fn new(
        fixed: bool,
        kept: &mut Option<Shared>,
        scorer: &mut Scorer,
        scene: Scene,
        sources: &[Node],
    ) -> Result<Self> {
        let earlier = kept.take().filter(|_| fixed);
        let known = earlier.as_ref().map_or(0, |panels| read(panels).len());
        let factors = scorer.factors(&scene.context, sources, &scene.past.destinations.list()[known..])?;
        let destinations = earlier.unwrap_or_else(|| Arc::new(RwLock::new(Panels::new(factors.width))));
        if read(&destinations).width() != factors.width {
            return Err(scorer.fault("its factors are fixed, but their width changed"));
        }
        destinations.write().unwrap_or_else(PoisonError::into_inner).extend(&factors.destinations);
        *kept = fixed.then(|| destinations.clone());
        Ok(Self {
            bytes: size_of_val(&factors.sources[..]) + size_of_val(&factors.destinations[..]),
            sources: factors.sources,
            destinations,
        })
    }

    pub fn destinations(&self) -> RwLockReadGuard<'_, Panels> {
        read(&self.destinations)
    }

    /// The vectors of `count` sources from the one at index `first`.
    pub fn sources(&self, first: usize, count: usize, panels: &Panels) -> &[f32] {
        &self.sources[first * panels.width()..][..count * panels.width()]
    }

    fn score(&self, panels: &Panels, scene: Scene, source: usize, dst: Node) -> Ordinal {
        panels.dot(self.sources(source, 1, panels), scene.past.destinations.position(dst).unwrap_or_default()).ordinal()
    }
}

fn read(panels: &Shared) -> RwLockReadGuard<'_, Panels> {
    panels.read().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Record {
    matrices: Matrices,
    exceptions: Exceptions,
}

/// One source's state while its row goes by in pieces.
struct Row {
    levels: Levels,
    bins: Vec<i64>,
    /// The positions of the seen destinations still to come, from the last.
    seen: Vec<usize>,
}

impl Record {
    pub fn new(
        fixed: bool,
        kept: &mut Option<Shared>,
        scorer: &mut Scorer,
        scene: Scene,
        cells: &mut Vec<Ordinal>,
    ) -> Result<Self> {
        let matrices = Matrices::new(fixed, kept, scorer, scene, &scene.queries.source_nodes())?;
        let panels = matrices.destinations();
        let exceptions = Exceptions::new(scorer, scene, usize::MAX, cells, false, |source, dst| {
            matrices.score(&panels, scene, source, dst)
        })?;
        drop(panels);
        Ok(Self { matrices, exceptions })
    }

    pub fn bytes(&self) -> usize {
        self.matrices.bytes + self.exceptions.bytes()
    }

    /// Where one worker holds the whole history, the cores of the others share its blocks.
    pub fn count(self, counter: &mut Counter) -> Result<()> {
        let sources = counter.scene.queries.sources.len();
        let threads = if sources * (counter.width as usize) < THREADS_FROM { 1 } else { counter.scene.threads() };
        let (block, next) = (sources.div_ceil(threads).min(BLOCK), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            let helper = |mut own: Counter<'_>| self.count_blocks(&mut own, block, &next).map(|()| own.finish());
            let helpers: Vec<_> = (1..threads.min(sources))
                .map(|_| counter.fresh())
                .map(|own| scope.spawn(move || helper(own)))
                .collect();
            self.count_blocks(counter, block, &next)?;
            for helper in helpers {
                counter
                    .absorb(helper.join().map_err(|_| Error::Worker("a thread of the dense kernel panicked".into()))??);
            }
            Ok(())
        })
    }

    fn count_blocks(&self, counter: &mut Counter, block: usize, next: &AtomicUsize) -> Result<()> {
        let (scene, width, panels) = (counter.scene, counter.width as usize, self.matrices.destinations());
        let all = &scene.queries.sources;
        let mut dense = DenseBinner::<f32>::new(counter.levels(), all.len() * width);
        while let Some(first) = Some(next.fetch_add(block, Relaxed)).filter(|&first| first < all.len()) {
            scene.control.check()?;
            let sources = &all[first..all.len().min(first + block)];
            let start = |source| {
                let (mut levels, mut seen) =
                    (Levels::of(counter.positives(source)), Vec::from_iter(scene.seen_positions(source)));
                levels.expect_lookups(width);
                seen.sort_unstable_by(|a, b| b.cmp(a));
                Row { bins: vec![0; levels.bins()], levels, seen }
            };
            let mut rows: Vec<Row> = sources.iter().map(start).collect();
            panels.multiply(self.matrices.sources(first, sources.len(), &panels), width, |at, from, scores| {
                let (row, weight) = (&mut rows[at], sources[at].weight);
                dense.add(scores, weight, &row.levels, &mut row.bins);
                while let Some(position) = row.seen.pop_if(|position| *position < from + scores.len()) {
                    dense.binner.add(scores[position - from].ordinal(), [-weight, weight]);
                }
            });
            for ((index, source), row) in (first..).zip(sources).zip(rows) {
                counter.source(source, |counter| {
                    counter.rank_against_bins(&row.bins);
                    self.exceptions.apply(index, counter, |dst| self.matrices.score(&panels, scene, index, dst));
                });
            }
        }
        counter.add_bins(dense.finish());
        Ok(())
    }
}
