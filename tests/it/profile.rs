//! A profile against its definitions, written out with sets.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatchIterator;
use edgetide::{Plan, Profiling};
use serde_json::{Value, json};

use crate::brute::{self, Pair, Protocol, pair};
use crate::exhaustive::Case;
use crate::support::*;

fn profile(events: &[Event], settings: &str) -> Value {
    let table = batch(events);
    let batches = RecordBatchIterator::new([Ok(table.clone())], table.schema());
    json(&Profiling::new(Plan::new(options(settings)).unwrap()).events(batches).run().unwrap())["profile"].take()
}

fn pairs(events: &[Event]) -> BTreeSet<Pair> {
    events.iter().map(pair).collect()
}

fn counts(keys: impl Iterator<Item = i64>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts.into_values().collect()
}

fn degrees(ends: impl Iterator<Item = i64>) -> Value {
    let mut all = counts(ends);
    all.sort();
    let (nodes, sum) = (all.len(), all.iter().sum::<usize>() as f64);
    let gaps: usize = all.iter().flat_map(|one| all.iter().map(|other| one.abs_diff(*other))).sum();
    json!({
        "nodes": nodes, "median": all[nodes / 2], "most": all[nodes - 1],
        "top_share": all.iter().rev().take(nodes.div_ceil(100)).sum::<usize>() as f64 / sum,
        "gini": gaps as f64 / (2.0 * nodes as f64 * sum),
    })
}

/// The length of a period and the bins of lifetimes are the profile's to choose.
fn expected(given: &[Event], protocol: &Protocol, period: i64, bins: &[i64]) -> Value {
    let (events, split) = (protocol.expand(given), protocol.periods(given).1.start);
    let [all, before, test] = [given, &given[..split], &given[split..]].map(|part| pairs(&protocol.expand(part)));
    let (mut known, mut periods, mut new_shares) = (BTreeSet::new(), Vec::new(), 0.0);
    for own in events.chunk_by(|a, b| a.2.div_euclid(period) == b.2.div_euclid(period)) {
        let (start, own) = (own[0].2.div_euclid(period) * period, pairs(own));
        let new = own.difference(&known).count();
        periods.push(json!({"start": start, "new": new, "repeated": own.len() - new}));
        new_shares += new as f64 / own.len() as f64;
        known.extend(own);
    }
    let mut lifetimes: Vec<_> = (1..bins.len()).rev().map(|later| vec![0; later]).collect();
    for own in &all {
        let bin = |event: &Event| bins.iter().rposition(|&start| start <= event.2).unwrap();
        let life: Vec<_> = events.iter().filter(|event| pair(event) == *own).map(bin).collect();
        lifetimes[life[0]][life[life.len() - 1] - life[0]] += 1;
    }
    let (first, last) = (given[0].2, given[given.len() - 1].2);
    let at_once = counts(given.iter().map(|event| event.2));
    let granularity = (1..=last - first).rfind(|step| given.iter().all(|event| (event.2 - first) % step == 0));
    let intervals = protocol.intervals(given);
    let run = brute::exhaustive(&intervals, |_| |_| 0.0);
    let [seen, unseen] = ["seen", "unseen"]
        .map(|slice| &run["summary"][slice])
        .map(|slice| json!({"positives": slice["positives"], "negatives": slice["negatives"]}));
    json!({
        "pairs": all.len(), "first": first, "last": last, "times": at_once.len(),
        "granularity": granularity.map(|step| step.to_string()),
        "tied": at_once.iter().filter(|&&count| count > 1).sum::<usize>(), "most_at_once": at_once.iter().max(),
        "self_loops": events.iter().filter(|event| event.0 == event.1).count(),
        "sources": degrees(all.iter().map(|pair| pair.0)), "destinations": degrees(all.iter().map(|pair| pair.1)),
        "novelty": new_shares / periods.len() as f64, "periods": periods,
        "reoccurrence": before.intersection(&test).count() as f64 / before.len() as f64,
        "surprise": test.difference(&before).count() as f64 / test.len() as f64,
        "lifetimes": {"pairs": lifetimes},
        "exhaustive": {
            "intervals": run["intervals"].as_array().unwrap().len(), "cold": run["summary"]["cold"],
            "queries": intervals.iter().map(|interval| interval.queries.len()).sum::<usize>(), "seen": seen, "unseen": unseen,
        },
    })
}

fn check(seed: u64, events: usize, nodes: i64) {
    let Case { mut events, protocol, settings, .. } = Case::new(seed, events, nodes);
    if protocol.test_from.is_none() {
        events.iter_mut().for_each(|event| event.2 *= [1, 6][seed as usize % 2]);
    }
    let got = profile(&events, &format!("{settings} workers={}", 1 + seed % 3));
    let whole = Protocol { validation: false, filter: "interval", inductive: false, held_out: Vec::new(), ..protocol };
    let bins: Vec<i64> = serde_json::from_value(got["lifetimes"]["bounds"].clone()).unwrap();
    let want = expected(&events, &whole, got["period"].as_str().unwrap().parse().unwrap(), &bins);
    assert_includes(&got, &want, &format!("seed {seed}, {settings}"));
}

#[test]
fn every_figure_equals_brute_force() {
    (0..200).for_each(|seed| check(seed, 150 + seed as usize, [3, 12, 40][seed as usize % 3]));
}

#[test]
fn steps_that_threads_share_equal_brute_force() {
    (1..4).for_each(|seed| check(seed, 7000, 150));
}

#[test]
fn the_suggested_interval_is_one_that_eval_takes() {
    let text = succeed(&mut command(&format!("profile {SAMPLE}")));
    assert_mentions(&text, &["novelty", "reoccurrence", "surprise", "An exhaustive run has"]);
    let every = text.split("pass --every ").nth(1).unwrap().lines().next().unwrap();
    let intervals = run_file(SAMPLE.as_ref(), &format!("every={every}")).unwrap().results[0].intervals.len();
    assert!((3..=100).contains(&intervals), "{every} gives {intervals}");
    assert_mentions(fail(&mut command(&format!("profile {SAMPLE} --model recency")), 2), &["--model has no meaning"]);
}
