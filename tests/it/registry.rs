//! Every built-in model in every way of running it. A new one is covered by being registered.

use std::process::Output;

use crate::cluster::{hosts, start};
use crate::learned::conversations;
use crate::live::{csv, lines_of, parsed, with_input};
use crate::support::*;

const PROTOCOL: &str = "--every 40 --test-from 680";

/// What a flag's refusal lists.
pub fn choices(flag: &str) -> Vec<String> {
    let refusal = fail(&mut command(&format!("eval {SAMPLE} {flag} ?")), 2);
    refusal.split_once("the choices are ").unwrap().1.trim().split(", ").map(String::from).collect()
}

/// Each model, made small where its defaults would be slow. `vectors` is a file for `embedding`.
pub fn small_models(vectors: &str) -> Vec<String> {
    let small = |name: String| match name.as_str() {
        "jodie" | "dyrep" | "tgat" | "tgn" | "cawn" if !cfg!(feature = "neural") => None,
        "jodie" => Some(format!("{name}:epochs=1,width=16")),
        "dyrep" | "tgat" | "tgn" => Some(format!("{name}:epochs=1,width=16,neighbours=2")),
        "cawn" => Some(format!("{name}:epochs=1,width=16,walks=2")),
        "deepwalk" | "trust2vec" => Some(format!("{name}:dimensions=8,walks=2,length=6")),
        "gat" => Some(format!("{name}:epochs=5,hidden=2,heads=1")),
        "embedding" => Some(format!("{name}:path={vectors}")),
        _ => Some(name),
    };
    choices("--model").into_iter().filter_map(small).collect()
}

pub fn vectors() -> String {
    format!(
        "node,vector\n{}",
        String::from_iter((0..60).map(|node| format!("{node},\"[{}, {}]\"\n", node % 7, node % 5)))
    )
}

/// The flags of every kind of negatives that needs no file.
fn drawn_kinds() -> String {
    choices("--negatives").into_iter().filter(|kind| kind != "file").map(|kind| format!(" -n {kind}")).collect()
}

fn each_model(check: impl Fn(&Folder, &str, &str)) {
    let input = csv(&conversations(0, 800, 25));
    for model in small_models("vectors.csv") {
        let folder = Folder::new();
        folder.file("vectors.csv", vectors());
        check(&folder, &model, &input);
    }
}

/// The result, or nothing if the model was refused by name before any.
fn unless_refused(Output { status, stdout, stderr }: Output, model: &str, reason: &str) -> Option<String> {
    let message = String::from_utf8_lossy(&stderr);
    assert!(
        status.success() || stdout.is_empty() && message.contains(model) && message.contains(reason),
        "{model}: {message}"
    );
    status.success().then(|| String::from_utf8(stdout).unwrap())
}

#[test]
fn each_meets_every_kind_of_negatives_and_predicts() {
    let kinds = choices("--negatives");
    let flags =
        String::from_iter(kinds.iter().map(|kind| format!(" -n {}", kind.replace("file", "file:path=drawn.csv"))));
    let drawn = conversations(0, 800, 25)
        .into_iter()
        .enumerate()
        .map(|(at, (src, dst, _))| format!("{at},{src},{}\n", (dst + 1) % 25));
    let drawn = format!("event,src,dst\n{}", String::from_iter(drawn.skip(680)));
    each_model(|folder, model, input| {
        folder.file("drawn.csv", &drawn);
        let arguments = format!("eval - {PROTOCOL} --positives events -m {model} {flags} --json");
        let report = parsed(&succeed(&mut with_input(folder, &arguments, input))).remove(0);
        let results = report["results"].as_array().unwrap();
        assert!(
            results.len() == kinds.len() && results.iter().all(|own| own["summary"]["all"]["auc"].is_f64()),
            "{model}"
        );
        assert!(succeed(&mut with_input(folder, &format!("predict - -m {model} --top 2"), input)).lines().count() > 40);
    });
}

#[test]
fn each_streams_across_a_checkpoint_as_it_replays_while_it_forgets_or_is_corrected() {
    let kinds = drawn_kinds();
    each_model(|folder, model, plain| {
        let row = |(at, line): (usize, &str)| match at {
            0 => format!("{line},diff,at\n"),
            _ if at.is_multiple_of(9) => format!("{line},1,\n{line},-1,{}\n", at + 30),
            _ => format!("{line},1,\n"),
        };
        let corrected = String::from_iter(plain.lines().enumerate().map(row));
        for (number, (history, input)) in
            [("", plain), ("--forget-after 400", plain), ("--corrections 50", &corrected)].into_iter().enumerate()
        {
            let flags = format!("- {PROTOCOL} -m {model} {kinds} {history}");
            let replay = with_input(folder, &format!("eval {flags} --json"), input).output().unwrap();
            let Some(report) = unless_refused(replay, model, "--corrections") else {
                assert!(model == "transition" && number == 2, "{model} {history}");
                continue;
            };
            let stream = format!("stream {flags} --checkpoint state{number} --out {number}.jsonl");
            succeed(&mut with_input(folder, &format!("{stream} --drain"), &input[..input.len() * 93 / 100]));
            succeed(&mut with_input(folder, &stream, input));
            let lines = parsed(&std::fs::read_to_string(folder.path(&format!("{number}.jsonl"))).unwrap());
            assert!(lines == lines_of(&parsed(&report)[0], 0), "{model} {history}");
        }
    });
}

#[test]
fn each_gives_two_processes_the_result_of_one_or_is_refused() {
    let kinds = drawn_kinds();
    each_model(|folder, model, input| {
        let alone = format!("eval - {PROTOCOL} -m {model} {kinds} --json -w 1");
        let arguments = format!("{alone} {}", hosts(2));
        let other = start(folder, &arguments, 1);
        let first = with_input(folder, &format!("{arguments} --process 0"), input).output().unwrap();
        let [spread, _] =
            [first, other.wait_with_output().unwrap()].map(|own| unless_refused(own, model, "whole graph"));
        assert!(spread.is_none_or(|spread| spread == succeed(&mut with_input(folder, &alone, input))), "{model}");
    });
}
