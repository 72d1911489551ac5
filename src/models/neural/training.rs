//! Fitting a network: on train for as long as validation improves, and then for one more epoch on both.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Instant;

use super::Lesson;
use super::design::{Design, Regimen};
use super::encoding::Encoding;
use super::memory::{BLOCK, Memory};
use super::network::{Network, Weights, storing};
use super::past::Past;
use super::questions::{Question, Syllabus};
use crate::crew::Crew;
use crate::error::Result;
use crate::learn::stop_early;
use crate::learn::tensors::{Descent, Gradient, Layers, Parameters, values};
use crate::metrics::judge;
use crate::models::tutor::LEAST_POSITIVES;
use crate::models::{Context, Node, Outcome};
use crate::seed::Rng;

/// A step of the optimiser has from half this many questions to about this many.
const BATCH: usize = BLOCK as usize;
/// A batch is cut into this many parts for the threads, however many those are, so that its sum has one order.
const PARTS: usize = 2;
/// An epoch has up to this many questions. A short past is gone through again until it has the least.
const QUESTIONS: Range<usize> = 10_000..200_000;
const VALIDATED: usize = 20_000;
/// Training stops once this many epochs in a row were no better than the best.
const PATIENCE: usize = 5;
const UNVALIDATED_EPOCHS: usize = 3;
/// The busiest nodes, up to this many, have a static embedding.
const MOST_NAMED: usize = 4096;
/// Nodes with fewer events train the embedding that newcomers get.
const LEAST_TO_BE_NAMED: usize = 30;

struct Trainer<'a> {
    design: Design,
    regimen: Regimen,
    syllabus: &'a Syllabus<'a>,
    past: Past,
    /// The row of each node's static embedding.
    named: &'a (dyn Fn(Node) -> u32 + Sync),
    crew: &'a Crew,
}

impl Trainer<'_> {
    fn network<'a>(&'a self, layers: &'a Layers, memory: &'a Memory) -> Network<'a> {
        Network { design: self.design, layers, past: &self.past, memory }
    }

    /// Batches whose questions all start within one block, so that one state of the memory serves each.
    fn batches<'a>(&self, questions: &'a [Question]) -> impl Iterator<Item = &'a [Question]> {
        let blocks = questions.chunk_by(|a, b| a[0].before / BLOCK == b[0].before / BLOCK);
        blocks
            .flat_map(|block| block.chunks(block.len().div_ceil((block.len() + BATCH / 2).div_ceil(3 * BATCH / 2 + 1))))
    }

    /// Brings the memory up to a batch, and gives `work` its parts.
    fn ask<T: Send>(
        &self,
        batch: &[Question],
        (storing, memory): (&Layers, &mut Memory),
        work: impl Fn(&[Question], &Memory) -> T + Sync,
    ) -> Result<Vec<T>> {
        while self.design.memory.is_some() && memory.is_behind(batch[0][0].before) {
            self.crew.check()?;
            memory.store(self.network(storing, memory).next_block());
        }
        let parts = batch.chunks(batch.len().div_ceil(PARTS).max(BATCH / 8));
        Ok(self.crew.map(parts, |part| work(part, memory)))
    }

    /// It gives the memory at the last question, and the number of questions.
    fn epoch(
        &self,
        descent: &mut Descent,
        storing: &Layers,
        windows: Range<usize>,
        rng: &mut Rng,
    ) -> Result<(Memory, usize)> {
        let (mut asked, mut sum, mut summed) = (0, None, 0);
        loop {
            let questions = self.syllabus.questions(windows.clone(), QUESTIONS.end, self.regimen.is_mixed, rng);
            let (mut memory, total) = (Memory::default(), (asked + questions.len()).max(QUESTIONS.start));
            for batch in self.batches(&questions) {
                let parameters = &descent.parameters;
                let gradients = self.ask(batch, (storing, &mut memory), |part, memory| {
                    let layers = parameters.learning();
                    let scores = self.network(&layers, memory).scores(part.as_flattened(), self.named);
                    layers.logistic_gradient(scores, [1.0, -1.0].repeat(part.len()))
                })?;
                sum = sum.into_iter().chain(gradients).reduce(Gradient::add);
                (asked, summed) = (asked + batch.len(), summed + batch.len());
                if let Some(gradient) = sum.take_if(|_| summed >= BATCH / 2) {
                    descent.step(&gradient, self.regimen.rate);
                    summed = 0;
                }
                self.crew.show("training", asked, total)?;
            }
            if asked >= QUESTIONS.start || questions.len() < LEAST_POSITIVES / 2 {
                return Ok((memory, asked));
            }
        }
    }

    /// The AP of all the questions' scores together.
    fn validate(
        &self,
        parameters: &Parameters,
        storing: &Layers,
        mut memory: Memory,
        questions: &[Question],
    ) -> Result<f64> {
        let (layers, mut all) = (parameters.frozen(), Vec::new());
        for batch in self.batches(questions) {
            let scores = self.ask(batch, (storing, &mut memory), |part, memory| {
                values(self.network(&layers, memory).scores(part.as_flattened(), self.named))
            })?;
            all.extend(scores.concat());
            self.crew.check()?;
        }
        Ok(judge(all.iter().copied().step_by(2), all.iter().copied().skip(1).step_by(2)).ap.unwrap_or(0.0))
    }
}

/// Each node's hashed id, and those of the busiest in order.
fn names(lesson: &Lesson, context: &Context) -> (Vec<u64>, Vec<u64>) {
    let mut counts = Vec::new();
    for node in lesson.events.iter().flat_map(|event| [event.pair.src as usize, event.pair.dst as usize]) {
        counts.resize(counts.len().max(node + 1), 0usize);
        counts[node] += 1;
    }
    let hashes: Vec<u64> = (0..counts.len()).map(|node| context.id_hash(node as Node)).collect();
    let mut busiest: Vec<_> =
        counts.into_iter().zip(&hashes).filter(|(count, _)| *count >= LEAST_TO_BE_NAMED).collect();
    busiest.sort_unstable_by_key(|&(count, hash)| (Reverse(count), hash));

    let mut named: Vec<u64> = busiest.into_iter().take(MOST_NAMED).map(|(_, &hash)| hash).collect();
    named.sort_unstable();
    named.dedup();
    (hashes, named)
}

pub(super) fn fit(
    name: &str,
    design: Design,
    regimen: Regimen,
    lesson: &Lesson,
    context: &Context,
) -> Outcome<Weights> {
    let (syllabus, rng) = (&Syllabus::new(lesson), &mut lesson.seed.named(name).rng());
    let (all, [mut train, validation]) = (0..syllabus.windows.len(), syllabus.parts.clone());
    let mut validation = syllabus.questions(validation, VALIDATED, regimen.is_mixed, rng);
    let mut is_enough = |windows| syllabus.questions(windows, QUESTIONS.start, false, rng).len() >= LEAST_POSITIVES;
    if !is_enough(train.clone()) || validation.is_empty() {
        (train, validation) = (all.clone(), Vec::new());
    }
    let mut weights = Weights {
        design,
        encoding: Encoding::new(lesson.events, lesson.span())?,
        named: Vec::new(),
        parameters: Parameters::default(),
        storing: Parameters::default(),
    };
    if !is_enough(train.clone()) {
        return Ok(weights);
    }
    let (hashes, mut past) = (
        if design.projects { names(lesson, context) } else { Default::default() },
        Past::new(weights.encoding.clone()),
    );
    lesson.events.iter().try_for_each(|event| past.record(event))?;
    weights.named = hashes.1;
    let (places, unnamed): (Vec<_>, _) =
        (hashes.0.into_iter().map(|hash| weights.place_of(hash)).collect(), weights.named.len() as u32);
    let named = &|node| places.get(node as usize).copied().unwrap_or(unnamed);
    let trainer = Trainer { design, regimen, syllabus, past, named, crew: context.crew };

    let (mut descent, mut seconds, mut positives) =
        (Descent::new(Parameters::random(weights.outlines(), rng)), Vec::new(), 0);
    let mut epoch = |number: usize| {
        let began = Instant::now();
        let storing = storing(&descent.parameters);
        let (memory, asked) = trainer.epoch(&mut descent, &storing.frozen(), train.clone(), rng)?;
        seconds.push(began.elapsed().as_secs_f64());
        positives = asked;
        let ap = trainer.validate(&descent.parameters, &storing.frozen(), memory, &validation)?;

        Ok((descent.clone(), storing, number, ap))
    };
    let most = if validation.is_empty() { regimen.epochs.min(UNVALIDATED_EPOCHS) } else { regimen.epochs };
    // Among equals, as all are without validation, the latest is the best.
    let (mut descent, storing, kept, ap) =
        stop_early(PATIENCE, epoch(1)?, (2..=most).map(epoch), |&(.., number, ap)| -ap - 1e-12 * number as f64)?;
    trainer.epoch(&mut descent, &storing.frozen(), all, rng)?;
    (weights.parameters, weights.storing) = (descent.parameters, storing);
    if !weights.is_sound() {
        return Err("its training diverged; give a lower rate=".into());
    }
    let (epochs, each) = (seconds.len(), seconds.iter().sum::<f64>() / seconds.len() as f64);
    let chosen = if validation.is_empty() {
        "had no validation".into()
    } else {
        format!("kept epoch {kept}, with a validation AP of {ap:.3}")
    };
    context
        .crew
        .note(format!("{name} trained for {epochs} epoch(s) of {positives} positives and {each:.3} s, and {chosen}"));
    Ok(weights)
}
