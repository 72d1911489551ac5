//! Curves, several runs in one command, and the tables and pages that compare results.

use std::collections::BTreeMap;
use std::process::Command;

use edgetide::Comparison;
use serde_json::Value;

use crate::brute::{self, Scored};
use crate::exhaustive::Case;
use crate::support::*;

/// A folder that commands run in, with the data sets `a.parquet` and `b.parquet`.
struct Desk(Folder);

type Row = BTreeMap<String, String>;

impl Desk {
    fn new() -> Self {
        let folder = Folder::new();
        for (name, seed) in [("a.parquet", 1), ("b.parquet", 2)] {
            folder.parquet(name, &batch(&stream(&mut rng(seed), 1500, 60)));
        }
        Self(folder)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = command(arguments);
        command.current_dir(self.0.path(""));
        command
    }

    fn run(&self, arguments: &str) -> String {
        succeed(&mut self.command(arguments))
    }

    fn store(&self, name: &str, arguments: &str) -> String {
        let printed = self.run(arguments);
        self.0.file(name, &printed);
        printed
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path(name)).unwrap()
    }

    fn rows(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_path(self.0.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }
}

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

#[test]
fn curves_and_ranks_equal_brute_force() {
    for seed in 0..60 {
        let case = Case::new(seed, 200, [3, 12, 40][seed as usize % 3]);
        let model = ["recency", "edgebank", "popularity", "frequency"][seed as usize % 4];
        let report = json(&run(&case.events, &format!("{} model={model}", case.settings)));
        let scored = case.intervals.iter().map(|own| Scored::new(&own.queries, own, true, brute::scorer(model, own)));
        let scored: Vec<_> = scored.collect();
        assert_includes(&report["results"][0]["curves"], &brute::curves(&scored), &format!("seed {seed}"));
    }
}

#[test]
fn several_runs_equal_single_ones_and_are_summarised() {
    let (desk, plan) = (Desk::new(), "--model recency --model popularity --negatives random");
    let printed =
        desk.run(&format!("eval a.parquet b.parquet {plan} --seed 7 --runs 3 --json --report all.csv --out all"));
    let single = |(data, seed)| desk.run(&format!("eval {data}.parquet {plan} --seed {seed} --json"));
    assert_eq!(
        printed,
        ["a", "b"].into_iter().flat_map(|data| (7..10).map(move |seed| (data, seed))).map(single).collect::<String>()
    );

    let ap =
        |line| serde_json::from_str::<Value>(line).unwrap()["results"][1]["summary"]["all"]["ap"].as_f64().unwrap();
    let values: Vec<f64> = printed.lines().skip(3).map(ap).collect();
    let mean = values.iter().sum::<f64>() / 3.0;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 2.0).sqrt();
    let rows = desk.rows("all.csv");
    let is_wanted =
        |row: &&Row| ["data", "model", "pairs", "metric"].map(|name| &row[name]) == ["b", "popularity", "all", "ap"];
    let row = rows.iter().find(is_wanted).unwrap();
    assert!(deviation > 0.0 && number(row, "low") < mean && mean < number(row, "high"));
    assert!((number(row, "mean") - mean).abs() < 1e-12 && (number(row, "deviation") - deviation).abs() < 1e-12);

    desk.run("report all --out stored.csv --out all.md --out all.tex");
    assert_eq!(desk.read("stored.csv"), desk.read("all.csv"));
    assert_mentions(desk.read("all.md"), &[&format!("{mean:.4} ± {deviation:.4}"), "| negatives | model | a | b |"]);
    assert_mentions(desk.read("all.tex"), &[&format!(r"{mean:.4} $\pm$ {deviation:.4}")]);
}

#[test]
fn other_data_and_other_protocols_are_kept_apart_and_named() {
    let desk = Desk::new();
    desk.store("1.json", "eval a.parquet --model recency --json");
    desk.store("2.json", "eval a.parquet --model recency --batch 20 --seed 1 --json");
    desk.store("5.json", "eval a.parquet --model recency --hits 5 --split 70%,85% --json");
    let outside = desk.run("eval a.parquet --model frequency --seed 3 --json");
    desk.0.file("6.json", outside.replace(r#""model":"frequency""#, r#""model":"recency""#));
    desk.run("dataset convert a.parquet --out a.csv");
    desk.store("3.json", "eval a.csv --model recency --seed 1 --json");
    std::fs::copy(desk.0.path("b.parquet"), desk.0.path("a.parquet")).unwrap();
    desk.store("4.json", "eval a.parquet --model recency --seed 2 --json");
    for (other, runs, note) in [
        (1, "1", "counts once"),
        (2, "1 1", "they differ in --batch, --intervals"),
        (3, "2", "±"),
        (4, "1 1", "several data sets are named a"),
        (5, "1", "counts once"),
        (6, "1 1", "6.json has another recency"),
    ] {
        assert_mentions(desk.run(&format!("report 1.json {other}.json")), &[note]);
        desk.run(&format!("report 1.json {other}.json --out both.csv"));
        let rows = desk.rows("both.csv");
        let rows = rows.iter().filter(|row| row["metric"] == "ap" && row["pairs"] == "all");
        assert_eq!(rows.map(|row| row["runs"].as_str()).collect::<Vec<_>>().join(" "), runs);
    }
}

#[test]
fn spellings_of_one_duration_are_one_protocol_and_other_cutoffs_are_noted() {
    let desk = Desk::new();
    desk.run("dataset generate dated.parquet --events 3000");
    desk.store("1.json", "eval dated.parquet --model recency --every 1h --json");
    desk.store("2.json", "eval dated.parquet --model frequency --every 60m --hits 5 --seed 1 --json");
    let printed = desk.run("report 1.json 2.json");
    assert!(
        printed.contains("same --hits") && !printed.contains("kept apart") && !printed.contains("seeds"),
        "{printed}"
    );
}

#[test]
fn notes_tell_of_changed_files_other_splits_and_short_pools() {
    let desk = Desk::new();
    for seed in 1..3 {
        desk.0.file("held.csv", format!("node\n{seed}\n"));
        desk.store(&format!("{seed}.json"), &format!("eval a.parquet --holdout held.csv --seed {seed} --json"));
    }
    desk.store("profile.json", "profile a.parquet --split 0.3,0.5 --json");
    assert_mentions(desk.run("report 1.json 2.json profile.json"), &["or held-out nodes than", "another split"]);
    assert_mentions(desk.run("eval a.parquet -n inductive:k=20 --runs 2"), &["their pool was too short"]);
    desk.store("3.json", "eval a.parquet -n random --json");
    desk.store("4.json", "eval a.parquet -n random:k=1 --seed 1 --json");
    assert_mentions(desk.run("report 3.json 4.json"), &["±"]);
}

#[test]
fn a_streams_lines_sum_up_as_the_replay_does() {
    let (desk, plan) = (Desk::new(), "--model recency --model frequency --every 20 --test-from 400");
    desk.run(&format!("eval a.parquet {plan} --report replay.csv"));
    desk.run("dataset convert a.parquet --out a.csv");
    let lines = desk.run(&format!("stream a.csv {plan}"));
    // A restart repeats lines, and a stream that is still running may have written half of one.
    desk.0.file("again.jsonl", format!("{lines}{lines}{}", &lines[..40]));
    desk.run("report again.jsonl --out live.csv --out live.html");
    let (live, replay) = (desk.rows("live.csv"), desk.rows("replay.csv"));
    assert_eq!(live.len(), replay.len());
    for (live, replay) in live.iter().zip(&replay) {
        assert!((number(live, "mean") - number(replay, "mean")).abs() < 1e-9, "{live:?} {replay:?}");
    }
    assert_mentions(desk.read("live.html"), &["count once", "the last line is incomplete"]);
}

#[test]
#[cfg(unix)]
fn the_pages_commands_make_the_same_page() {
    let desk = Desk::new();
    let odd = "it's $(a) b.parquet";
    std::fs::rename(desk.0.path("b.parquet"), desk.0.path(odd)).unwrap();
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_edgetide")).parent().unwrap();
    for plan in [
        "-m edgebank:window=15% --every 50",
        "--dataflow tgb",
        "-n historical -n random --setting both --runs 2 --seed 4",
    ] {
        succeed(desk.command(&format!("eval {plan} --report first.html")).arg(odd));
        let page = desk.read("first.html");
        let script = page.split_once(r#"<pre id="commands"><code>"#).unwrap().1.split_once("</code>").unwrap().0;
        let script = script.replace("&quot;", "\"").replace("&gt;", ">");
        succeed(Command::new("/bin/sh").args(["-ec", &script]).env("PATH", folder).current_dir(desk.0.path("")));
        assert!(desk.read("report.html") == page, "{script}");
    }
}

#[test]
fn names_stay_text() {
    let (desk, mut report) = (Desk::new(), run(&stream(&mut rng(1), 500, 30), "model=recency model=frequency"));
    report.results[0].model = "=1+1 <img src=x> \\input{a}_% | [b](c)\n\u{1b}".into();
    report.plan.events = Some("@<script>$&.csv".into());
    report.data.columns.src = "</p><script>".into();
    let mut comparison = Comparison::default();
    comparison.add(&report);
    ["t.html", "t.csv", "t.md", "t.tex"].iter().for_each(|name| comparison.save(&desk.0.path(name)).unwrap());
    assert!(comparison.save_figures(&desk.0.path("figures")).unwrap() > 20);
    let figures =
        desk.0.path("figures").read_dir().unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    for markup in figures.chain([desk.read("t.html")]) {
        assert!(markup.contains("&lt;") && !["<img", "<script", "\u{1b}"].iter().any(|live| markup.contains(live)));
    }
    let row = &desk.rows("t.csv")[0];
    assert!(row["data"].starts_with("'@") && row["model"].starts_with("'=1+1"));
    assert_mentions(desk.read("t.md"), &[r"=1+1 \<img src=x\> \\input{a}\_% \| \[b\](c)\\n"]);
    assert_mentions(desk.read("t.tex"), &[r"\textbackslash{}input\{a\}\_\%", r"\$\&"]);
    assert!(!comparison.to_string().contains('\u{1b}'));
}

#[test]
fn a_page_of_many_intervals_stays_small() {
    let events: Vec<Event> = (0..101_000).map(|time| (time % 7, time * time % 11, time)).collect();
    let report = run(&events, "model=recency test-from=1000 batch=1");
    assert_eq!(report.results[0].intervals.len(), 100_000);
    let mut comparison = Comparison::default();
    comparison.add(&report);
    assert!(comparison.html().unwrap().len() < 200_000);
}

#[test]
fn stored_files_of_version_1_open() {
    let text = succeed(&mut command("report tests/stored/results/1/result.json tests/stored/results/1/metrics.jsonl"));
    assert_mentions(text, &["sample, transductive, exhaustive negatives", "metrics, live, exhaustive negatives"]);
    assert_mentions(succeed(&mut command("report tests/stored/results/1/profile.json")), &["reoccurrence"]);
    let mut comparison = Comparison::default();
    comparison.read("tests/stored/results/1/result.json".as_ref()).unwrap();
    assert_mentions(comparison.html().unwrap(), &["These results hold no curves"]);
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let desk = Desk::new();
    let good = desk.store("good.json", "eval a.parquet --json");
    desk.0.file("cut.json", &good[..good.len() / 2]);
    desk.0.file("later.json", good.replacen(r#""format":1"#, r#""format":2"#, 1));
    desk.0.file("wild.json", good.replacen(r#""ap":0."#, r#""ap":7."#, 1));
    desk.0.file("folder/events.csv", "src,dst,time\n1,2,3\n");
    let before = desk.0.names();
    for (arguments, status, message) in [
        ("report a.parquet --out x.html", 1, "a.parquet: it holds no result"),
        ("report good.json cut.json --out x.html", 1, "cut.json: EOF"),
        ("report later.json --out x.html", 1, "upgrade edgetide"),
        ("report wild.json --out x.html", 1, "figures that no run gives"),
        ("report good.json --out x.html --out x.pdf", 2, "end the name with .html"),
        ("eval a.parquet missing.parquet --report x.html", 1, "missing.parquet"),
        ("report good.json --out folder/events.csv", 2, "would be lost"),
        ("eval folder --report folder/table.csv", 2, "would be taken for events"),
        ("eval a.parquet a.parquet", 2, "given twice"),
        ("eval a.parquet --runs 0", 2, "--runs must be from 1"),
        ("eval a.parquet --runs 2 --model ranker:save=x.json", 2, "each run would replace"),
        ("predict a.parquet b.parquet", 2, "several data sets"),
    ] {
        assert_mentions(fail(&mut desk.command(arguments), status), &[message]);
    }
    assert_eq!(desk.0.names(), before);
}

#[test]
#[cfg(unix)]
fn bash_completes_commands_flags_and_models() {
    let script = succeed(&mut command("completions bash"));
    for (typed, offered) in
        [("prof", "profile"), ("eval --repo", "--report"), ("eval --model recen", "recency"), ("profile --mod", "")]
    {
        let words: Vec<_> = ["edgetide"].into_iter().chain(typed.split(' ')).collect();
        let last = words.len() - 1;
        let ask = format!(
            "COMP_WORDS=(edgetide {typed}); COMP_CWORD={last}; _edgetide edgetide {} {}; echo $COMPREPLY",
            words[last],
            words[last - 1]
        );
        let folder = Folder::new();
        assert_eq!(succeed(Command::new("bash").arg(folder.file("ask", format!("{script}\n{ask}")))).trim(), offered);
    }
    for shell in ["zsh", "fish"] {
        assert_mentions(succeed(&mut command(&format!("completions {shell}"))), &["profile", "recency"]);
    }
}
