//! JODIE, DyRep, TGAT, TGN and CAWN, as [designs](design) over one set of parts.
//!
//! ```text
//! events ─▶ past ─▶ encoding ─┬─▶ memory ─▶ attention ─┬─▶ network ─▶ scoring
//!                             └─▶ walks ───────────────┘      └─────▶ training ◀─ questions
//! ```

mod attention;
mod design;
mod encoding;
mod memory;
mod network;
mod past;
mod questions;
mod scoring;
#[cfg(test)]
mod tests;
mod training;
mod walks;

use self::design::{Design, Regimen};
use self::scoring::Fitted;
use super::tutor::{self, Learner, as_learner};
use super::{Context, Entrant, Model, Node, Outcome, Pair};
use crate::error::Result;
use crate::plan::Spec;

type Event = tutor::Event<Box<[f32]>>;
type Lesson<'a> = tutor::Lesson<'a, Box<[f32]>>;

#[derive(Clone)]
struct Neural {
    learner: Learner<Fitted>,
    name: String,
    design: Design,
    regimen: Regimen,
}

pub(super) fn build(spec: &mut Spec) -> Result<Entrant> {
    let (design, regimen, learner) = (Design::new(spec)?, Regimen::new(spec)?, Learner::new(spec)?);
    Ok(Entrant::new(spec.text(), Neural { learner, name: spec.name().into(), design, regimen }))
}

impl Neural {
    fn ready(&mut self, context: &Context) -> Outcome<&mut Fitted> {
        self.learner.ready(context, |lesson| {
            let weights = training::fit(&self.name, self.design, self.regimen, lesson, context)?;
            Learner::replayed(weights.into(), lesson, context)
        })
    }
}

impl Model for Neural {
    type Score = f32;

    as_learner!();

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [f32]) -> Outcome {
        Ok(self.ready(context)?.score(context, pairs, scores)?)
    }

    fn score_rows(
        &mut self,
        context: &Context,
        sources: &[Node],
        destinations: &[Node],
        scores: &mut [f32],
    ) -> Outcome {
        Ok(self.ready(context)?.score_rows(context, sources, destinations, scores)?)
    }
}
