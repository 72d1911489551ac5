//! Each source's best destinations, found through the model's shape.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::factors::{BLOCK, Matrices};
use super::{Exhaustive, Scene, exceptions, opaque};
use crate::error::Result;
use crate::event::Node;
use crate::history::Links;
use crate::metrics::{Bias, Ordered, Ordinal, with_scores};
use crate::models::{Base, Scorer, Shape};

/// A score and a position among the destinations. The best sorts first, and ties go to the earlier position.
pub(in crate::engine) type Pick = (Reverse<Ordinal>, usize);

/// Which destinations a source is offered, and how many it keeps.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(in crate::engine) struct Wanted {
    pub top: usize,
    pub unseen_only: bool,
    pub self_pairs: bool,
}

/// One source's best so far.
struct Top<'a> {
    wanted: Wanted,
    src: Node,
    links: &'a Links,
    destinations: &'a [Node],
    listed: Vec<(Node, Ordinal)>,
    picks: Vec<Pick>,
    /// Once enough are kept, the score that a later destination must beat.
    bar: Option<Ordinal>,
}

impl Top<'_> {
    fn allows(&self, dst: Node) -> bool {
        (self.wanted.self_pairs || dst != self.src) && !(self.wanted.unseen_only && self.links.position(dst).is_some())
    }

    /// Whether a destination is on offer at its usual score.
    fn is_usual(&self, position: usize) -> bool {
        self.listed.binary_search_by_key(&self.destinations[position], |&(dst, _)| dst).is_err()
            && self.allows(self.destinations[position])
    }

    fn trim(&mut self) {
        if self.picks.len() > self.wanted.top {
            self.bar = Some(self.picks.select_nth_unstable(self.wanted.top - 1).1.0.0);
            self.picks.truncate(self.wanted.top);
        }
    }

    /// Rows must come in order of position.
    fn offer<S: Ordered>(&mut self, first: usize, scores: &[S]) {
        for (first, chunk) in (first..).step_by(64).zip(scores.chunks(64)) {
            let bar = self.bar.map(S::from_ordinal);
            if bar.is_some_and(|bar| !chunk.iter().fold(false, |any, &score| any | (score > bar))) {
                continue;
            }
            for (position, &score) in (first..).zip(chunk) {
                if bar.is_none_or(|bar| score > bar) && self.is_usual(position) {
                    self.picks.push((Reverse(score.ordinal()), position));
                }
            }
            if self.picks.len() / 2 >= self.wanted.top {
                self.trim();
            }
        }
    }

    fn finish(mut self, scene: Scene) -> Vec<Pick> {
        let listed = std::mem::take(&mut self.listed).into_iter().filter(|&(dst, _)| self.allows(dst));
        let listed: Vec<Pick> =
            listed.filter_map(|(dst, score)| Some((Reverse(score), scene.past.destinations.position(dst)?))).collect();
        self.picks.extend(listed);
        self.trim();
        self.picks.sort_unstable();
        self.picks.shrink_to_fit();
        self.picks
    }
}

/// What is settled once for an interval's sources.
pub(in crate::engine) struct Best {
    pub shape: Shape<Ordinal>,
    /// For a sparse shape, the base if it is one score, or else every destination by its base, from the best.
    constant: Option<Ordinal>,
    order: Vec<Pick>,
    matrices: Option<Matrices>,
    sources: Vec<Node>,
    done: usize,
}

impl Best {
    /// `sources` are in ascending order.
    pub fn new(state: &mut Exhaustive, scorer: &mut Scorer, scene: Scene, sources: Vec<Node>) -> Result<Self> {
        let (shape, destinations) = (state.shape(scorer, scene)?, scene.past.destinations.list());
        let (mut constant, mut order, mut matrices): (_, Vec<Pick>, _) = (None, Vec::new(), None);
        match shape {
            Shape::Links(rule) => constant = Some(rule.otherwise()),
            Shape::Sparse(Base::Constant(score)) => constant = Some(score),
            Shape::Sparse(_) => {
                state.base.refresh(scorer, scene)?;
                order.extend(
                    destinations.iter().enumerate().map(|(position, &dst)| (Reverse(state.base.latest(dst)), position)),
                );
                order.sort_unstable();
            }
            Shape::Factors { fixed } => {
                matrices = Some(Matrices::new(fixed, &mut state.factors, scorer, scene, &sources)?)
            }
            Shape::Opaque => {}
        }
        Ok(Self { shape, constant, order, matrices, sources, done: 0 })
    }

    /// The picks of the sources below `end` that have not had their turn.
    pub fn next(
        &mut self,
        end: Node,
        wanted: Wanted,
        scorer: &mut Scorer,
        scene: Scene,
    ) -> Result<Vec<(Node, Vec<Pick>)>> {
        let (first, destinations) = (self.done, scene.past.destinations.list());
        self.done = self.sources.partition_point(|&src| src < end);
        let mut picked = Vec::new();
        let stride = BLOCK * scene.threads();
        for (first, sources) in (first..).step_by(stride).zip(self.sources[first..self.done].chunks(stride)) {
            scene.control.check()?;
            let (mut tops, mut lists) = (Vec::new(), vec![Vec::new(); sources.len()]);
            if matches!(self.shape, Shape::Sparse(_) | Shape::Factors { .. }) {
                exceptions::list(scorer, scene, sources, &mut lists)?;
            }
            for ((&src, links), listed) in scene.past.history.each(sources, |&src| src, true).zip(lists) {
                let mut top = Top { wanted, src, links, destinations, listed, picks: Vec::new(), bar: None };
                if let Shape::Links(rule) = self.shape {
                    top.listed.extend(links.all().iter().map(|link| (link.dst, rule.of(link))));
                    top.listed.sort_unstable();
                }
                let bias = if self.order.is_empty() {
                    Bias::NONE
                } else {
                    scorer.call(|model| model.bias(&scene.context, src))?
                };
                let tied =
                    self.constant.iter().flat_map(|&score| (0..destinations.len()).map(move |at| (Reverse(score), at)));
                top.picks = tied
                    .chain(self.order.iter().map(|&(score, at)| (Reverse(bias.on(score.0)), at)))
                    .filter(|pick| top.is_usual(pick.1))
                    .take(wanted.top)
                    .collect();
                tops.push(top);
            }
            if let Some(matrices) = &self.matrices {
                let panels = &*matrices.destinations();
                tops.par_chunks_mut(BLOCK).enumerate().for_each(|(block, tops)| {
                    let vectors = matrices.sources(first + block * BLOCK, tops.len(), panels);
                    panels.multiply(vectors, destinations.len(), |at, from, scores| tops[at].offer(from, scores));
                });
            } else if matches!(self.shape, Shape::Opaque) {
                let mut waiting = tops.iter_mut();
                for tile in opaque::tiles(scorer, scene, sources) {
                    with_scores!(tile?, |values| values
                        .chunks(destinations.len())
                        .zip(&mut waiting)
                        .for_each(|(row, top)| top.offer(0, row)));
                }
            }
            picked.extend(tops.into_iter().map(|top| (top.src, top.finish(scene))));
        }
        Ok(picked)
    }
}
