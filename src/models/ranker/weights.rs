//! What the ranker learns, and how it learns it.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::activity::Scales;
use super::drawing::Sample;
use super::features::{BASE_WIDTH, OF_SOURCE, WIDTH, groups};
use super::graph::Graph;
use super::near::Breadth;
use super::sampling::{Survey, gather};
use crate::crew::Crew;
use crate::error::Result;
use crate::learn::{Committee, Recipe, Study};
use crate::models::tutor::{LEAST_POSITIVES, Lesson};

/// About how many candidates an interval gives the full model, beyond its sources' own ties.
const NEAR_AN_INTERVAL: f64 = 2e7;

const NEAR_OF_A_KIND: RangeInclusive<usize> = 64..=512;
const FAN: RangeInclusive<usize> = 16..=512;
/// Walks are as wide as this, unless the sources' partners call for more, or an interval has too many to afford it.
const USUAL_FAN: f64 = 64.0;
const FANS_AN_INTERVAL: f64 = 3e6;
const FULL: [Recipe; 2] = [Recipe::Network(400), Recipe::Forest(50)];
const FAR: [Recipe; 1] = [Recipe::Network(40)];

/// Each gives log-odds, in bits.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Scorers {
    pub full: Committee,
    /// A far pair's score is its destination's base plus its source's bias.
    pub base: Committee,
    pub bias: Committee,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Weights {
    pub scales: Scales,
    pub breadth: Breadth,
    /// Whether the events had weights of their own.
    pub is_weighted: bool,
    /// None if the past was too short.
    pub scorers: Option<Scorers>,
    pub importances: Vec<(String, f64)>,
}

impl Weights {
    pub fn is_sound(&self) -> bool {
        let is_sound = |Scorers { full, base, bias }: &Scorers| {
            full.is_sound(0..WIDTH) && base.is_sound(0..BASE_WIDTH) && bias.is_sound(OF_SOURCE)
        };
        self.scales.is_sound() && FAN.contains(&self.breadth.fan) && self.scorers.as_ref().is_some_and(is_sound)
    }

    /// It also gives the graph of the whole lesson, at the new scales.
    pub fn fit(lesson: &Lesson, crew: &Crew) -> Result<(Self, Graph)> {
        let (scales, (windows, train, validation)) = (Scales::of(lesson), lesson.windows());
        let survey = Survey::of(lesson, &windows);
        let within = |value: f64, range: RangeInclusive<usize>| (value as usize).clamp(*range.start(), *range.end());
        let (each, fan) = (
            within(NEAR_AN_INTERVAL / 2.0 / survey.sources, NEAR_OF_A_KIND),
            within((2.0 * survey.partners).max(USUAL_FAN).min(FANS_AN_INTERVAL / survey.sources), FAN),
        );
        let breadth = Breadth { ties: (4.0 * survey.events).max(4096.0) as usize, reached: each, popular: each, fan };
        let mut graph = Graph::new(scales, fan);
        let (sample, rows) = gather(lesson, &windows, (&survey, breadth), &mut graph, crew)?;
        let all = sample.full.len();
        let mut ends = [
            rows[..train].last().map_or(0, |rows| rows.end),
            rows.get(rows.len() - validation).map_or(all, |rows| rows.start),
        ];
        if sample.full.positives(0..ends[0]) < LEAST_POSITIVES {
            ends = [all; 2];
        }
        let is_weighted = lesson.events.iter().any(|event| event.weight != 1.0);
        let mut weights = Self { scales, breadth, is_weighted, scorers: None, importances: Vec::new() };
        if sample.full.positives(0..ends[0]) >= LEAST_POSITIVES {
            weights.train(sample, ends, lesson, crew)?;
        }
        Ok((weights, graph))
    }

    /// `ends` are the rows at which train ends and validation starts.
    fn train(&mut self, mut sample: Sample, ends: [usize; 2], lesson: &Lesson, crew: &Crew) -> Result<()> {
        let rows: Vec<u32> = (0..sample.full.len() as u32).collect();
        let study = Study {
            examples: &sample.full,
            columns: 0..WIDTH,
            rows: &rows,
            ends,
            recipes: &FULL,
            seed: lesson.seed.named("networks"),
            crew,
        };
        let [chosen, full] = study.fit()?;
        let importances = study.importances(&chosen, groups().map(|(_, columns)| columns));
        self.importances = groups().map(|(name, _)| name.to_owned()).zip(importances).collect();
        self.importances.sort_by(|a, b| b.1.total_cmp(&a.1));

        let Study { seed, .. } = study;
        let (places, ends) =
            (&sample.far_places, ends.map(|end| sample.far_places.partition_point(|&place| (place as usize) < end)));
        let far = |examples, columns, rows| Study { examples, columns, rows, ends, recipes: &FAR, seed, crew };
        let study = far(&sample.far, 0..BASE_WIDTH, &rows[..places.len()]);
        let [_, base] = study.fit()?;
        for (&place, score) in places.iter().zip(study.scores(&base, study.rows)) {
            sample.full.targets[place as usize].margin += score;
        }
        let [_, bias] = far(&sample.full, OF_SOURCE, places).fit()?;
        self.scorers = Some(Scorers { full, base, bias });
        Ok(())
    }
}
