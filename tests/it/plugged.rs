//! Models written against the public trait.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float32Array, ListArray, RecordBatch};
use edgetide::models::*;
use edgetide::{Control, Error};

use crate::brute::{self, OTHER_SIDE};
use crate::exhaustive::Case;
use crate::support::*;

/// An opaque model that is one function.
#[derive(Clone)]
pub struct Function<F>(pub F);

impl<S: Score, F: FnMut(&Context, Pair) -> Outcome<S> + Send + 'static> Model for Function<F> {
    type Score = S;

    fn observe(&mut self, _: &Events, _: &History) -> Outcome {
        Ok(())
    }

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [S]) -> Outcome {
        scores.iter_mut().zip(pairs).try_for_each(|(score, &pair)| self.0(context, pair).map(|value| *score = value))
    }
}

pub fn function<S, F: FnMut(&Context, Pair) -> Outcome<S>>(score: F) -> Function<F> {
    Function(score)
}

pub fn id(context: &Context, node: Node) -> i64 {
    let Some(Id::Integer(id)) = context.id(node) else { panic!("node {node} has no integer id") };
    id as i64
}

/// Scores with ties, exceptions on seen and unseen pairs, and a base of each kind in turn.
#[derive(Clone)]
struct Patchwork {
    sparse: bool,
    arrivals: BTreeMap<Node, i64>,
}

/// The largest merges neighbouring bases.
fn bias(interval: u64, src: i64) -> f64 {
    if interval.is_multiple_of(7) { 0.0 } else { [0.0, 1.0, -0.5, 2f64.powi(54)][src as usize % 4] }
}

fn patchwork(interval: u64, (src, dst): brute::Pair, arrivals: i64) -> (f64, Option<f64>) {
    let base = match interval % 7 {
        0 => 1.0,
        1 => ((dst + interval as i64) % 4) as f64,
        4 => (arrivals % 4) as f64,
        5 | 6 => ((arrivals + interval as i64 / 7) % 3) as f64,
        _ => (arrivals % 5) as f64 - 2.0,
    };
    (base, ((src + 2 * dst) % 3 == 0).then(|| -(((src + dst) % 4) as f64) + 1.0))
}

impl Patchwork {
    fn parts(&self, context: &Context, src: Node, dst: Node) -> (f64, Option<f64>) {
        patchwork(
            context.interval(),
            (id(context, src), id(context, dst)),
            self.arrivals.get(&dst).copied().unwrap_or(0),
        )
    }
}

impl Model for Patchwork {
    type Score = f64;

    fn observe(&mut self, events: &Events, _: &History) -> Outcome {
        events.dst.iter().for_each(|&dst| *self.arrivals.entry(dst).or_default() += 1);
        Ok(())
    }

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [f64]) -> Outcome {
        for (score, pair) in scores.iter_mut().zip(pairs) {
            let (base, exception) = self.parts(context, pair.src, pair.dst);
            *score = exception.unwrap_or(base + bias(context.interval(), id(context, pair.src)));
        }
        Ok(())
    }

    fn shape(&mut self, context: &Context) -> Outcome<Shape<f64>> {
        Ok(match context.interval() % 7 {
            _ if !self.sparse => Shape::Opaque,
            0 => Shape::Sparse(Base::Constant(1.0)),
            1 => Shape::Sparse(Base::ByInterval),
            4 if context.interval() % 2 == 1 => Shape::Opaque,
            4 => Shape::Sparse(Base::ByEpoch(0)),
            5 | 6 => Shape::Sparse(Base::ByEpoch(1 + context.interval() / 7)),
            _ => Shape::Sparse(Base::ByEvents),
        })
    }

    fn base(&mut self, context: &Context, destinations: &[Node], scores: &mut [f64]) -> Outcome {
        scores.iter_mut().zip(destinations).for_each(|(score, &dst)| *score = self.parts(context, dst, dst).0);
        Ok(())
    }

    fn bias(&mut self, context: &Context, src: Node) -> Outcome<f64> {
        Ok(bias(context.interval(), id(context, src)))
    }

    fn exceptions(&mut self, context: &Context, src: Node, scores: &mut Vec<(Node, f64)>) -> Outcome {
        scores
            .extend((0..context.nodes() as Node).rev().filter_map(|dst| Some((dst, self.parts(context, src, dst).1?))));
        Ok(())
    }
}

#[test]
fn sparse_and_opaque_models_equal_brute_force_under_any_cap() {
    for seed in 0..80 {
        let case = Case::new(seed, 300, 25);
        let caps = pick(&mut rng(seed), &["", "tile=1", "tile=7 score-memory=0", "tile=60", "score-memory=0"]);
        let settings = format!("{} workers={} {caps}", case.settings, 1 + seed % 3);
        let model = |sparse| Patchwork { sparse, arrivals: BTreeMap::new() };
        let mut evaluation =
            evaluation(batch(&case.events), &settings).model("sparse", model(true)).model("opaque", model(false));
        if seed % 5 == 0 {
            evaluation = evaluation.single_model("single", model(true));
        }
        let want = brute::exhaustive(&case.intervals, |interval| {
            let number = case.intervals.iter().position(|other| other.first_row == interval.first_row).unwrap();
            move |(src, dst)| {
                let arrivals = interval.visible.iter().filter(|event| event.1 == dst).count();
                let (base, exception) = patchwork(number as u64, (src, dst % OTHER_SIDE), arrivals as i64);
                exception.unwrap_or(base + bias(number as u64, src))
            }
        });
        for result in evaluation.run().unwrap().results {
            assert_includes(&json(&result), &want, &format!("seed {seed}, {settings}: {}", result.model));
        }
    }
}

/// Source 0 meets destinations 1 to 21, and then 5 again.
fn one_query() -> RecordBatch {
    batch(&(1..=21).chain([5]).zip(0..).map(|(dst, time)| (0, dst, time)).collect::<Vec<_>>())
}

#[test]
fn a_constant_score_ranks_in_the_middle() {
    let signed_zeros = function(|_, pair| Ok(if pair.dst % 2 == 0 { 0.0f32 } else { -0.0 }));
    let report = evaluation(one_query(), "test-from=21").model("constant", signed_zeros).run().unwrap();
    let all = &report.results[0].summary.metrics.all;
    assert_eq!((all.negatives, all.auc, all.tied), (20, Some(0.5), Some(1.0)));
    assert!((all.mrr.unwrap() - 1.0 / 11.0).abs() < 1e-15);
}

#[test]
fn integer_scores_stay_distinct_beyond_floats() {
    let model = function(|context, pair| Ok(i64::MAX - 100 + id(context, pair.dst)));
    let report = evaluation(one_query(), "test-from=21").model("huge", model).run().unwrap();
    assert_eq!(report.results[0].summary.metrics.all.auc, Some(4.0 / 20.0));
}

#[test]
fn nan_names_the_model_and_the_pair() {
    let model = function(|context, pair| Ok(if id(context, pair.dst) == 13 { f64::NAN } else { 1.0 }));
    let error = evaluation(one_query(), "test-from=21").model("mine", model).run().unwrap_err();
    assert_mentions(error, &["model mine", "(0, 13)", "NaN"]);
}

#[test]
fn a_failing_or_panicking_model_ends_the_run_on_every_worker() {
    let events = batch(&stream(&mut rng(1), 2000, 30));
    for workers in [1, 4] {
        let run = |model| {
            evaluation(events.clone(), &format!("batch=5 workers={workers} model=recency"))
                .model("mine", model)
                .run()
                .unwrap_err()
        };
        let failing = |panics: bool| {
            function(move |context, pair| match context.interval() > 9 && pair.src == 0 {
                true if panics => panic!("boom"),
                true => Err(std::io::Error::other("out of luck").into()),
                false => Ok(0.0),
            })
        };
        let Error::Model { name, source } = run(failing(false)) else { panic!("not a model's error") };
        assert!(name == "mine" && source.is::<std::io::Error>());
        assert_mentions(run(failing(true)), &["model mine", "boom"]);
    }
}

#[test]
fn a_model_that_changes_its_mind_is_refused_when_asked_twice() {
    let calls = Arc::new(AtomicI64::new(0));
    let model = function(move |_, _| Ok(calls.fetch_add(1, Ordering::Relaxed)));
    let error = evaluation(one_query(), "test-from=21 score-memory=0").model("fickle", model).run().unwrap_err();
    assert_mentions(error, &["model fickle", "asked twice"]);
}

/// Each list of exceptions differs from the one before.
#[derive(Clone)]
struct Restless(i64);

impl Model for Restless {
    type Score = i64;

    fn observe(&mut self, _: &Events, _: &History) -> Outcome {
        Ok(())
    }

    fn score(&mut self, _: &Context, _: &[Pair], _: &mut [i64]) -> Outcome {
        Ok(())
    }

    fn shape(&mut self, _: &Context) -> Outcome<Shape<i64>> {
        Ok(Shape::Sparse(Base::Constant(0)))
    }

    fn exceptions(&mut self, _: &Context, _: Node, scores: &mut Vec<(Node, i64)>) -> Outcome {
        self.0 += 1;
        scores.push((1, self.0));
        Ok(())
    }
}

#[test]
fn exceptions_that_change_are_refused_when_asked_twice() {
    let events: Vec<Event> = (0..3000).map(|time| (time % 500, 600 + time % 7, time)).collect();
    let run = |cap: &str| {
        evaluation(batch(&events), &format!("intervals=1 workers=1 {cap}")).model("restless", Restless(0)).run()
    };
    assert!(run("").is_ok());
    assert_mentions(run("score-memory=0").unwrap_err(), &["restless", "asked twice"]);
}

#[test]
fn cancelling_ends_the_run() {
    let control = Control::default();
    let handle = control.clone();
    let model = function(move |_, _| {
        handle.cancel();
        Ok(0)
    });
    let outcome = evaluation(batch(&stream(&mut rng(1), 2000, 30)), "batch=1 workers=3")
        .control(control)
        .model("stop", model)
        .run();
    assert!(matches!(outcome, Err(Error::Interrupted)));
}

#[test]
fn the_order_of_pairs_says_nothing_of_their_labels() {
    for negatives in ["exhaustive", "random:k=5", "historical:k=2"] {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        let model = function(move |context, pair| {
            log.lock().unwrap().push((context.interval(), pair));
            Ok(0)
        });
        let settings = format!("destinations=all positives=events workers=1 negatives={negatives}");
        evaluation(batch(&stream(&mut rng(3), 500, 30)), &settings).model("spy", model).run().unwrap();
        let asked = asked.lock().unwrap();
        assert!(asked.len() > 100 && asked.is_sorted_by(|a, b| a < b), "{negatives}");
    }
}

/// Keeps what it is shown.
#[derive(Clone)]
pub struct Recorder(pub Needs, pub Arc<Mutex<Vec<Events>>>);

impl Model for Recorder {
    type Score = i64;

    fn needs(&self) -> Needs {
        self.0
    }

    fn observe(&mut self, events: &Events, _: &History) -> Outcome {
        self.1.lock().unwrap().push(events.clone());
        Ok(())
    }

    fn score(&mut self, _: &Context, _: &[Pair], _: &mut [i64]) -> Outcome {
        Ok(())
    }
}

#[test]
fn weights_labels_and_features_follow_their_events_to_models_that_ask() {
    let times = || (0..100).rev();
    let vectors =
        ListArray::from_iter_primitive::<Float64Type, _, _>(times().map(|time| Some([Some(time as f64), Some(0.5)])));
    let table = RecordBatch::try_from_iter([
        ("src", integers(times().map(|time| time % 7))),
        ("dst", integers(times().map(|time| time % 5))),
        ("time", integers(times())),
        ("weight", Arc::new(Float32Array::from_iter_values(times().map(|time| time as f32 / 2.0))) as ArrayRef),
        ("label", integers(times().map(|time| time % 2))),
        ("vector", Arc::new(vectors)),
    ]);
    for asks in [true, false] {
        let shown = Arc::new(Mutex::new(Vec::new()));
        let model = Recorder(Needs { weights: asks, labels: asks, features: asks, ..Needs::default() }, shown.clone());
        evaluation(table.as_ref().unwrap().clone(), "undirected=true features=vector,label")
            .single_model("recorder", model)
            .run()
            .unwrap();
        let shown = shown.lock().unwrap();
        assert_eq!(shown.iter().map(Events::len).sum::<usize>(), 185);
        for events in shown.iter() {
            let times = events.time.iter().filter(|_| asks);
            assert!(events.weights.iter().copied().eq(times.clone().map(|&time| time as f64 / 2.0)));
            assert!(events.labels.iter().copied().eq(times.clone().map(|time| (time % 2) as f64)));
            assert!(events.features.iter().copied().eq(times.flat_map(|&time| [time as f32, 0.5, (time % 2) as f32])));
        }
    }
}
