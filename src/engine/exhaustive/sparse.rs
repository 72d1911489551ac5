//! The shape with a base that all sources share, and each source's bias and exceptions.

use super::base::{Change, DestinationBase};
use super::exceptions::Exceptions;
use super::{Counter, Scene};
use crate::error::Result;
use crate::metrics::{Bias, Ordinal};
use crate::models::{Base, Scorer};

pub(super) struct Record {
    constant: Option<Ordinal>,
    changes: Vec<Change>,
    /// One for each source, unless the base is constant.
    biases: Vec<Bias>,
    exceptions: Exceptions,
}

impl Record {
    pub fn new(
        base: Base<Ordinal>,
        shared: &mut DestinationBase,
        scorer: &mut Scorer,
        scene: Scene,
        room: usize,
        cells: &mut Vec<Ordinal>,
    ) -> Result<Self> {
        let sources = scene.queries.sources.iter();
        let (constant, changes, biases): (_, _, Vec<Bias>) = match base {
            Base::Constant(score) => (Some(score), Vec::new(), Vec::new()),
            _ => (
                None,
                shared.refresh(scorer, scene)?,
                scorer.call(|model| sources.map(|source| model.bias(&scene.context, source.node)).collect())?,
            ),
        };
        let usual = |index: usize, dst| constant.unwrap_or_else(|| biases[index].on(shared.latest(dst)));
        let exceptions = Exceptions::new(scorer, scene, room, cells, constant.is_some(), usual)?;
        Ok(Self { constant, changes, biases, exceptions })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.changes[..]) + size_of_val(&self.biases[..]) + self.exceptions.bytes()
    }

    pub fn holds_model(&self) -> bool {
        self.exceptions.holds_model()
    }

    pub fn count(mut self, shared: &mut DestinationBase, scorer: &mut Scorer, counter: &mut Counter) -> Result<()> {
        let Scene { queries, past, interval, .. } = counter.scene;
        if self.constant.is_none() {
            shared.apply(&self.changes, interval.nodes);
            counter.add_shared(shared.ordered(), &self.biases);
        }
        for (index, (source, links)) in
            past.history.each(&queries.sources, |source| source.node, self.constant.is_none()).enumerate()
        {
            self.exceptions.reach(index, scorer, counter.scene)?;
            counter.source(source, |counter| {
                if let Some(score) = self.constant {
                    counter.add(score, counter.width, false);
                    counter.mark_seen(score, source.degree as i64);
                    self.exceptions.apply(index, counter, |_| score);
                } else {
                    let bias = self.biases[index];
                    counter.rank_against(shared.ordered(), bias);
                    shared.mark_seen(source, links, bias, counter);
                    self.exceptions.apply(index, counter, |dst| bias.on(shared.counted(dst)));
                }
            });
        }
        Ok(())
    }
}
