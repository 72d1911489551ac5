//! The five neural models: what they learn, what they must not see, and their files.

use std::sync::Arc;

use arrow_array::Float64Array;
use edgetide::{Control, Error};
use rand::RngExt;
use serde_json::Value;

use crate::learned::{assert_the_future_is_unseen, conversations, summary};
use crate::live::{csv, lines_of, live, parsed, with_input};
use crate::support::*;

/// Each at its smallest, with more settings after a comma.
fn small(more: &str) -> [String; 5] {
    ["jodie:", "dyrep:neighbours=3,", "tgat:neighbours=3,", "tgn:neighbours=3,", "cawn:walks=12,"]
        .map(|model| format!("{model}width=16,rate=0.01,{more}"))
}

fn all(prefix: &str, more: &str) -> String {
    small(more).map(|model| format!(" {prefix}{model}")).concat()
}

fn intervals(report: &Value) -> Vec<&Value> {
    report["results"].as_array().unwrap().iter().map(|result| &result["intervals"]).collect()
}

#[test]
fn each_learns_a_planted_pattern_and_nothing_from_noise() {
    // A desk answers one of those who have asked it, of whom there are ten at a time.
    let (rng, mut relay, mut waiting) = (&mut rng(0), Vec::<Event>::new(), Vec::new());
    for time in 0..4000 {
        let (desk, asker) = (rng.random_range(0..3), rng.random_range(3..200));
        relay.push(if waiting.len() < 10 {
            waiting.push(asker);
            (asker, desk, time)
        } else {
            (desk, waiting.swap_remove(rng.random_range(0..10)), time)
        });
    }
    let noise: Vec<Event> = (0..4000).map(|time| (rng.random_range(0..200), rng.random_range(0..200), time)).collect();
    let settings = format!("batch=1 negatives=random:k=5 {}", all("model=", "epochs=2"));
    let [relay, noise] = [relay, noise].map(|events| json(&run(&events, &settings)));
    for model in 0..5 {
        let [learnt, guessed] = [&relay, &noise].map(|report| summary(report, model, "auc"));
        assert!(learnt > 0.9 && (guessed - 0.5).abs() < 0.06, "model {model}: {learnt} and {guessed}");
    }
}

#[test]
fn tiles_equal_pairs_and_a_stream_equals_the_replay() {
    let events = conversations(1, 1500, 150);
    let settings =
        format!("every=50 test-from=1250 negatives=exhaustive negatives=random:k=9999 {}", all("model=", "epochs=1"));
    let report = json(&run(&events, &format!("{settings} workers=1")));
    for (model, slice) in (0..5).flat_map(|model| ["all", "seen", "unseen"].map(|slice| (model, slice))) {
        let [tiled, paired] = [0, 1].map(|kind| &report["results"][2 * model + kind]["summary"][slice]);
        assert!(tiled["mrr"] == paired["mrr"] && tiled["tied"] == paired["tied"], "model {model}, {slice}");
    }
    let streamed = live(&mut rng(0), &events, &format!("{settings} workers=3 tile=70 score-memory=0"), "");
    assert!(streamed.unwrap().0 == lines_of(&report, 0));
    evaluation(batch(&events), &format!("test-from=1400 {}", all("model=", "epochs=1"))).check().unwrap();
}

#[test]
fn tiles_change_no_score_with_many_features() {
    let (plain, rng) = (batch(&conversations(1, 500, 300)), &mut rng(0));
    let values = Arc::new((0..500 * 300).map(|_| Some(rng.random::<f64>())).collect::<Float64Array>());
    let item = Arc::new(arrow_schema::Field::new_list_field(arrow_schema::DataType::Float64, true));
    let table =
        with_column(&plain, "features", Arc::new(arrow_array::FixedSizeListArray::new(item, 300, values, None)));
    let settings = format!("model={} model={}", small("epochs=1")[3], small("epochs=1")[4]);
    let [whole, cut] =
        ["", "tile=9"].map(|more| json(&evaluation(table.clone(), &format!("{settings} {more}")).run().unwrap()));
    assert!(whole == cut);
}

#[test]
fn rewriting_the_future_changes_no_score() {
    small("epochs=1").iter().for_each(|model| assert_the_future_is_unseen(1500, 60, model));
}

#[test]
fn a_saved_model_scores_the_same_and_a_damaged_one_is_refused() {
    let (events, folder) = (conversations(2, 1200, 30), Folder::new());
    let path = folder.path("model.json").display().to_string();
    for model in small("epochs=1,negatives=mixed") {
        let load = format!("model={}:load={path}", model.split(':').next().unwrap());
        let [saved, loaded] = [&format!("model={model},save={path}"), &load].map(|model| json(&run(&events, model)));
        assert!(intervals(&saved) == intervals(&loaded), "{model}");
        let refusal = evaluation(batch(&events), &format!("{load} test-from=700")).run().unwrap_err();
        assert_mentions(refusal, &["fitted on these same events"]);
        let refusal = evaluation(batch(&events), &format!("{load} setting=inductive")).run().unwrap_err();
        assert_mentions(refusal, &["knows the held-out nodes"]);
        let whole = std::fs::read_to_string(&path).unwrap();
        for (old, new) in
            [("\"width\":16", "\"width\":32"), ("\"values\":[", "\"values\":[0,"), ("\"span\":", "\"span\":-")]
        {
            std::fs::write(&path, whole.replacen(old, new, 1)).unwrap();
            assert_mentions(evaluation(batch(&events), &load).run().unwrap_err(), &["damaged"]);
        }
    }
}

#[test]
fn they_resume_from_a_checkpoint_while_they_forget() {
    let (folder, input) = (Folder::new(), csv(&conversations(3, 2400, 700)));
    let flags = format!("- --every 50 --test-from 1200 --forget-after 600 {}", all("-m ", "epochs=1"));
    let stream = format!("stream {flags} --checkpoint state --out out.jsonl");
    for share in [30, 70] {
        succeed(&mut with_input(&folder, &format!("{stream} --drain"), &input[..input.len() * share / 100]));
    }
    succeed(&mut with_input(&folder, &stream, &input));
    let report = parsed(&succeed(&mut with_input(&folder, &format!("eval {flags} --json"), &input)));
    assert!(parsed(&std::fs::read_to_string(folder.path("out.jsonl")).unwrap()) == lines_of(&report[0], 0));
}

#[test]
fn they_read_features_and_weights() {
    // A marked event's destination is written to again at once, another's is not, and nothing else tells which are marked.
    let (rng, mut rows) = (&mut rng(4), Vec::<(Event, f64)>::new());
    for time in 0..3000 {
        let last = rows.last().map_or((10, 0.0), |(event, mark)| (event.1, *mark));
        let dst = if last.1 > 0.0 { last.0 } else { 10 + (last.0 - 10 + rng.random_range(1..6)) % 6 };
        rows.push(((rng.random_range(0..9), dst, time), pick(rng, &[1e3, -1e3])));
    }
    let table = |name| {
        let plain = batch(&rows.iter().map(|row| row.0).collect::<Vec<_>>());
        let marks = Arc::new(rows.iter().map(|row| Some(row.1)).collect::<Float64Array>()) as _;
        with_column(&plain, name, marks)
    };
    let scores =
        |name, more| json(&evaluation(table(name), &format!("batch=1 {}", all("model=", more))).run().unwrap());
    let blind = scores("features", "epochs=2,features=false");
    for report in ["features", "weight"].map(|name| scores(name, "epochs=2")) {
        for model in 0..5 {
            assert!(summary(&report, model, "mrr") > summary(&blind, model, "mrr") + 0.02, "model {model}");
        }
    }
    let folder = Folder::new();
    let path = folder.path("tgn.json").display().to_string();
    evaluation(table("features"), &format!("model={},save={path}", small("epochs=1")[3])).run().unwrap();
    let refusal = evaluation(batch(&conversations(4, 100, 9)), &format!("model=tgn:load={path}")).run().unwrap_err();
    assert_mentions(refusal, &["fitted with 1 feature(s) an event, and these have 0"]);
}

#[test]
fn any_protocol_and_a_past_too_short_to_learn_from_give_results() {
    for seed in 0..20 {
        let case = crate::exhaustive::Case::new(seed, [50, 300][seed as usize / 10], 12);
        let model = &small("epochs=1")[seed as usize % 5];
        let report = json(&run(&case.events, &format!("{} model={model} model=recency", case.settings)));
        let [own, other] = [0, 1].map(|model| &report["results"][model]["summary"]["all"]["negatives"]);
        assert_eq!(own, other, "seed {seed}");
    }
    assert_mentions(run(&conversations(8, 30, 5), "model=cawn").warnings.concat(), &["cawn", "too short a past"]);
}

#[test]
fn bad_settings_are_refused_and_training_can_be_cancelled() {
    for (model, message) in [
        ("tgn:width=20", "a multiple of 16"),
        ("tgn:epochs=0", "epochs must be a whole number from 1"),
        ("tgn:rate=nan", "rate must be a number"),
        ("tgn:walks=4", "there is no setting walks"),
        ("tgn:save=same.json -m jodie:save=./same.json", "two models would be saved"),
        ("cawn:negatives=all", "random or mixed"),
    ] {
        assert_mentions(fail(&mut command(&format!("eval {SAMPLE} -m {model}")), 2), &[message]);
    }
    let (control, evaluation) = (Control::default(), evaluation(batch(&conversations(9, 30_000, 300)), "model=tgn"));
    std::thread::scope(|scope| {
        let running = scope.spawn(|| evaluation.control(control.clone()).run());
        crate::live::eventually(|| control.progress().stage == "training");
        control.cancel();
        assert!(matches!(running.join().unwrap(), Err(Error::Interrupted)));
    });
}

#[test]
fn the_study_trains_once_for_each_setting_and_resumes() {
    let (folder, input) = (Folder::new(), csv(&conversations(5, 900, 40)));
    let models = format!("-m {} -m {} -m ranker", small("epochs=1")[0], small("epochs=1")[3]);
    let study = |input: &str| {
        let output = with_input(&folder, &format!("eval - --dataflow study {models} --json"), input).output().unwrap();
        assert!(output.status.success());
        (output.stdout, String::from_utf8(output.stderr).unwrap().matches("reuses the fit").count())
    };
    let fits = || folder.path("study-fits").read_dir().unwrap().map(|file| file.unwrap().path()).collect::<Vec<_>>();
    let (whole, reused) = study(&input);
    assert_eq!((reused, fits().len(), whole.iter().filter(|&&byte| byte == b'\n').count()), (0, 6, 2));
    std::fs::remove_file(fits().into_iter().max().unwrap()).unwrap();
    std::fs::write(fits().into_iter().min().unwrap(), "{").unwrap();
    assert!(study(&input) == (whole, 4));
    assert_eq!(study(&csv(&conversations(6, 900, 40))).1, 0);
}
