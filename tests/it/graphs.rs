//! The jobs of `edgetide graph`, and their embeddings as link predictors.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, Float64Array};
use edgetide::Control;
use edgetide::graph::{Findings, Job};
use rand::RngExt;

use crate::learned::{assert_the_future_is_unseen, summary};
use crate::live::{csv, lines_of, live, parsed, with_input};
use crate::support::*;

const SMALL: &str = "dimensions=20 walks=4 length=12 window=3 noise=3 rate=0.05";
pub const NODES: usize = 300;
pub const GROUPS: usize = 10;

/// Most pairs lie within a group, which is a node's number modulo ten.
pub fn grouped(seed: u64, count: usize) -> Vec<Event> {
    let rng = &mut rng(seed);
    let event = |time| {
        let (src, other) = (rng.random_range(0..NODES), rng.random_range(0..NODES));
        let dst = if rng.random_bool(0.95) { other - other % GROUPS + src % GROUPS } else { other };
        (src as i64, dst as i64, time)
    };
    (0..count as i64).map(event).collect()
}

/// A folder with `edges.csv`, and with `nodes.csv` as `cell` gives it for each node and each of three columns.
pub fn folder(mut cell: impl FnMut(usize, usize) -> String) -> Folder {
    let folder = Folder::new();
    let edge = |(src, dst, _): Event| format!("{src},{dst},\"[{}, {}]\"\n", src % 2, 1 - src % 2);
    folder.file("edges.csv", format!("src,dst,context\n{}", String::from_iter(grouped(0, 2400).into_iter().map(edge))));
    let row = |node| format!("{node},{},{},{},group {}\n", cell(node, 0), cell(node, 1), cell(node, 2), node % GROUPS);
    folder.file("nodes.csv", format!("node,a,b,c,label\n{}", String::from_iter((0..NODES + 1).map(row))));
    folder
}

fn by_group(node: usize, column: usize) -> String {
    (node % GROUPS * (column + 1) % 7).to_string()
}

/// `edges` and any other setting that ends in `.csv` or `.txt` name a file in the folder.
pub fn try_job(folder: &Folder, name: &str, settings: &str) -> edgetide::Result<Findings> {
    let mut all = BTreeMap::from([("edges", "edges.csv")]);
    all.extend(settings.split_whitespace().map(|word| word.split_once('=').unwrap()));
    let value = |text: &str| {
        if text.ends_with(".csv") || text.ends_with(".txt") {
            folder.path(text).display().to_string()
        } else {
            text.into()
        }
    };
    Job::from_settings(name, all.into_iter().map(|(name, text)| (name, [value(text)])))?.run(&Control::default())
}

fn job(folder: &Folder, name: &str, settings: &str) -> Findings {
    try_job(folder, name, &format!("{SMALL} walks=12 {settings}")).unwrap_or_else(|error| panic!("{settings}: {error}"))
}

fn vectors(findings: &Findings) -> Vec<Vec<f64>> {
    let lists = findings.table().unwrap()["vector"].as_fixed_size_list().iter().flatten();
    lists.map(|list| list.as_primitive::<Float32Type>().values().iter().map(|&value| value.into()).collect()).collect()
}

pub fn column(findings: &Findings, name: &str) -> Vec<f64> {
    let values = arrow_cast::cast(&findings.table().unwrap()[name], &arrow_schema::DataType::Float64).unwrap();
    values.as_primitive::<Float64Type>().values().to_vec()
}

fn similarity(metric: &str, one: &[f64], other: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    match metric {
        "cosine" => dot(one, other) / (dot(one, one) * dot(other, other)).sqrt(),
        "dot" => dot(one, other),
        _ => 1.0 / (1.0 + one.iter().zip(other).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()),
    }
}

#[test]
fn every_option_embeds_groups_together_with_any_number_of_workers() {
    let (folder, mut all) = (folder(by_group), Vec::new());
    let options = "seed=0 seed=1 unweighted=true fusion=1 likeness=cosine likeness=jaccard structure=minhash structure=one-hop \
                   power=2 p=4 q=0.5 feature-start=true feature-penalty=1 noise-exponent=0 epochs=2 noise=20";
    for option in options.split_whitespace() {
        let own = vectors(&job(&folder, "embed", &format!("nodes=nodes.csv workers=1 {option}")));
        let nearest = |node: usize| {
            let others = (0..NODES)
                .filter(|&other| other != node)
                .map(|other| (similarity("cosine", &own[node], &own[other]), other));
            others.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
        };
        assert!((0..NODES).filter(|&node| nearest(node) % GROUPS == node % GROUPS).count() > 280, "{option}");
        assert!(own[NODES] == [0.0; 20] && !all.contains(&own), "{option}");
        all.push(own);
    }
    assert!(all[0] == vectors(&job(&folder, "embed", "nodes=nodes.csv workers=3")));
}

#[test]
fn donors_smoothing_and_propagation_equal_their_definitions() {
    let rng = &mut rng(0);
    // Only two nodes have the last feature.
    let cells: Vec<[Option<f64>; 3]> = (0..=NODES)
        .map(|node| {
            [rng.random_bool(0.6), rng.random_bool(0.1), node < 2].map(|is_known| is_known.then(|| rng.random::<f64>()))
        })
        .collect();
    let folder =
        folder(|node, column| cells[node][column].map_or(["", "NA", "#"][node % 3].into(), |cell| cell.to_string()));
    let embedding = vectors(&job(&folder, "embed", "nodes=nodes.csv"));
    let mut neighbours = vec![std::collections::BTreeSet::new(); NODES + 1];
    for (src, dst, _) in grouped(0, 2400).into_iter().filter(|event| event.0 != event.1) {
        neighbours[src as usize].insert(dst as usize);
        neighbours[dst as usize].insert(src as usize);
    }
    for (at, name) in ["a", "b", "c"].into_iter().enumerate() {
        let known: Vec<f64> = cells.iter().filter_map(|row| row[at]).collect();
        let fill = |estimate: &dyn Fn(usize) -> f64| {
            Vec::from_iter((0..=NODES).map(|node| cells[node][at].unwrap_or_else(|| estimate(node))))
        };
        let check = |settings: &str, want: &[f64]| {
            let got = column(&job(&folder, "impute", &format!("nodes=nodes.csv {settings}")), name);
            for ((got, want), given) in got.iter().zip(want).zip(&cells) {
                assert!(
                    (got - want).abs() < 1e-4 && given[at].is_none_or(|given| given == *got),
                    "{settings}, {name}: {got} {want}"
                );
            }
        };
        for (metric, weighted) in [("cosine", false), ("dot", true), ("euclidean", true)] {
            let near = |node: usize, other: usize| similarity(metric, &embedding[node], &embedding[other]);
            let mut values = fill(&|node| {
                if node == NODES {
                    return known.iter().sum::<f64>() / known.len() as f64;
                }
                let mut donors =
                    Vec::from_iter((0..NODES).filter_map(|other| Some((near(node, other), cells[other][at]?))));
                donors.sort_by(|a, b| b.0.total_cmp(&a.0));
                donors.truncate(4);
                let is_weighted = weighted && donors[0].0 > 0.0;
                let weight = |donor: &(f64, f64)| if is_weighted { donor.0.max(0.0) } else { 1.0 };
                donors.iter().map(|donor| weight(donor) * donor.1).sum::<f64>() / donors.iter().map(weight).sum::<f64>()
            });
            let settings = format!("donors=4 metric={metric} weighted={weighted}");
            check(&settings, &values);
            for _ in 0..3 {
                values = fill(&|node| {
                    let sum = |of: &dyn Fn(usize) -> f64| {
                        neighbours[node].iter().map(|&other| near(node, other).max(0.0) * of(other)).sum::<f64>()
                    };
                    if sum(&|_| 1.0) > 0.0 {
                        0.3 * values[node] + 0.7 * sum(&|other| values[other]) / sum(&|_| 1.0)
                    } else {
                        values[node]
                    }
                });
            }
            check(&format!("{settings} smooth=graph smooth-keep=0.3 smooth-rounds=3"), &values);
        }
        let mut values = fill(&|_| 0.0);
        for _ in 0..40 {
            let share =
                |node: usize, other: usize| ((neighbours[node].len() * neighbours[other].len()) as f64).sqrt().recip();
            values = fill(&|node| neighbours[node].iter().map(|&other| share(node, other) * values[other]).sum());
        }
        check("method=propagation", &values);
    }
}

#[test]
fn imputers_beat_column_means_and_the_default_is_never_worse() {
    let errors = |folder: &Folder, more: &str| {
        let findings = job(folder, "impute", &format!("nodes=nodes.csv mask=0.4 {more}"));
        ["rmse", "baseline_rmse"].map(|name| findings.figure(name).unwrap())
    };
    let (planted, flags) = (folder(by_group), folder(|node, column| (node % GROUPS > 3 * column).to_string()));
    for (folder, more) in
        ["", "mask-by=cells", "type=int", "method=regression", "smooth=embedding", "smooth=graph smooth-observed=true"]
            .map(|more| (&planted, more))
            .into_iter()
            .chain(["type=bool", "type=bool method=regression"].map(|more| (&flags, more)))
    {
        let [own, means] = errors(folder, more);
        assert!(own < 0.6 * means, "{more}: {own} against {means}");
    }
    let rng = &mut rng(1);
    let noise = folder(|_, _| rng.random::<f64>().to_string());
    let ([own, means], [donors, _]) = (errors(&noise, ""), errors(&noise, "method=donors"));
    assert!(own <= means && donors > means);
}

#[test]
fn large_values_keep_their_last_digits_and_a_lone_node_gets_the_mean() {
    let value = |node: usize| 1.7e12 + (node % GROUPS) as f64;
    let folder = folder(|node, column| match column {
        _ if node % 3 == 0 => String::new(),
        0 => value(node).to_string(),
        _ => (1e8 * (10 + node % GROUPS) as f64).to_string(),
    });
    for method in ["", "method=regression", "propagated=1"] {
        let findings = job(&folder, "impute", &format!("nodes=nodes.csv {method}"));
        let (near, large) = (column(&findings, "a"), column(&findings, "b"));
        let mean =
            |error: &dyn Fn(usize) -> f64| (0..NODES).step_by(3).map(|node| error(node).abs()).sum::<f64>() / 100.0;
        assert!(
            mean(&|node| near[node] - value(node)) < 1.0
                && mean(&|node| large[node] / 1e8 - (10 + node % GROUPS) as f64) < 1.0
        );
        assert!((near[NODES] - 1.7e12 - 4.5).abs() < 0.01 && (large[NODES] / 14.5e8 - 1.0).abs() < 1e-4, "{method}");
    }
}

#[test]
fn the_originals_text_format_and_a_reference_are_read() {
    let folder = folder(by_group);
    let edges: String = grouped(0, 2400).iter().map(|(src, dst, _)| format!("{src} {dst}\n")).collect();
    folder.file("edges.txt", edges);
    for (name, gap) in [("features.txt", 4), ("truth.txt", usize::MAX)] {
        let cell = |node: usize, column: usize| {
            if (node + column) % gap == gap - 1 { "#".into() } else { by_group(node, column) }
        };
        folder.file(
            name,
            String::from_iter(
                (1..NODES).map(|node| format!("{node}\t{}, {}, {}\t7\n", cell(node, 0), cell(node, 1), cell(node, 2))),
            ),
        );
    }
    let findings = job(&folder, "impute", "edges=edges.txt nodes=features.txt reference=truth.txt type=int");
    assert!(findings.figure("match_rate") > Some(0.8) && findings.figure("judged") == Some(225.0));
    // The node 0 has edges but no row, and gets one.
    let table = findings.table().unwrap();
    assert_eq!(
        (table.num_rows(), table["label"].null_count(), table["features"].as_fixed_size_list().value_length()),
        (NODES, 1, 3)
    );
}

#[test]
fn products_let_trust_tell_a_sources_own_group() {
    let folder = folder(by_group);
    let findings = json(&job(&folder, "trust", "ablations=true folds=2 epochs=10"));
    let scores = findings["ablations"].as_array().unwrap();
    for score in scores {
        let auc = score["auc"].as_f64().unwrap();
        assert!(if score["head"] == "product" { auc > 0.8 } else { (auc - 0.5).abs() < 0.08 }, "{score}");
    }
    let count = |name: &str| findings["confusion"][name].as_f64().unwrap();
    let edges = findings["edges"].as_f64().unwrap();
    assert!(
        scores.len() == 7
            && scores[0]["auc"] == findings["auc"]
            && count("true_positives") + count("false_negatives") == edges
    );
    assert!(
        ((count("true_positives") + count("true_negatives")) / 2.0 / edges - findings["micro_f1"].as_f64().unwrap())
            .abs()
            < 1e-3
    );
    let [one, three] = [1, 3].map(|workers| job(&folder, "trust", &format!("folds=2 by-fold=true workers={workers}")));
    assert!(one.table() == three.table() && json(&one) == json(&three) && one.table().unwrap().num_rows() == 2 * NODES);
}

#[test]
fn the_command_writes_tables_that_are_read_back_and_refuses_bad_input() {
    let folder = folder(by_group);
    let within = |arguments: &str| {
        let mut command = command(arguments);
        command.current_dir(folder.path(""));
        command
    };
    folder.file("events.csv", csv(&grouped(1, 2000)));
    folder
        .file("hub.csv", format!("from;to\n{}", String::from_iter((1..3000).map(|leaf| format!("hub;leaf {leaf}\n")))));
    succeed(&mut within("graph embed hub.csv --walks 1 --length 4 --dimensions 4 --p 2 --out hub.parquet"));
    for job in ["embed edges.csv --length 30 --window 3", "trust edges.csv --folds 0"] {
        succeed(&mut within(&format!("graph {job} --dimensions 16 --out vectors.csv")));
        let report = parsed(&succeed(&mut within("eval events.csv -m embedding:path=vectors.csv --json")));
        assert!(summary(&report[0], 0, "auc") > 0.8, "{job}");
    }
    for (name, contents) in [
        ("empty.csv", "src,dst\n"),
        ("loops.csv", "src,dst\n1,1\n"),
        ("full.csv", "src,dst\n1,2\n2,1\n"),
        ("negative.csv", "src,dst,context\n1,2,1\n2,3,-1\n"),
        ("ragged.csv", "node,features\n1,\"[1, 2]\"\n2,[3]\n"),
        ("words.csv", "node,a\n1,2\n2,many\n"),
        ("twice.csv", "node,a\n1,2\n1,3\n"),
        ("others.csv", "node,a\nx,2\ny,\n"),
    ] {
        folder.file(name, contents);
    }
    for (arguments, status, message) in [
        ("embed empty.csv --out x.csv", 1, "it holds no edges"),
        ("embed loops.csv --out x.csv", 2, "is a loop"),
        ("embed edges.csv", 2, "name a file for it with --out"),
        ("embed edges.csv --fusion 2 --out x.csv", 2, "must be a number from 0 to 1"),
        ("embed edges.csv --feature-start --out x.csv", 2, "need --nodes"),
        ("impute edges.csv --nodes nodes.csv --out nodes.csv", 2, "would be lost"),
        (
            "impute edges.csv --nodes ragged.csv --out x.csv",
            1,
            "line 3, column features: it has 1 values where earlier rows have 2",
        ),
        ("impute edges.csv --nodes words.csv --out x.csv", 1, "line 3, column a: \"many\" is no number"),
        ("impute edges.csv --nodes twice.csv --out x.csv", 1, "the node 1 has two rows"),
        ("impute edges.csv --nodes others.csv --out x.csv", 2, "spell the ids alike"),
        ("impute edges.csv --nodes nodes.csv --type bool --out x.csv", 1, "not of this --type"),
        ("impute edges.csv --nodes nodes.csv --mask 1", 2, "hides some and keeps some"),
        ("trust full.csv --folds 2", 2, "too few others"),
        ("trust negative.csv", 1, "line 3, column context"),
    ] {
        assert_mentions(fail(&mut within(&format!("graph {arguments}")), status), &[message]);
    }
    assert!(!folder.path("x.csv").exists());
}

fn models(prefix: &str) -> [String; 4] {
    let walks = SMALL.replace(' ', ",");
    [
        &format!("deepwalk:{walks}"),
        &format!("trust2vec:{walks}"),
        "gat:epochs=30,hidden=4,edge-features=true",
        "triplets",
    ]
    .map(|model| format!(" {prefix}{model}"))
}

#[test]
fn as_models_they_beat_popularity_and_score_alike_in_every_way() {
    let (events, folder) = (grouped(2, 3000), Folder::new());
    let settings =
        format!("every=100 test-from=2500 negatives=exhaustive negatives=random:k=9999 {}", models("model=").concat());
    let report = json(&run(&events, &format!("{settings} model=popularity workers=1")));
    for model in [0, 2, 4, 6] {
        assert!(summary(&report, model, "ap") > 3.0 * summary(&report, 8, "ap"), "{model}");
        assert_eq!(summary(&report, model, "mrr"), summary(&report, model + 1, "mrr"));
    }
    assert!(
        live(&mut rng(0), &events, &format!("{settings} model=popularity workers=3"), "").unwrap().0
            == lines_of(&report, 0)
    );
    evaluation(batch(&events), &models("model=").concat()).check().unwrap();
    for (model, name) in models("model=").iter().zip(["deepwalk", "trust2vec", "gat"]) {
        let path = folder.path(name).display().to_string();
        let [saved, loaded] = [format!("{model},save={path}"), format!("model={name}:load={path}")]
            .map(|model| json(&run(&events, &model)));
        assert!(saved["results"][0]["intervals"] == loaded["results"][0]["intervals"]);
        folder.file(
            name,
            std::fs::read_to_string(&path)
                .unwrap()
                .replace("\"noise\":3", "\"noise\":99")
                .replace("\"heads\":4", "\"heads\":99"),
        );
        assert_mentions(
            evaluation(batch(&events), &format!("model={name}:load={path}")).run().unwrap_err(),
            &["damaged"],
        );
    }
}

#[test]
fn as_models_they_never_see_the_future_and_resume_while_they_forget() {
    models("").iter().for_each(|model| assert_the_future_is_unseen(1500, 60, model));
    let (folder, input) = (Folder::new(), csv(&crate::learned::conversations(3, 2400, 700)));
    let flags = format!("- --every 50 --test-from 1200 --forget-after 600 {}", models("-m ").concat());
    let stream = format!("stream {flags} --checkpoint state --out out.jsonl");
    succeed(&mut with_input(&folder, &format!("{stream} --drain"), &input[..input.len() * 7 / 10]));
    succeed(&mut with_input(&folder, &stream, &input));
    let report = parsed(&succeed(&mut with_input(&folder, &format!("eval {flags} --json"), &input)));
    assert!(parsed(&std::fs::read_to_string(folder.path("out.jsonl")).unwrap()) == lines_of(&report[0], 0));
    for seed in 0..30 {
        let case = crate::exhaustive::Case::new(seed, [50, 90, 300][seed as usize % 3], 12);
        run(&case.events, &(case.settings + &models("model=").concat()));
    }
}

#[test]
fn trust2vec_takes_its_contexts_from_an_events_column() {
    let events = grouped(4, 2000);
    let table = |category: fn(i64) -> f64| {
        with_column(
            &batch(&events),
            "features",
            Arc::new(events.iter().map(|event| Some(category(event.2))).collect::<Float64Array>()),
        )
    };
    let scored = |category, more: &str| evaluation(table(category), &format!("{},{more}", models("model=")[1])).run();
    let [own, plain] =
        ["categories=3", "features=false"].map(|more| json(&scored(|time| (time % 3) as f64, more).unwrap()));
    assert!(summary(&own, 0, "auc") > 0.8 && summary(&own, 0, "auc") != summary(&plain, 0, "auc"));
    assert_mentions(scored(|_| 3.0, "categories=3").unwrap_err(), &["a whole number below 3"]);
    assert_mentions(scored(|_| -1.0, "half-life=50").unwrap_err(), &["each from 0"]);
}
