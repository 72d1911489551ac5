//! The ranker: what it learns, what it must not see, and its files.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Float64Array, RecordBatch};
use edgetide::{Control, Error, Predict};
use rand::RngExt;
use serde_json::Value;

use crate::live::{csv, lines_of, live, parsed, replayed, with_input};
use crate::support::*;

/// Enough destinations that only some are near a source.
const MANY: i64 = 6000;

/// A third of the events answer a recent one, a third go to a popular node, and the rest go anywhere.
pub fn conversations(seed: u64, count: usize, nodes: i64) -> Vec<Event> {
    let (rng, mut events) = (&mut rng(seed), Vec::<Event>::new());
    for time in 0..count {
        let (src, dst, _) = match rng.random_range(0..3) {
            0 if time > 400 => events[time - rng.random_range(100..400)],
            1 => (rng.random_range(0..20), rng.random_range(0..nodes), 0),
            _ => (rng.random_range(0..nodes), rng.random_range(0..nodes), 0),
        };
        events.push((dst, src, time as i64));
    }
    events
}

pub fn summary(report: &Value, model: usize, metric: &str) -> f64 {
    report["results"][model]["summary"]["all"][metric].as_f64().unwrap()
}

#[test]
fn it_beats_the_baselines_on_a_planted_pattern_and_says_why() {
    let models = "model=ranker model=reciprocal model=popularity model=heuristic";
    let report = json(&run(&conversations(0, 6000, 500), &format!("{models} every=50")));
    for (baseline, metric) in (1..4).flat_map(|baseline| [(baseline, "ap"), (baseline, "mrr")]) {
        assert!(summary(&report, 0, metric) > summary(&report, baseline, metric), "{metric} of model {baseline}");
    }
    let features = report["results"][0]["features"].as_array().unwrap();
    assert!(features[..2].iter().any(|feature| feature["name"] == "reverse pair's history"), "{features:?}");
    assert!((features.iter().map(|feature| feature["importance"].as_f64().unwrap()).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn on_structureless_events_the_auc_is_a_half() {
    for (nodes, cut) in [(150, "batch=1"), (150, "intervals=10"), (2500, "intervals=10")] {
        let rng = &mut rng(nodes as u64);
        let events: Vec<Event> =
            (0..12_000).map(|time| (rng.random_range(0..nodes), rng.random_range(0..nodes), time)).collect();
        let report = json(&run(&events, &format!("model=ranker {cut}")));
        // Four standard errors, for 1,800 positives.
        assert!(
            (summary(&report, 0, "auc") - 0.5).abs() < 0.03,
            "{nodes} nodes, {cut}: {}",
            summary(&report, 0, "auc")
        );
    }
}

#[test]
fn near_and_far_pairs_get_their_true_probability() {
    let (rng, folder, nodes) = (&mut rng(3), Folder::new(), 2500);
    let events: Vec<Event> =
        (0..12_000).map(|time| (rng.random_range(0..nodes), rng.random_range(0..nodes), time)).collect();
    let sources = events[..20].iter().map(|event| format!("{}\n", event.0)).collect::<String>();
    let what = Predict {
        top: 9999,
        sources: Some(folder.file("sources.csv", format!("node\n{sources}"))),
        ..Predict::default()
    };
    let mut scores = Vec::<f64>::new();
    let take = |batch: RecordBatch| {
        scores.extend(batch["score"].as_primitive::<Float64Type>().values());
        Ok(())
    };
    evaluation(batch(&events), "model=ranker:ahead=500").predict(&what, take).unwrap();
    // A source has 0.2 events an interval, and so 1.1 if it has any. Far pairs are most of them, and near ones the rest.
    scores.sort_by(f64::total_cmp);
    for score in [1, 5, 9].map(|tenths| scores[scores.len() * tenths / 10]) {
        assert!((score - (1.1 / nodes as f64).ln()).abs() < 0.4, "{score}");
    }
}

pub fn assert_the_future_is_unseen(count: usize, nodes: i64, model: &str) {
    let (events, folder, rng) = (conversations(1, count, nodes), Folder::new(), &mut rng(1));
    let (test_from, rewritten_from) = (count - 600, count - 300);
    let mut rewritten = events[..rewritten_from + 50].to_vec();
    rewritten[rewritten_from..].iter_mut().for_each(|event| event.1 = rng.random_range(0..2 * nodes));
    let flags = format!("- --every 100 --test-from {test_from} -m {model}");
    let [(own, own_scores), (other, other_scores)] = [&events, &rewritten].map(|events| {
        let report = parsed(&succeed(&mut with_input(&folder, &format!("eval {flags} --json"), csv(events))));
        let forecasts = format!("stream {flags} --predictions top.jsonl --top 30");
        succeed(&mut with_input(&folder, &forecasts, csv(events)));
        let mut forecasts = parsed(&std::fs::read_to_string(folder.path("top.jsonl")).unwrap());
        std::fs::remove_file(folder.path("top.jsonl")).unwrap();
        // Those of the first rewritten interval are among them.
        forecasts.retain(|row| row["start"].as_u64() <= Some(rewritten_from as u64));
        (lines_of(&report[0], 0), forecasts)
    });
    assert!(own[..3] == other[..3] && own[3] != other[3]);
    assert!(own_scores == other_scores && own_scores.len() > 3000);
}

#[test]
fn rewriting_the_future_changes_no_score() {
    assert_the_future_is_unseen(3000, 60, "ranker:refit=200");
    assert_the_future_is_unseen(7000, MANY, "ranker");
}

#[test]
fn on_a_large_graph_its_shape_equals_its_pairs_and_a_stream_equals_the_replay() {
    let events = conversations(2, 7000, MANY);
    let settings = "model=ranker every=10 test-from=6900 negatives=exhaustive negatives=random:k=99999";
    let report = json(&run(&events, &format!("{settings} workers=1")));
    for slice in ["all", "seen", "unseen"] {
        let [shaped, paired] = [0, 1].map(|kind| &report["results"][kind]["summary"][slice]);
        assert!(shaped["mrr"] == paired["mrr"] && shaped["tied"] == paired["tied"], "{slice}");
    }
    assert!(summary(&report, 0, "auc") > 0.7);
    assert_eq!(live(&mut rng(0), &events, &format!("{settings} workers=3"), "").unwrap().0, lines_of(&report, 0));
    evaluation(batch(&events), "model=ranker every=50 test-from=6900").check().unwrap();
}

#[test]
fn a_large_graph_resumes_from_a_checkpoint_while_it_forgets() {
    let (folder, input) = (Folder::new(), csv(&conversations(3, 9000, MANY)));
    let flags = "- --every 20 --test-from 8000 --forget-after 6000 -m ranker";
    let stream = format!("stream {flags} --checkpoint state --out out.jsonl");
    for share in [50, 92, 96] {
        succeed(&mut with_input(&folder, &format!("{stream} --drain"), &input[..input.len() * share / 100]));
    }
    succeed(&mut with_input(&folder, &stream, &input));
    let report = parsed(&succeed(&mut with_input(&folder, &format!("eval {flags} --json"), &input)));
    assert!(parsed(&std::fs::read_to_string(folder.path("out.jsonl")).unwrap()) == lines_of(&report[0], 0));
}

#[test]
fn the_seed_and_the_schedule_decide_the_fits() {
    let events = conversations(4, 2500, 60);
    let scores = |more: &str| {
        let lines = replayed(&events, &format!("every=100 test-from=2100 {more}"));
        lines.iter().map(|line| line["all"].clone()).collect::<Vec<_>>()
    };
    let (frozen, refitted) = (scores("model=ranker"), scores("model=ranker:refit=1150"));
    assert!(frozen[..2] == refitted[..2] && frozen[2] != refitted[2]);
    assert_eq!(refitted[2], scores("model=ranker:refit=100")[2]);
    assert_ne!(frozen, scores("model=ranker seed=1"));
}

#[test]
fn a_refit_takes_corrections_in() {
    let (events, folder) = (conversations(5, 2000, 60), Folder::new());
    let is_wrong = |event: &Event| event.2 > 1000 && event.2 < 1600 && event.2 % 3 == 0;
    let retractions = events.iter().filter(|event| is_wrong(event)).map(|&event| (event, Some(1750)));
    let mut rows: Vec<_> = events.iter().map(|&event| (event, None)).chain(retractions).collect();
    rows.sort_by_key(|(event, at)| at.unwrap_or(event.2));
    let flags = "eval - --every 100 --test-from 1600 -m ranker:refit=900 --json";
    let corrected =
        succeed(&mut with_input(&folder, &format!("{flags} --corrections 900"), crate::revised::csv_of(&rows)));
    let right: Vec<Event> = events.iter().copied().filter(|event| !is_wrong(event)).collect();
    let [corrected, plain] = [corrected, succeed(&mut with_input(&folder, flags, csv(&right)))]
        .map(|report| lines_of(&parsed(&report)[0], 0));
    assert!(corrected[2..] == plain[2..] && corrected[0] != plain[0]);
}

#[test]
fn a_saved_model_scores_the_same_and_never_on_what_it_was_fitted_on() {
    let (events, folder) = (conversations(6, 2500, 60), Folder::new());
    let path = folder.path("model, saved.json").display().to_string();
    let with = |model: &str, settings: &str| {
        let options = edgetide::Options { model: vec![model.to_owned()], ..options(settings) };
        let table = batch(&events);
        let batches = arrow_array::RecordBatchIterator::new([Ok(table.clone())], table.schema());
        edgetide::Evaluation::new(edgetide::Plan::new(options)?).events(batches).run()
    };
    let (save, load) = (format!("ranker:save={path}"), format!("ranker:load={path}"));
    let [saved, loaded] = [&save, &load].map(|model| json(&with(model, "").unwrap())["results"][0].clone());
    assert!(["summary", "intervals", "features"].iter().all(|part| saved[part] == loaded[part]));
    for more in ["", "holdout=0.1", "undirected=true", "bipartite=true", "forget-after=300"] {
        let refusal = with(&load, &format!("test-from=1500 {more}")).unwrap_err();
        assert_mentions(refusal, &["fitted on these same events", "--test-from"]);
    }
    let plain = folder.file("plain.json", std::fs::read(&path).unwrap()).display().to_string();
    let others = |count| conversations(7, count, 60);
    assert_eq!(
        json(&run(&others(1000), &format!("model=ranker:load={plain}")))["results"][0]["features"],
        saved["features"]
    );
    // The first interval starts before the fit's last event, but has only later ones.
    assert!(with(&load, "every=1000 test-from=2125").is_ok());
    // A past that is too short replaces neither the weights nor their file.
    let kept = run(&others(40), &format!("model=ranker:load={plain},save={plain},refit=2"));
    assert!(kept.warnings.is_empty() && std::fs::read(&plain).unwrap() == std::fs::read(&path).unwrap());

    let whole = std::fs::read_to_string(&path).unwrap();
    let damaged = [
        (whole[..whole.len() / 2].to_owned(), "not a whole model"),
        (whole.replacen("\"format\":1", "\"format\":2", 1), "upgrade edgetide"),
        (whole.replacen("\"model\":\"ranker\"", "\"model\":\"other\"", 1), "holds the model \"other\""),
        (whole.replacen("\"low\":[", "\"low\":[0,", 1), "damaged"),
        (whole.replacen("\"splits\":[[0,", "\"splits\":[[999,", 1), "damaged"),
        (whole.replacen("\"fan\":", "\"fan\":99999", 1), "damaged"),
        (whole.replacen("\"plain\":", "\"calendar\":", 1), "dates"),
    ];
    for (contents, message) in damaged {
        std::fs::write(&path, contents).unwrap();
        assert_mentions(with(&load, "").unwrap_err(), &[message]);
    }
    std::fs::write(&path, "src,dst,time\n").unwrap();
    assert_mentions(with(&save, "").unwrap_err(), &["will not replace it"]);
    assert_mentions(with("ranker:refit=1h", "").unwrap_err(), &["refit", "plain numbers"]);
}

#[test]
fn a_forecast_of_an_empty_interval_changes_no_metric() {
    let mut events = conversations(7, 1200, 40);
    events[800..].iter_mut().for_each(|event| event.2 += 30);
    for model in ["ranker", "ranker:ahead=7"] {
        let (folder, flags) = (Folder::new(), format!("stream - --every 10 --test-from 800 -m {model}"));
        let [plain, forecast] = ["", "--predictions top.jsonl"]
            .map(|more| succeed(&mut with_input(&folder, &format!("{flags} {more}"), csv(&events))));
        assert!(plain == forecast && !plain.is_empty(), "{model}");
    }
}

#[test]
fn it_reads_weights() {
    // An event that was rated well is repeated, and nothing else tells which were.
    let (rng, mut rows) = (&mut rng(7), Vec::<(Event, f64)>::new());
    for time in 0..4000 {
        rows.push(match rows.len().checked_sub(100).map(|earlier| rows[earlier]) {
            Some(((src, dst, _), 5.0)) => ((src, dst, time), -5.0),
            _ => ((rng.random_range(0..30), rng.random_range(0..300), time), pick(rng, &[5.0, -5.0])),
        });
    }
    let plain = batch(&rows.iter().map(|row| row.0).collect::<Vec<_>>());
    let weights = Arc::new(rows.iter().map(|row| Some(row.1)).collect::<Float64Array>()) as _;
    let weighted = with_column(&plain, "weight", weights);
    let [plain, weighted] = [plain, weighted].map(|table| json(&evaluation(table, "model=ranker").run().unwrap()));
    assert!(summary(&weighted, 0, "ap") > summary(&plain, 0, "ap") + 0.1);
}

#[test]
fn any_protocol_and_a_past_too_short_to_learn_from_give_results() {
    for seed in 0..60 {
        let case = crate::exhaustive::Case::new(seed, [50, 90, 150][seed as usize % 3], 12);
        let report = json(&run(&case.events, &format!("{} model=ranker model=recency", case.settings)));
        let [own, other] = [0, 1].map(|model| &report["results"][model]["summary"]["all"]["negatives"]);
        assert_eq!(own, other, "seed {seed}");
    }
    let report = run(&conversations(8, 30, 5), "model=ranker");
    assert_mentions(report.warnings.concat(), &["ranker", "too short a past"]);
}

#[test]
fn training_shows_progress_and_can_be_cancelled() {
    let (control, evaluation) = (Control::default(), evaluation(batch(&conversations(9, 30_000, 300)), "model=ranker"));
    std::thread::scope(|scope| {
        let running = scope.spawn(|| evaluation.control(control.clone()).run());
        crate::live::eventually(|| control.progress().stage == "training");
        control.cancel();
        assert!(matches!(running.join().unwrap(), Err(Error::Interrupted)));
    });
}
