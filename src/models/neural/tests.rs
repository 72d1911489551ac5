//! What training computes in batches from the whole past, against one pair at a time from a past that ends at its start.

use rand::RngExt;

use super::Event;
use super::design::Design;
use super::encoding::Encoding;
use super::memory::Memory;
use super::network::{Network, Weights};
use super::past::{Past, Row, Visit};
use crate::learn::tensors::{Parameters, values};
use crate::models::Pair;
use crate::plan::Spec;
use crate::seed::Seed;

fn events() -> Vec<Event> {
    let mut rng = Seed(0).rng();
    let event = |row: i64| {
        let pair = Pair { src: rng.random_range(0..9), dst: rng.random_range(0..10 + row as u32 / 4) };
        Event { pair, time: row / 3, weight: 1.0, features: [rng.random()].into() }
    };
    (0..600).map(event).collect()
}

fn past(events: &[Event], encoding: &Encoding) -> Past {
    let mut past = Past::new(encoding.clone());
    events.iter().for_each(|event| past.record(event).unwrap());
    past
}

#[test]
fn a_batch_from_the_whole_past_equals_single_pairs_from_their_own() {
    let events = events();
    let encoding = Encoding::new(&events, 200.0).unwrap();
    for model in ["jodie", "dyrep", "tgat", "tgn", "tgn:layers=2", "cawn", "cawn:length=3"] {
        let design = Design::new(&mut Spec::parse("", model).unwrap()).unwrap();
        let (named, parameters, storing) = Default::default();
        let outlines = Weights { design, encoding: encoding.clone(), named, parameters, storing }.outlines();
        let outlines = outlines.into_iter().map(|(name, shape, _)| (name, shape, false)).collect();
        let layers = &Parameters::random(outlines, &mut Seed(1).rng()).frozen();
        let scores = |events: &[Event], ends: &[Visit]| {
            let (past, mut memory) = (&past(events, &encoding), Memory::default());
            while design.memory.is_some() && memory.is_behind(ends[0].before) {
                memory.store(Network { design, layers, past, memory: &memory }.next_block());
            }
            values(Network { design, layers, past, memory: &memory }.scores(ends, &|_| 0))
        };
        let ask = |row: usize| {
            let Event { pair, time, .. } = events[row];
            [pair.src, pair.dst].map(|node| Visit { node, before: (row - row % 9) as Row, time })
        };
        let pairs: Vec<_> = (405..600).step_by(4).map(ask).collect();
        let alone = pairs.iter().map(|ends| scores(&events[..ends[0].before as usize], ends)[0]);
        let together = scores(&events, pairs.as_flattened());
        assert!(together.iter().any(|score| (score - together[0]).abs() > 0.01));
        together
            .iter()
            .zip(alone)
            .for_each(|(one, other)| assert!((one - other).abs() < 1e-5, "{model}: {one} {other}"));
    }
}

#[test]
fn a_walk_takes_each_earlier_event_as_often_as_its_age_says() {
    let events = events();
    let mut past = past(&events, &Encoding::new(&events, 500.0).unwrap());
    past.forget(&crate::models::Forgotten { before: 130, ..Default::default() });
    let known = past.known(Visit { node: 3, before: 450, time: 150 });
    let weight = |time: i64| ((time - 150) as f64 / 10.0).exp();
    let all: f64 = known.latest().map(|contact| weight(contact.time)).sum();
    let drawn: Vec<_> = (0..10_000).map(|at| past.draw(known, (at as f64 + 0.5) / 1e4).unwrap().row).collect();
    for contact in known.latest() {
        let share = drawn.iter().filter(|&&row| row == contact.row).count() as f64 / 1e4;
        assert!((share - weight(contact.time) / all).abs() < 2e-4);
    }
    assert!(known.count > 5 && drawn.iter().all(|&row| row < 450));
}
