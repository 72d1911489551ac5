//! Checkpoints: whatever ends a stream, its restart publishes what an unbroken run would have.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use edgetide::models::{Context, Events, History, Model, Outcome, Pair};
use rand::RngExt;

use crate::live::*;
use crate::support::*;

const SINKS: &str =
    "--out out.jsonl --out tables --predictions top.jsonl --top 2 --on-bad-record skip --bad-records bad.jsonl";
const PROTOCOL: &str = "--every 20 --lateness 10 -n exhaustive -n historical -n mixed:k=4";
const MODELS: &str =
    "-m recency -m popularity -m popularity:half-life=50 -m edgebank:recent=15% -m edgebank:window=repeat";

/// Text ids, late events and bad records.
fn messy(events: usize) -> String {
    let rng = &mut rng(7);
    let sorted = stream(rng, events, 60);
    let row = |(at, (src, dst, time)): (usize, Event)| {
        if at % 97 == 96 { format!("torn,{at}\n") } else { format!("u{src},u{dst},{time}\n") }
    };
    "src,dst,time\n".to_owned() + &shuffled(rng, &sorted, 25).into_iter().enumerate().map(row).collect::<String>()
}

fn published(folder: &Folder) -> Vec<String> {
    let mut parts: Vec<_> = folder.path("tables").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    parts.sort();
    let read = |path| {
        parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(std::fs::File::open(path).unwrap(), 1 << 20)
            .unwrap()
    };
    let tables: Vec<_> = parts.iter().flat_map(read).map(Result::unwrap).collect();
    let mut writer = arrow_csv::Writer::new(Vec::new());
    tables.iter().for_each(|table| writer.write(table).unwrap());
    let files = ["out.jsonl", "top.jsonl", "bad.jsonl"].map(|name| std::fs::read_to_string(folder.path(name)).unwrap());
    files.into_iter().chain([String::from_utf8(writer.into_inner()).unwrap()]).collect()
}

fn arguments(more: &str) -> String {
    format!("stream - {PROTOCOL} {MODELS} {SINKS} {more}")
}

fn unbroken(input: &str) -> Vec<String> {
    let folder = Folder::new();
    succeed(&mut with_input(&folder, &arguments(""), input));
    Some(published(&folder)).filter(|files| files.iter().all(|file| file.lines().count() > 5)).unwrap()
}

/// Sends the input's first bytes, and kills the stream or shuts it down once it has published something more.
fn interrupt(folder: &Folder, arguments: &str, input: &str, pause: Duration, kills: bool) {
    let size = || folder.path("out.jsonl").metadata().map_or(0, |file| file.len());
    let (before, mut command) = (size(), command(arguments));
    let mut child = command.current_dir(folder.path("")).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    for chunk in input.as_bytes().chunks(input.len() / 8 + 1) {
        pipe.write_all(chunk).unwrap();
        std::thread::sleep(pause / 8);
    }
    if kills {
        child.kill().unwrap();
    } else {
        eventually(|| size() > before);
        terminate(&child);
    }
    assert_eq!(child.wait().unwrap().code(), (!kills).then_some(0));
}

#[test]
fn fifty_kills_lose_nothing_and_repeat_nothing() {
    let (folder, input, rng) = (Folder::new(), messy(6000), &mut rng(0));
    let mut sizes = Vec::new();
    for kill in 1..=50 {
        let more = format!(
            "--checkpoint state --checkpoint-every {} -w {}",
            pick(rng, &["1ms", "15ms", "1h"]),
            rng.random_range(1..4)
        );
        interrupt(
            &folder,
            &arguments(&more),
            &input[..input.len() * kill / 51],
            Duration::from_millis(rng.random_range(0..150)),
            true,
        );
        sizes.push(folder.path("out.jsonl").metadata().map_or(0, |file| file.len()));
    }
    sizes.dedup();
    assert!(sizes.len() > 3, "the kills came before any work: {sizes:?}");
    for _ in 0..2 {
        succeed(&mut with_input(&folder, &arguments("--checkpoint state"), &input));
        assert!(published(&folder) == unbroken(&input));
    }
}

#[test]
fn a_full_disk_is_an_error_that_a_restart_recovers_from() {
    let (folder, input) = (Folder::new(), messy(2000));
    for blocks in [0, 1, 7, 40, 150, 400] {
        let script =
            format!("ulimit -f {blocks}; exec \"$0\" {}", arguments("--checkpoint state --checkpoint-every 1ms"));
        let mut limited = Command::new("sh");
        limited.args(["-c", &script, env!("CARGO_BIN_EXE_edgetide")]).current_dir(folder.path(""));
        assert_mentions(
            fail(limited.stdin(std::fs::File::open(folder.file("input", &input)).unwrap()), 1),
            &["File too large"],
        );
        parsed(&std::fs::read_to_string(folder.path("out.jsonl")).unwrap_or_default());
    }
    succeed(&mut with_input(&folder, &arguments("--checkpoint state"), &input));
    assert!(published(&folder) == unbroken(&input));
}

#[test]
fn a_damaged_checkpoint_falls_back_to_the_one_before() {
    let (input, arguments) = (messy(2000), arguments("--checkpoint state"));
    let flip = |path: &Path| {
        let mut bytes = std::fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        std::fs::write(path, bytes).unwrap();
    };
    for damaged in [
        &["snapshot-0000000003"][..],
        &["snapshot-0000000003", "journal-0000000002"],
        &["snapshot-0000000003", "snapshot-0000000002"],
    ] {
        let folder = Folder::new();
        (1..=3)
            .for_each(|part| interrupt(&folder, &arguments, &input[..input.len() * part / 4], Duration::ZERO, false));
        damaged.iter().for_each(|name| flip(&folder.path("state").join(name)));
        let output = with_input(&folder, &arguments, &input).output().unwrap();
        if damaged.contains(&"snapshot-0000000002") {
            assert_mentions(String::from_utf8_lossy(&output.stderr), &["every snapshot is damaged"]);
        } else {
            assert_mentions(String::from_utf8_lossy(&output.stderr), &["snapshot-0000000003 is damaged"]);
            assert!(output.status.success() && published(&folder) == unbroken(&input));
        }
    }
}

#[test]
fn baselines_and_sinks_may_change_on_resume_but_not_the_protocol_or_the_input() {
    let (folder, events) = (Folder::new(), stream(&mut rng(8), 2000, 40));
    let input = csv(&events);
    interrupt(
        &folder,
        "stream - --every 20 -m recency -w 3 --out out.jsonl --checkpoint state",
        &input[..input.len() / 2],
        Duration::ZERO,
        false,
    );
    let resume = |flags: &str, input: &str| with_input(&folder, &format!("stream - --checkpoint state {flags}"), input);
    assert_mentions(fail(&mut resume("--every 30", &input), 2), &["--every was 20, and is now 30"]);
    assert_mentions(fail(&mut resume("--every 20 --lateness 4", &input), 2), &["--lateness was not given"]);
    assert_mentions(fail(&mut resume("--every 20 -m popularity:half-life=9", &input), 1), &["no state for it"]);
    assert_mentions(fail(&mut resume("--every 20", &csv(&events[3..])), 1), &["same input from its start"]);
    assert_mentions(fail(&mut resume("--every 20", &csv(&events[..3])), 1), &["ends before"]);

    let models = ["popularity", "frequency", "edgebank:min-count=mean", "random"];
    let later = parsed(&succeed(&mut resume(&format!("--every 20 -w 2 -m {}", models.join(" -m ")), &input)));
    let earlier = std::fs::read_to_string(folder.path("out.jsonl")).unwrap().lines().count();
    assert_eq!(
        later,
        replayed(&events, &format!("every=20 test-from=-100 model={}", models.join(" model=")))
            [earlier * models.len()..]
    );
}

#[test]
fn a_last_line_that_was_cut_off_is_not_taken_for_the_whole_one() {
    let (folder, arguments) = (Folder::new(), "stream - --every 1 --checkpoint state");
    succeed(&mut with_input(&folder, arguments, "src,dst,time\n1,2,101\n1,2,102\n1,2,10"));
    assert_mentions(
        fail(&mut with_input(&folder, arguments, "src,dst,time\n1,2,101\n1,2,102\n1,2,103\n"), 1),
        &["differs"],
    );

    // Under --drain the input may grow, and its results are those of the whole.
    let (folder, input, arguments) = (Folder::new(), messy(1000), self::arguments("--checkpoint state"));
    succeed(&mut with_input(&folder, &format!("{arguments} --drain"), &input[..5001]));
    succeed(&mut with_input(&folder, &arguments, &input));
    assert!(published(&folder) == unbroken(&input));
    folder.file("out.jsonl", "another file\n".repeat(1_000_000));
    assert_mentions(fail(&mut with_input(&folder, &arguments, &input), 1), &["out.jsonl", "no record of writing"]);
}

/// Each folder holds a stream of the first half of its input, as version 1 of the format stored it.
#[test]
fn checkpoints_of_version_1_resume() {
    let [forgetting, corrections] = crate::revised::revising(0, 200);
    let plain = (format!("{PROTOCOL} {MODELS} --on-bad-record skip"), messy(200));
    for (name, (flags, input)) in [("plain", plain), ("forgetting", forgetting), ("corrections", corrections)] {
        let (folder, stored, arguments) =
            (Folder::new(), Path::new("tests/stored/checkpoints/1").join(name), format!("stream - {flags}"));
        for entry in stored.read_dir().unwrap().map(Result::unwrap) {
            folder.file(&format!("state/{}", entry.file_name().display()), std::fs::read(entry.path()).unwrap());
        }
        let resumed = succeed(&mut with_input(&folder, &format!("{arguments} --checkpoint state"), &input));
        let whole = succeed(&mut with_input(&folder, &arguments, &input));
        assert!(!resumed.is_empty() && resumed.len() < whole.len() && whole.ends_with(&resumed), "{name}");
    }
}

/// As version 1 stored them: a saved ranker, a stream of the first half of the input, and the last line of the whole.
#[test]
fn the_states_and_the_file_of_learned_models_of_version_1_resume() {
    let (folder, stored) = (Folder::new(), Path::new("tests/stored/checkpoints/1/learned"));
    let input = std::fs::read(stored.join("events.csv")).unwrap();

    for name in ["journal-0000000001", "snapshot-0000000001"] {
        folder.file(&format!("state/{name}"), std::fs::read(stored.join(name)).unwrap());
    }
    folder.file("ranker.json", std::fs::read(stored.join("ranker.json")).unwrap());
    let arguments = "stream - --every 20 --test-from 1704067400 -m heuristic -m transition -m ranker:load=ranker.json";
    let resumed = succeed(&mut with_input(&folder, &format!("{arguments} --checkpoint state"), &input));
    let whole = succeed(&mut with_input(&folder, arguments, &input));
    assert!(!resumed.is_empty() && resumed.len() < whole.len() && whole.ends_with(&resumed));
    // The weights mean what they did only while the features do.
    let last = |lines: &str| parsed(lines).pop().unwrap()["all"].clone();
    assert_includes(&last(&whole), &last(&std::fs::read_to_string(stored.join("last.jsonl")).unwrap()), "ranker");
}

#[test]
fn a_model_that_cannot_be_saved_is_refused_before_any_result() {
    #[derive(Clone)]
    struct Plain;

    impl Model for Plain {
        type Score = i64;

        fn observe(&mut self, _: &Events, _: &History) -> Outcome {
            Ok(())
        }

        fn score(&mut self, _: &Context, _: &[Pair], _: &mut [i64]) -> Outcome {
            Ok(())
        }
    }

    let (folder, events) = (Folder::new(), stream(&mut rng(9), 200, 10));
    let options = live_options(&format!("checkpoint={}", folder.path("state").display()));
    let streamed =
        evaluation(batch(&events), "every=5").model("plain", Plain).stream(options, |_| panic!("a result came"));
    assert_mentions(streamed.unwrap_err(), &["model plain", "`save` and `restore`"]);
}
