//! Every command with a truncated input, a full disk, a closed pipe and Ctrl-C, and input past the limits.
#![cfg(unix)]

use std::io::Write;
use std::process::{Command, Output, Stdio};

use crate::graphs::grouped;
use crate::support::*;

/// `IN` is the file that is damaged or held back. Whatever a command writes starts with `out`.
const COMMANDS: [(&str, &str); 13] = [
    ("eval IN --out out --report out.html", "events.parquet"),
    ("stream IN --every 20 --out out.jsonl --predictions -", "events.arrow"),
    ("candidates IN --out out.parquet", "events.parquet"),
    ("score IN --candidates drawn.parquet --out out", "scores.parquet"),
    ("predict IN --out out.csv", "events.parquet"),
    ("profile IN --report out.html", "events.parquet"),
    ("report IN --out out.html", "result/result.json"),
    ("dataset convert IN --out out.csv", "events.parquet"),
    ("graph embed IN --length 5 --out out.csv", "events.parquet"),
    ("graph impute IN --nodes nodes.csv --length 5 --mask 0.5 --out out.csv", "events.parquet"),
    ("graph trust IN --walks 1 --folds 2 --out out.csv", "events.parquet"),
    ("graph classify IN --nodes nodes.csv --epochs 2 --out out.csv", "events.parquet"),
    ("graph triplets IN --target src --closer dst --farther far --out out.csv", "events.parquet"),
];

/// The binary under a shell's limits.
fn limited(folder: &Folder, limits: &str, arguments: &str) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("{limits} exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_edgetide")])
        .args(arguments.split(' '));
    shell
        .env("TMPDIR", folder.path(""))
        .current_dir(folder.path(""))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    shell
}

fn inputs() -> Folder {
    let (folder, events) = (Folder::new(), grouped(0, 1500));
    folder.parquet(
        "events.parquet",
        &with_column(&batch(&events), "far", integers(events.iter().map(|event| event.1 + 1))),
    );
    folder.file(
        "nodes.csv",
        format!("node,a,label\n{}", String::from_iter((0..300).map(|at| format!("{at},{at},{}\n", at % 2)))),
    );
    succeed(&mut limited(&folder, "", "eval events.parquet --out result"));
    succeed(&mut limited(&folder, "", "dataset convert events.parquet --out events.arrow"));
    let written = succeed(&mut limited(&folder, "", "candidates events.parquet -n random --out drawn.parquet"));
    let count = written.split(' ').find_map(|word| word.parse::<i64>().ok()).unwrap();
    let scores = [("candidate", integers(0..count)), ("score", integers(0..count))];
    folder.parquet("scores.parquet", &arrow_array::RecordBatch::try_from_iter(scores).unwrap());
    folder
}

/// It must have ended with this status, and have left no file. A stream's file holds whole lines alone.
#[track_caller]
fn assert_clean(folder: &Folder, arguments: &str, output: Output, status: i32) -> String {
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(
        output.status.code() == Some(status) && !message.contains("panic"),
        "{arguments}: {:?} {message}",
        output.status
    );
    let lines = std::fs::read_to_string(folder.path("out.jsonl")).unwrap_or_default();
    assert!(lines.is_empty() || lines.ends_with('\n'), "{arguments}: half a line");
    _ = std::fs::remove_file(folder.path("out.jsonl"));
    _ = std::fs::remove_dir(folder.path("out"));
    assert!(!folder.names().iter().any(|name| name.starts_with(['o', '.'])), "{arguments}: {:?}", folder.names());
    message
}

#[test]
fn a_truncated_input_is_named_and_leaves_nothing() {
    let folder = inputs();
    for (arguments, input) in COMMANDS {
        let whole = std::fs::read(folder.path(input)).unwrap();
        for length in [0, 5, whole.len() / 2, whole.len() - 3] {
            folder.file("damaged", &whole[..length]);
            let output = limited(&folder, "", &arguments.replace("IN", "damaged")).output().unwrap();
            if length > 0 || !arguments.starts_with("stream") {
                assert_mentions(assert_clean(&folder, arguments, output, 1), &["damaged"]);
            }
        }
    }
}

#[test]
fn a_full_disk_is_named_and_leaves_nothing() {
    let folder = inputs();
    for (arguments, input) in COMMANDS.into_iter().chain([("dataset generate out.parquet", "")]) {
        let output = limited(&folder, "ulimit -f 1;", &arguments.replace("IN", input)).output().unwrap();
        let message = assert_clean(&folder, arguments, output, 1);
        assert!(
            ["error: out", "/out."].iter().any(|name| message.contains(name)) && message.contains("too large"),
            "{message}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let others = ["predict events.parquet", "report result/result.json", "dataset list", "completions bash", "--help"];
    let commands = COMMANDS.map(|(arguments, input)| (arguments.replace(" --out out.jsonl", ""), input));
    for (arguments, input) in commands.into_iter().chain(others.map(|arguments| (arguments.into(), ""))) {
        let (folder, (reader, writer)) = (inputs(), std::io::pipe().unwrap());
        drop(reader);
        succeed(limited(&folder, "", &arguments.replace("IN", input)).stdout(writer));
    }
}

#[test]
fn a_closed_pipe_fails_a_stream_whose_other_sinks_it_cuts_short() {
    let folder = inputs();
    folder.file("bad.csv", "src,dst,time\n1,2,1\n1,2,noon\n1,2,30\n1,2,60\n");
    let closed = || std::io::pipe().unwrap().1;
    let printing = "stream events.arrow --every 20 --out out.jsonl --out -";
    let output = limited(&folder, "", printing).stdout(closed()).output().unwrap();
    assert_mentions(assert_clean(&folder, printing, output, 1), &["standard output", "unfinished"]);
    let skipping = "stream bad.csv --every 20 --on-bad-record skip --out out.jsonl";
    assert_clean(&folder, skipping, limited(&folder, "", skipping).stderr(closed()).output().unwrap(), 1);
}

#[test]
fn ctrl_c_ends_a_wait_for_input_and_leaves_nothing() {
    let interrupt = |(arguments, input): (&str, &str)| {
        let folder = inputs();
        succeed(Command::new("mkfifo").arg(folder.path("slow")));
        let child = limited(&folder, "", &arguments.replace("IN", "slow")).spawn().unwrap();
        // This waits until the command has opened the other end.
        let mut pipe = std::fs::File::options().write(true).open(folder.path("slow")).unwrap();
        pipe.write_all(&std::fs::read(folder.path(input)).unwrap()[..100]).unwrap();
        succeed(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]));
        assert_clean(
            &folder,
            arguments,
            child.wait_with_output().unwrap(),
            if arguments.starts_with("stream") { 0 } else { 130 },
        );
    };
    // Each waits a few seconds before it gives up.
    std::thread::scope(|scope| COMMANDS.into_iter().for_each(|command| _ = scope.spawn(move || interrupt(command))));
}

#[test]
#[cfg(target_os = "linux")]
fn input_past_a_limit_is_refused_under_caps_on_memory_and_time() {
    let folder = inputs();
    let packed = |start: &str, part: &str| {
        let frames = [start.to_owned(), part.repeat((8 << 20) / part.len())]
            .map(|text| zstd::encode_all(text.as_bytes(), 1).unwrap());
        [frames[0].clone(), frames[1].repeat(2000)].concat()
    };
    folder.file("rows.zst", packed("src,dst,time\n", "1,2,3\n"));
    folder.file("blank.zst", packed("src,dst,time\n1,2,3\n", "\n"));
    folder.file("parquet.zst", packed("PAR1", "\0"));
    folder.file("arrow.zst", packed("ARROW1", "\0"));
    folder.file("line.csv", format!("src,dst,time\n1,2,3\n{}", "7".repeat(40 << 20)));
    folder.file("long.csv", format!("src,dst,time\n1,2,3\n{},2,3\n1,2,4\n", "x".repeat(16 << 20)));
    folder.file("deep.jsonl", format!("{{\"src\": 1, \"dst\": 2, \"time\": {}", "[".repeat(1 << 20)) + "\n");
    folder.file("deep.toml", format!("model = {}", "[".repeat(100_000)));
    for (arguments, reason) in [
        ("eval rows.zst", "unpack it first"),
        ("eval blank.zst", "unpack it first"),
        ("eval parquet.zst", "unpack it first"),
        ("stream arrow.zst --every 1", "unpack it first"),
        ("eval line.csv", "16 MB"),
        ("eval long.csv", "line 3: the row is longer"),
        ("stream long.csv --every 1", "line 3: the row is longer"),
        ("stream line.csv --every 1", "16 MB"),
        ("eval deep.jsonl", "deep.jsonl"),
        ("report deep.jsonl", "deep.jsonl"),
        ("eval events.parquet --dataflow deep.toml", "deep.toml"),
        ("eval events.parquet --dataflow /dev/zero", "1 MB"),
        ("eval events.parquet -m ranker:load=/dev/zero", "512 MB"),
        ("candidates events.parquet --max-rows 1000 --out out.csv", "--max-rows"),
    ] {
        let workers = if arguments.starts_with("report") { "" } else { " -w 2" };
        let output =
            limited(&folder, "ulimit -d 4000000; ulimit -t 30;", &format!("{arguments}{workers}")).output().unwrap();
        let status = output.status.code().filter(|status| [1, 2].contains(status)).unwrap_or(1);
        assert_mentions(assert_clean(&folder, arguments, output, status), &[reason]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn memory_follows_the_pairs_of_millions_of_nodes_with_huge_ids_and_standard_input_may_be_closed() {
    let folder = Folder::new();
    let event = |time: i64| (time % 1_400_000 * 1_000_003, -1 - time % 1_400_000 * 999_983, time);
    folder.parquet("events.parquet", &batch(&Vec::from_iter((0..1_500_000).map(event))));
    let printed =
        succeed(&mut limited(&folder, "ulimit -d 2000000; exec <&-;", "eval events.parquet -m edgebank -w 2"));
    assert_mentions(printed, &["2,800,000 nodes"]);
}
