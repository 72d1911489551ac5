//! `graph classify`.

use edgetide::graph::Findings;
use rand::RngExt;

use crate::graphs::{GROUPS, NODES, column, folder, try_job};
use crate::support::*;

/// Four nodes in ten have a word that tells their group, and the others a random one.
fn words() -> Vec<usize> {
    let rng = &mut rng(0);
    (0..=NODES).map(|node| if rng.random_bool(0.4) { node % GROUPS } else { rng.random_range(0..30) }).collect()
}

/// Besides the edges, `dense.csv` and `sparse.csv` have the same nodes. `label` is given a node and its split.
fn tables(label: impl Fn(usize, &str) -> String) -> Folder {
    let (folder, words) = (folder(|_, _| String::new()), words());
    let table = |header: &str, features: &dyn Fn(usize) -> String| {
        let row = |(node, &word): (usize, &usize)| {
            let split = ["test", "Val", "train", ""][node / GROUPS % 4];
            format!("{node},\"{}\",{},{split}\n", features(word), label(node, split))
        };
        format!("node,{header},label,split\n{}", String::from_iter(words.iter().enumerate().map(row)))
    };
    let one_hot = |word: usize| format!("{:?}", Vec::from_iter((0..30).map(|at| u8::from(at == word))));
    folder.file("dense.csv", table("features", &one_hot));
    folder.file("sparse.csv", table("indices", &|word| format!("[{word}]")));
    folder
}

fn by_group(node: usize, split: &str) -> String {
    if split.is_empty() { "NA".into() } else { (100 + node % GROUPS).to_string() }
}

fn classify(folder: &Folder, settings: &str) -> Findings {
    let all = format!("nodes=dense.csv epochs=60 rate=0.03 heads=3 dropout=0.2 attention-dropout=0.2 {settings}");
    try_job(folder, "classify", &all).unwrap_or_else(|error| panic!("{settings}: {error}"))
}

#[test]
fn every_option_labels_unlabelled_nodes_by_their_neighbours() {
    let (folder, mut all) = (tables(by_group), Vec::new());
    let options = "seed=0 seed=1 v2=true non-interactive=true v2=true+non-interactive=true v2=true+share-weights=true \
                   average-heads=true batch-norm=true negative-slope=0 no-self-loops=true no-bias=true residual=true \
                   output-heads=3 directed=true scale=columns split=shares patience=1 edge-features=context \
                   edge-features=context+fill=-1 edge-features=context+v2=true+non-interactive=true";
    for option in options.split_whitespace() {
        let findings = classify(&folder, &option.replace('+', " "));
        let (labels, probabilities) = (column(&findings, "label"), column(&findings, "probability"));
        let share = |part: usize| {
            let nodes = Vec::from_iter((0..=NODES).filter(|node| node / GROUPS % 4 == part));
            nodes.iter().filter(|&&node| labels[node] == (100 + node % GROUPS) as f64).count() as f64
                / nodes.len() as f64
        };
        assert!(share(3) > 0.8 && !all.contains(&probabilities), "{option}: {}", share(3));
        assert!(option == "split=shares" || findings.figure("test_accuracy") == Some(share(0)), "{option}");
        assert!(probabilities.len() == NODES + 1 && probabilities.iter().all(|own| (0.1..=1.0).contains(own)));
        all.push(probabilities);
    }
    assert!(all[0] == column(&classify(&folder, "nodes=sparse.csv runs=3 workers=3"), "probability"));
}

#[test]
fn the_tests_labels_change_no_prediction() {
    let shifted =
        tables(|node, split| if split == "test" { by_group(node + 1, split) + ".0" } else { by_group(node, split) });
    let [own, other] = [tables(by_group), shifted].map(|folder| classify(&folder, "batch-norm=true"));
    assert!(["label", "probability"].iter().all(|name| column(&own, name) == column(&other, name)));
    assert!(other.figure("test_accuracy") < Some(0.1));
}

#[test]
fn a_graph_of_many_tasks_gives_one_result_with_any_number_of_workers() {
    let (folder, rng) = (Folder::new(), &mut rng(0));
    let edge =
        |at: usize| format!("{},{}\n", if at.is_multiple_of(3) { 0 } else { at % 4000 }, rng.random_range(0..4000));
    folder.file("edges.csv", String::from_iter((0..12_000).map(edge)));
    let node = |node: usize| format!("{node},{},{},{}\n", node % 7, node % 11, node % 3);
    folder.file("dense.csv", format!("node,a,b,label\n{}", String::from_iter((0..4000).map(node))));
    for option in ["v2=true", "non-interactive=true"] {
        let [one, three] = [1, 3].map(|workers| classify(&folder, &format!("epochs=3 {option} workers={workers}")));
        assert!(one.table() == three.table());
    }
}

#[test]
fn the_command_compares_writes_attention_and_refuses_bad_input() {
    let folder = tables(by_group);
    let within = |arguments: &str| {
        let mut command = command(&format!("graph classify edges.csv --epochs 5 {arguments}"));
        command.current_dir(folder.path(""));
        command
    };
    let text = succeed(&mut within(
        "--nodes dense.csv --compare --runs 3 --split random --per-class 5 --validation 50 --test 99",
    ));
    assert_mentions(text, &["50, 50, 99", "holm_p_value", "1 node(s) have no edge"]);
    let findings = classify(&folder, "heads=1 attention=attention.csv");
    let (table, mut sums) = (findings.other_table("attention").unwrap(), [0.0; NODES + 1]);
    let numbers = |name: &str| arrow_cast::cast(&table[name], &arrow_schema::DataType::Float64).unwrap();
    let [targets, shares] = ["dst", "first"].map(|name| arrow_array::Float64Array::from(numbers(name).to_data()));
    targets.values().iter().zip(shares.values()).for_each(|(&target, share)| sums[target as usize] += share);
    assert!(sums.iter().all(|sum| (sum - 1.0).abs() < 1e-5) && folder.path("attention.csv").exists());

    for (name, contents) in [
        ("bare.csv", "node,a\n1,2\n"),
        ("one.csv", "node,a,label\n1,2,x\n2,3,x\n"),
        ("typo.csv", "node,a,label,split\n1,2,x,trian\n2,3,x,\n3,3,y,\n4,3,y,\n"),
        ("unvalidated.csv", "node,a,label,split\n1,2,x,train\n2,3,x,\n3,3,y,\n4,3,y,\n5,1,,val\n"),
        ("masks.csv", "node,a,label,train_mask\n1,2,x,1\n"),
        ("index.csv", "node,indices,label\n1,[2],x\n2,[-1],y\n"),
        ("values.csv", "node,indices,values,label\n1,\"[2, 3]\",[1],x\n"),
    ] {
        folder.file(name, contents);
    }
    for (arguments, status, message) in [
        ("bare.csv", 1, "no column label"),
        ("one.csv", 1, "1 class(es) among 2"),
        ("typo.csv", 1, "the node 1 has \"trian\""),
        ("unvalidated.csv", 1, "no labelled node for validation"),
        ("index.csv", 1, "line 3, column indices"),
        ("values.csv", 1, "one number for each"),
        ("dense.csv --features label", 1, "no column label"),
        ("masks.csv", 1, "column split"),
        ("dense.csv --split random", 2, "lower --per-class"),
        ("dense.csv --compare --runs 1", 2, "--runs 2 or more"),
        ("dense.csv --attention ./x.csv", 2, "give each its own name"),
        ("dense.csv --attention dense.csv", 2, "would be lost"),
    ] {
        assert_mentions(fail(&mut within(&format!("--out x.csv --nodes {arguments}")), status), &[message]);
    }
    assert!(!folder.path("x.csv").exists());
}
