//! Fitting a committee: on train, for as long as validation improves, and then on both.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::seq::SliceRandom;

use super::booster::Booster;
use super::committee::{Member, Scaling};
use super::network::Activations;
use super::optimiser::Optimiser;
use super::{Committee, Examples};
use crate::crew::Crew;
use crate::error::Result;
use crate::seed::Seed;

/// Training stops once this many validations in a row were no better than the best.
const PATIENCE: usize = 3;
/// The rounds before the first validation, and in all if there is none. Each later one comes after half as many again.
const FIRST_ROUNDS: usize = 2;
const UNVALIDATED_ROUNDS: usize = 6;
/// The most rows that a forest is grown on, that validation is consulted on, and that a rough figure is taken from.
const FOREST_ROWS: usize = 1 << 19;
const VALIDATED_ROWS: usize = 1 << 17;
const PROBED_ROWS: usize = 1 << 15;
const BATCH: usize = 192;

/// The try with the least loss. It makes no more once `patience` in a row were no better than the best.
pub(crate) fn stop_early<T>(
    patience: usize,
    first: T,
    mut later: impl Iterator<Item = Result<T>>,
    loss: impl Fn(&T) -> f64,
) -> Result<T> {
    let (mut best, mut worse) = (first, 0);
    while let Some(next) = (worse < patience).then(|| later.next()).flatten().transpose()? {
        (best, worse) = if loss(&next) < loss(&best) { (next, 0) } else { (best, worse + 1) };
    }
    Ok(best)
}

/// A member in training.
pub(super) trait Pupil {
    fn practise_one_round(&mut self);
    fn member(&self) -> Member;
}

/// A kind of member, with the most rounds that it is trained for.
#[derive(Clone, Copy)]
pub(crate) enum Recipe {
    Network(usize),
    Forest(usize),
}

/// A member as validation liked it best.
struct Chosen {
    member: Member,
    rounds: usize,
    scores: Vec<f32>,
    loss: f64,
}

/// What a committee is to learn from.
pub(crate) struct Study<'a> {
    pub examples: &'a Examples,
    pub columns: Range<usize>,
    /// Rows of the examples, and how many of them precede the end of train and the start of validation.
    pub rows: &'a [u32],
    pub ends: [usize; 2],
    pub recipes: &'a [Recipe],
    pub seed: Seed,
    pub crew: &'a Crew,
}

impl Study<'_> {
    /// The committee that validation chose, and one that was trained alike on all the rows.
    pub fn fit(&self) -> Result<[Committee; 2]> {
        let (train, validation) =
            (&self.rows[..self.ends[0]], self.some_of(&self.rows[self.ends[1]..], VALIDATED_ROWS));
        let (scaling, done) = (Scaling::of(self.examples, self.rows, self.columns.clone()), AtomicUsize::new(0));
        let choose = |at| {
            self.choose(at, &scaling, train, &validation, || self.crew.show("training", done.fetch_add(1, Relaxed), 0))
        };
        let chosen = self.crew.map(0..self.recipes.len(), choose).into_iter().collect::<Result<Vec<_>>>()?;
        let votes = self.votes(&validation, &chosen);

        // A network needs as many passes over more rows. A tree sees a sample whatever their number.
        let growth = (self.rows.len() as f64 / train.len().max(1) as f64).min(1.5);
        let rounds = |at: usize| match self.recipes[at] {
            Recipe::Network(_) => (chosen[at].rounds as f64 * growth) as usize,
            Recipe::Forest(_) => chosen[at].rounds,
        };
        let (done, total) = (AtomicUsize::new(0), (0..chosen.len()).map(rounds).sum());
        let refitted = self.crew.map(0..chosen.len(), |at| {
            let mut pupil = self.pupil(at, &scaling, self.rows);
            for _ in 0..rounds(at) {
                pupil.practise_one_round();
                self.crew.show("refitting", done.fetch_add(1, Relaxed), total)?;
            }
            Ok(pupil.member())
        });
        let members = [
            chosen.into_iter().map(|chosen| chosen.member).collect(),
            refitted.into_iter().collect::<Result<Vec<_>>>()?,
        ];
        Ok(members.map(|members| Committee {
            scaling: scaling.clone(),
            members: votes.iter().copied().zip(members).collect(),
        }))
    }

    fn choose(
        &self,
        at: usize,
        scaling: &Scaling,
        train: &[u32],
        validation: &[u32],
        show: impl Fn() -> Result<()>,
    ) -> Result<Chosen> {
        let (Recipe::Network(most) | Recipe::Forest(most)) = self.recipes[at];
        let (first, most) =
            if validation.is_empty() { (UNVALIDATED_ROUNDS, UNVALIDATED_ROUNDS) } else { (FIRST_ROUNDS, most) };
        let (mut pupil, mut done) = (self.pupil(at, scaling, train), 0);
        let mut train_until = |rounds: usize| {
            for _ in std::mem::replace(&mut done, rounds)..rounds {
                pupil.practise_one_round();
                show()?;
            }
            let alone = Committee { scaling: scaling.clone(), members: vec![(1.0, pupil.member())] };
            let scores = self.scores(&alone, validation);
            Ok(Chosen { member: pupil.member(), rounds, loss: self.loss(validation, &scores), scores })
        };
        let next = |&rounds: &usize| (rounds < most).then(|| most.min(rounds + FIRST_ROUNDS.max(rounds / 2)));
        stop_early(
            PATIENCE,
            train_until(first)?,
            std::iter::successors(next(&first), next).map(train_until),
            |chosen| chosen.loss,
        )
    }

    /// Each member has one vote, and as many again go one at a time to whichever lowers the loss most. It gives their shares.
    fn votes(&self, rows: &[u32], chosen: &[Chosen]) -> Vec<f32> {
        let shares = |votes: &[f32]| votes.iter().map(|vote| vote / votes.iter().sum::<f32>()).collect::<Vec<_>>();
        let loss = |shares: Vec<f32>| {
            let score = |row: usize| chosen.iter().zip(&shares).map(|(own, share)| share * own.scores[row]).sum();
            self.loss(rows, &(0..rows.len()).map(score).collect::<Vec<_>>())
        };
        let mut votes = vec![1.0; chosen.len()];
        for _ in (0..chosen.len()).take_while(|_| !rows.is_empty()) {
            let with =
                |member: usize| (0..).zip(&votes).map(|(at, vote)| vote + f32::from(at == member)).collect::<Vec<_>>();
            let losses = (0..chosen.len()).map(|member| (member, loss(shares(&with(member)))));
            let best = losses.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0);
            votes[best] += 1.0;
        }
        shares(&votes)
    }

    /// In a random order.
    fn some_of(&self, rows: &[u32], most: usize) -> Vec<u32> {
        rows.to_vec().partial_shuffle(&mut self.seed.rng(), most).0.to_vec()
    }

    /// The one score that suits the rows best, by bisection.
    fn intercept(&self, rows: &[u32]) -> f32 {
        let targets: Vec<_> =
            self.some_of(rows, PROBED_ROWS).into_iter().map(|row| self.examples.targets[row as usize]).collect();
        let slope = |score| targets.iter().map(|target| f64::from(target.slope_and_curve(score)[0])).sum::<f64>();
        [16.0, 8.0, 4.0, 2.0, 1.0, 0.5, 0.25]
            .iter()
            .fold(0.0, |score, step| if slope(score) < 0.0 { score + step } else { score - step })
    }

    fn pupil<'a>(&'a self, at: usize, scaling: &'a Scaling, rows: &[u32]) -> Box<dyn Pupil + 'a> {
        let (rng, intercept) = (self.seed.with(at as u64).rng(), self.intercept(rows));
        match self.recipes[at] {
            Recipe::Network(_) => Box::new(Optimiser::new(self.examples, scaling, rows, intercept, rng)),
            Recipe::Forest(_) => {
                Box::new(Booster::new(self.examples, scaling, &self.some_of(rows, FOREST_ROWS), intercept, rng))
            }
        }
    }

    fn scores_with(&self, committee: &Committee, rows: &[u32], alter: impl Fn(&mut [f32]) + Sync) -> Vec<f32> {
        let score = |rows: &[u32]| {
            let (mut inputs, mut activations, mut scores) = (Vec::new(), Activations::default(), Vec::new());
            for batch in rows.chunks(BATCH) {
                committee.scaling.gather(self.examples, batch, &mut inputs);
                alter(&mut inputs);
                committee.score_inputs(&inputs, &mut activations, &mut scores);
            }
            scores
        };
        self.crew.map(rows.chunks(16 * BATCH), score).concat()
    }

    pub fn scores(&self, committee: &Committee, rows: &[u32]) -> Vec<f32> {
        self.scores_with(committee, rows, |_| ())
    }

    fn loss(&self, rows: &[u32], scores: &[f32]) -> f64 {
        rows.iter().zip(scores).map(|(&row, &score)| f64::from(self.examples.targets[row as usize].loss(score))).sum()
    }

    /// For each group of inputs, its share of the loss that is added when rows swap it among themselves.
    /// There are none if no group matters.
    pub fn importances(&self, committee: &Committee, groups: impl Iterator<Item = Range<usize>>) -> Vec<f64> {
        let validation = &self.rows[self.ends[1]..];
        let rows = self.some_of(if validation.is_empty() { self.rows } else { validation }, PROBED_ROWS);
        let (plain, width) = (self.loss(&rows, &self.scores(committee, &rows)), self.columns.len());
        let added = |group: Range<usize>| {
            let pass_on = |inputs: &mut [f32]| {
                for row in (width..inputs.len()).step_by(width) {
                    group.clone().for_each(|at| inputs.swap(row - width + at, row + at));
                }
            };
            (self.loss(&rows, &self.scores_with(committee, &rows, pass_on)) - plain).max(0.0)
        };
        let added: Vec<f64> = groups.map(added).collect();
        let sum: f64 = added.iter().sum();
        added.into_iter().filter(|_| sum > 0.0).map(|one| one / sum).collect()
    }
}
