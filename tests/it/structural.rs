//! What the shared brute-force tests leave out of the structural baselines.

use rand::RngExt;

use crate::brute::{self, Interval};
use crate::exhaustive::Case;
use crate::support::*;

/// Each source's destinations in order, and every step from one to the next.
fn transition(interval: &Interval) -> impl Fn(brute::Pair) -> f64 + '_ {
    let trail = |src: i64| interval.visible.iter().filter(move |event| event.0 == src).map(|event| event.1);
    let sources: std::collections::BTreeSet<i64> = interval.visible.iter().map(|event| event.0).collect();
    let steps: Vec<(i64, i64)> = sources.into_iter().flat_map(|src| trail(src).zip(trail(src).skip(1))).collect();
    move |(src, dst)| {
        let mut latest = Vec::new();
        for node in trail(src).rev() {
            if !latest.contains(&node) {
                latest.push(node);
            }
        }
        let share = |from: i64| {
            let all = steps.iter().filter(|step| step.0 == from);
            all.clone().filter(|step| step.1 == dst).count() as f64 / all.count().max(1) as f64
        };
        latest.into_iter().zip([1.0, 0.5, 0.25]).map(|(from, weight)| weight * share(from)).sum()
    }
}

#[test]
fn transition_equals_brute_force() {
    for seed in 0..40 {
        let case = Case::new(seed, 200, 14);
        let report = json(&run(&case.events, &format!("{} model=transition workers={}", case.settings, 1 + seed % 3)));
        let want = brute::exhaustive(&case.intervals, transition);
        assert_includes(&report["results"][0], &want, &format!("seed {seed}, {}", case.settings));
    }
}

/// Only rows of hundreds of exceptions have their equal scores merged, and are shared among cores.
#[test]
fn long_rows_of_exceptions_equal_brute_force() {
    for seed in 0..4 {
        let (mut case, rng) = (Case::new(seed, 3000, 400), &mut rng(seed));
        for event in &mut case.events {
            (event.0, event.1) = (rng.random_range(0..400), rng.random_range(-400..400).max(0));
        }
        // One interval has more sources than a model is asked about at a time.
        let (_, others) = case.settings.split_once(' ').unwrap();
        case.protocol.cut = brute::Cut::Intervals(1);
        let model = pick(rng, &["common-neighbours", "resource-allocation"]);
        let settings = format!("intervals=1 {others} model={model} workers=2 score-memory={}", seed % 2 * 256);
        let want = brute::exhaustive(&case.protocol.intervals(&case.events), |interval| brute::scorer(model, interval));
        assert_includes(&json(&run(&case.events, &settings))["results"][0], &want, &format!("seed {seed}, {settings}"));
    }
}

#[test]
fn exceptions_that_outgrow_their_memory_give_the_same_results() {
    let rng = &mut rng(1);
    let events: Vec<Event> = (0..8000).map(|time| (rng.random_range(0..900), rng.random_range(0..900), time)).collect();
    let settings = "intervals=2 model=adamic-adar model=heuristic model=transition model=reciprocal";
    assert_eq!(
        json(&run(&events, &format!("{settings} workers=1"))),
        json(&run(&events, &format!("{settings} score-memory=0 workers=3")))
    );
}

/// Listing every two-step walk would take 10 billion steps.
#[test]
fn a_hub_is_no_shared_neighbour_and_every_baseline_keeps_its_promises() {
    let star: Vec<Event> = (1..=100_000).chain(1..=100_000).zip(0..).map(|(node, time)| (node, 0, time)).collect();
    let ring = star.iter().map(|&(node, _, time)| (node, node % 100_000 + 1, time));
    let events: Vec<Event> = star.iter().copied().zip(ring).flat_map(<[Event; 2]>::from).collect();
    let models = "model=common-neighbours model=transition model=reciprocal model=heuristic";
    let report = json(&run(&events, models));
    // A ring's next node shares only the hub with its source, and the hub shares two nodes with each.
    assert_eq!(report["results"][0]["summary"]["all"]["hits@100"], 0.5);

    let events = stream(&mut rng(2), 600, 40);
    evaluation(batch(&events), &format!("{models} batch=9")).check().unwrap();
    let refusal = |settings: &str| evaluation(batch(&events), settings).run().unwrap_err();
    assert_mentions(refusal("model=adamic-adar:hub=1"), &["hub must be none, or a whole number"]);
    assert_mentions(refusal("model=transition corrections=5"), &["cannot follow --corrections"]);
}
