//! The real binary.

use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

pub fn eval_json(arguments: &str) -> Value {
    serde_json::from_str(&succeed(&mut command(&format!("eval {arguments} --json")))).unwrap()
}

#[test]
fn the_default_run_prints_three_models_that_differ() {
    let table = succeed(&mut command(&format!("eval {SAMPLE}")));
    assert_mentions(
        table,
        &[
            "columns src, dst, time",
            "edgebank",
            "recency",
            "popularity",
            "unseen",
            "hits@10",
            "seen negatives",
            "cold pairs",
        ],
    );
    let report = eval_json(SAMPLE);
    let ap = |model: usize| report["results"][model]["summary"]["all"]["ap"].as_f64().unwrap();
    assert!(ap(1) > 2.0 * ap(0) && ap(0) > 2.0 * ap(2));
    assert_eq!(
        (&report["format"], &report["data"]["events"], &report["plan"]["intervals"]),
        (&1.into(), &30_000.into(), &10.into())
    );
}

#[test]
fn the_sample_is_what_the_generator_writes() {
    let folder = Folder::new();
    let fingerprint = |name: &str, flags: &str| {
        succeed(command(&format!("dataset generate {flags}")).arg(folder.path(name)));
        run_file(&folder.path(name), "").unwrap().data.fingerprint
    };
    assert_eq!(fingerprint("same.parquet", ""), eval_json(SAMPLE)["data"]["fingerprint"]);
    assert_ne!(fingerprint("other.parquet", "--seed 1"), eval_json(SAMPLE)["data"]["fingerprint"]);
    assert_mentions(fail(command("dataset generate").arg(folder.path("other.parquet")), 2), &["--replace"]);
    assert_eq!(fingerprint("other.parquet", "--replace"), eval_json(SAMPLE)["data"]["fingerprint"]);
}

#[test]
fn the_time_zone_of_the_machine_does_not_matter() {
    let in_zone =
        |zone| succeed(command(&format!("eval {SAMPLE} --every 1d --test-from 2024-01-15 --json")).env("TZ", zone));
    assert_eq!(in_zone("Pacific/Chatham"), in_zone("UTC"));

    // These times have no zone, and one of them does not exist in New York.
    let (folder, row) = (Folder::new(), |hour: u32| format!("{}+{}+2024-03-10 {hour:02}:30\n", hour % 2, 2 + hour % 3));
    let path = folder.file("events.csv", format!("src+dst+time\n{}", String::from_iter((0..24).map(row))));
    let in_zone = |zone| succeed(command("eval --every 1h --delimiter + --json").arg(&path).env("TZ", zone));
    assert_eq!(in_zone("America/New_York"), in_zone("UTC"));
}

#[test]
fn bad_options_are_refused_with_the_reason() {
    let cases = [
        ("--model edgebnak", "did you mean edgebank?"),
        ("--model edgebank:widnow=3", "did you mean window?"),
        ("--model recency:k=3", "takes no settings"),
        ("--model edgebank:window=1d,recent=5%", "only one of"),
        ("--model edgebank:", "name:key=value"),
        ("--model recency --model recency", "given twice"),
        ("--batch 5 --every 1h", "give one"),
        ("--split 0.5,0.6 --test-from 2024-01-15", "give one"),
        ("--split 0.9,0.5", "ascending"),
        ("--intervals 0", "at least 1"),
        ("--workers 0", "from 1 to"),
        ("--holdout 1.5", "share from 0 to 1"),
        ("--bipartite --undirected", "bipartite"),
        ("--every 0h", "above zero"),
        ("--test-from 2031-01-01", "test period is empty"),
        ("--filter instant", "--positives events"),
        ("--negatives random:k=0", "k must be"),
        ("--negatives historical --setting inductive", "--negatives inductive"),
        ("--dataflow tbg", "tgb"),
    ];
    for (flags, reason) in cases {
        assert_mentions(fail(&mut command(&format!("eval {SAMPLE} {flags}")), 2), &[reason]);
    }
    assert_mentions(
        fail(&mut command(&format!("eval {SAMPLE} --model edgebank:window=7")), 1),
        &["model edgebank:window=7", "give a unit"],
    );
    assert_mentions(fail(&mut command("eval missing.parquet"), 1), &["missing.parquet"]);
}

#[test]
fn flags_replace_a_dataflow_files_values_lists_and_cut() {
    let folder = Folder::new();
    let text = format!(
        "version = 1\nevents = '{SAMPLE}'\nmodel = ['recency', 'frequency']\nevery = '6h'\nsplit = [0.5, 0.75]\nundirected = true\n"
    );
    let file = folder.file("plan.toml", text);
    let with_file = |flags: &str| eval_json(&format!("--dataflow {} {flags}", file.display()));
    assert_eq!(
        with_file(""),
        eval_json(&format!("{SAMPLE} -m recency -m frequency --every 6h --split 0.5,0.75 --undirected"))
    );
    assert_eq!(
        with_file("-m edgebank --batch 99 --undirected=false"),
        eval_json(&format!("{SAMPLE} -m edgebank --batch 99 --split 0.5,0.75"))
    );
    for (text, reason) in
        [("bacth = 5", "--batch"), ("version = 2", "upgrade"), ("batch = 'many'", "many"), ("batch = ", "line 1")]
    {
        assert_mentions(
            fail(command(&format!("eval {SAMPLE} --dataflow")).arg(folder.file("bad.toml", text)), 1),
            &["bad.toml", reason],
        );
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_no_file_behind() {
    let folder = Folder::new();
    let child = command("dataset generate --events 100000000000")
        .arg(folder.path("big.parquet"))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while folder.names().is_empty() {
        std::thread::yield_now();
    }
    succeed(std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]));
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(130), b"error: interrupted\n".to_vec()));
    assert!(folder.names().is_empty());
}
