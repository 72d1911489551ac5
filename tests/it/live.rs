//! Live streams, against replays of the events that they accepted.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use arrow_array::RecordBatchIterator;
use edgetide::{Evaluation, Plan, StreamOptions, Streamed};
use rand::RngExt;
use serde_json::Value;

use crate::brute::{MODELS, SHARDED};
use crate::support::*;

pub fn live_options(settings: &str) -> StreamOptions {
    let settings = settings.split_whitespace().map(|word| word.split_once('=').unwrap());
    StreamOptions::from_settings(settings.map(|(name, value)| (name, [value]))).unwrap()
}

/// Every baseline that a stream takes and that is spread over the workers.
pub fn models() -> String {
    let live = MODELS[..SHARDED].iter().filter(|model| **model != "edgebank:window=15%").chain(&["random"]);
    live.map(|model| format!("model={model} ")).collect()
}

/// Streams the events in batches of random sizes.
pub fn live(
    rng: &mut Rng,
    mut events: &[Event],
    settings: &str,
    own: &str,
) -> edgetide::Result<(Vec<Value>, Streamed)> {
    let (most, mut batches, mut lines) = (pick(rng, &[2, 40, 5000]), Vec::new(), Vec::new());
    while !events.is_empty() {
        batches.push(Ok(batch(events.split_off(..rng.random_range(1..most).min(events.len())).unwrap())));
    }
    let evaluation =
        Evaluation::new(Plan::new(options(settings))?).events(RecordBatchIterator::new(batches, batch(&[]).schema()));
    let streamed = evaluation.stream(live_options(own), |results| {
        lines.extend(results.iter().map(json));
        Ok(())
    })?;
    Ok((lines, streamed))
}

/// A report's intervals as the lines of a stream.
pub fn lines_of(report: &Value, late: usize) -> Vec<Value> {
    let results = report["results"].as_array().unwrap();
    let line = |result: &Value, at: usize| {
        let mut line = result["intervals"][at].clone();
        ["model", "negatives"].iter().for_each(|name| line[name] = result[name].clone());
        (line["format"], line["late"], line["time_unit"]) =
            (1.into(), late.into(), report["data"]["time_unit"].clone());
        line
    };
    (0..results[0]["intervals"].as_array().unwrap().len())
        .flat_map(|at| results.iter().map(move |result| line(result, at)))
        .collect()
}

pub fn replayed(events: &[Event], settings: &str) -> Vec<Value> {
    lines_of(&json(&run(events, settings)), 0)
}

/// Each event is delayed by up to `most`.
pub fn shuffled(rng: &mut Rng, events: &[Event], most: i64) -> Vec<Event> {
    let mut events = events.to_vec();
    events.sort_by_cached_key(|event| event.2 + rng.random_range(0..=most));
    events
}

pub fn parsed(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn csv(events: &[Event]) -> String {
    events.iter().fold("src,dst,time\n".to_owned(), |text, (src, dst, time)| text + &format!("{src},{dst},{time}\n"))
}

pub fn with_input(folder: &Folder, arguments: &str, input: impl AsRef<[u8]>) -> Command {
    let mut command = command(arguments);
    command.current_dir(folder.path("")).stdin(std::fs::File::open(folder.file("input", input)).unwrap());
    command
}

pub fn terminate(child: &Child) {
    succeed(Command::new("sh").args(["-c", &format!("kill {}", child.id())]));
}

pub fn eventually(mut is_so: impl FnMut() -> bool) {
    assert!((0..6000).any(|_| is_so() || (std::thread::sleep(Duration::from_millis(10)), false).1));
}

#[test]
fn events_shuffled_within_the_lateness_equal_the_replay() {
    for seed in 0..40 {
        let rng = &mut rng(seed);
        let (events, lateness) = (stream(rng, 600, 40), pick(rng, &[0, 3, 50]));
        let arrived = shuffled(rng, &events, lateness);
        let protocol =
            pick(rng, &["", "undirected=true", "bipartite=true self-pairs=keep", "positives=events filter=instant"]);
        let settings = format!(
            "{} {protocol} every={} test-from={} workers={} negatives=exhaustive negatives=mixed:k=4 negatives=historical negatives=inductive",
            models()
                + ["model=transition", "model=reciprocal model=adamic-adar", "", "model=ranker"][seed as usize % 4],
            pick(rng, &["1", "7.5", "60"]),
            events[rng.random_range(0..500)].2,
            1 + seed % 3
        );
        let (lines, streamed) = live(rng, &arrived, &settings, &format!("lateness={lateness}")).unwrap();
        assert_eq!(lines, replayed(&arrived, &settings), "seed {seed}");
        assert_eq!((streamed.events, streamed.late, streamed.waiting), (600, 0, 0));
    }
}

#[test]
fn a_late_event_joins_the_history_of_the_earliest_open_interval() {
    for seed in 0..10 {
        let rng = &mut rng(seed);
        let events = stream(rng, 300, 20);
        let arrived = [&[events[0]; 2][..], &shuffled(rng, &events, 60)].concat();
        // Each event with the start of the interval that it joined before, if it was late.
        let (mut latest, mut joined) = (events[0].2, Vec::new());
        for &event in &arrived {
            let open = (latest - 5).div_euclid(20) * 20;
            joined.push((event, Some(open).filter(|&open| event.2 < open)));
            latest = latest.max(event.2);
        }
        let (settings, mut expected) =
            (format!("{} every=20 workers={}", models().replace("model=random", ""), 1 + seed % 3), Vec::new());
        for start in (events[0].2.div_euclid(20)..=latest.div_euclid(20)).map(|index| index * 20) {
            let known = joined.iter().filter(|(event, late)| late.map_or(event.2 < start + 20, |open| open <= start));
            let (known, late): (Vec<Event>, Vec<_>) = known.copied().unzip();
            if known.iter().any(|event| event.2 >= start) {
                expected.extend(lines_of(
                    &json(&run(&known, &format!("{settings} test-from={start}"))),
                    late.iter().flatten().count(),
                ));
            }
        }
        let (lines, streamed) = live(rng, &arrived, &settings, "lateness=5 max-jump=1000").unwrap();
        assert_eq!(lines, expected, "seed {seed}");
        assert!(streamed.late > 0 && streamed.late == joined.iter().filter(|event| event.1.is_some()).count() as u64);
    }
}

#[test]
fn an_event_far_in_the_future_makes_no_other_late_and_a_real_gap_is_crossed() {
    let rng = &mut rng(0);
    let mut events = stream(rng, 400, 20);
    events[200..].iter_mut().for_each(|event| event.2 += 1_000_000);
    for place in [0, 1, 100, 200, 201] {
        let mut arrived = events.clone();
        arrived.insert(place, (0, 1, 253_402_300_799));
        let (lines, streamed) = live(rng, &arrived, "every=10", "").unwrap();
        assert_eq!((lines, streamed.late), (replayed(&arrived, "every=10 test-from=-100"), 0), "{place}");
    }
}

#[test]
fn history_comes_first_and_counts_once_where_the_source_repeats_it() {
    for seed in 0..12 {
        let (rng, folder) = (&mut rng(seed), Folder::new());
        let events = stream(rng, 500, 10);
        let past = folder.parquet("past.parquet", &batch(&events[..300]));
        let settings = format!("{} every=9 test-from={}", models(), events[pick(rng, &[250, 320])].2);
        let start = pick(rng, &[0, 200, 300]);
        let (lines, streamed) = live(rng, &events[start..], &settings, &format!("history={}", past.display())).unwrap();
        assert_eq!(lines, replayed(&events, &settings), "seed {seed}");
        assert_eq!((streamed.events, streamed.repeated, streamed.late), (500, 300 - start as u64, 0));
    }
}

#[test]
fn every_format_on_standard_input_equals_the_replay() {
    let (folder, events) = (Folder::new(), stream(&mut rng(1), 3000, 50));
    let date = |time: i64| {
        format!("2024-03-01T{:02}:{:02}:{:02}Z", (time + 99) / 3600, (time + 99) / 60 % 60, (time + 99) % 60)
    };
    let spelled =
        |row: &dyn Fn(&Event) -> String| events.iter().map(|event| row(event) + "\n").collect::<String>().into_bytes();
    let mut arrow = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch(&[]).schema()).unwrap();
    events.chunks(700).for_each(|chunk| arrow.write(&batch(chunk)).unwrap());
    let (plain, dated) = ("--every 50 --test-from 100", "--every 1m --test-from 2024-03-01T00:05:30");
    let inputs = [
        (csv(&events).into_bytes(), plain.to_owned()),
        (arrow.into_inner().unwrap(), plain.to_owned()),
        (
            [
                b"Export of 2024\r\n\r\nTo;When;From\r\n".to_vec(),
                spelled(&|(src, dst, time)| format!("n{dst};{};n{src}\r", date(*time))),
            ]
            .concat(),
            format!("{dated} --time when"),
        ),
        (
            spelled(&|(src, dst, time)| {
                format!(r#"{{"at":"{}","by":{{"id":{src}}},"on":{{"x":{{"id":"{dst}"}}}}}}"#, date(*time))
            }),
            format!("{dated} --src by.id --dst on.x.id --time at"),
        ),
        (spelled(&|(src, dst, time)| format!("{src} {dst} {time}")), plain.to_owned()),
    ];
    for (input, flags) in inputs {
        let report = succeed(&mut with_input(&folder, &format!("eval - {flags} --json"), &input));
        let lines = parsed(&succeed(&mut with_input(&folder, &format!("stream - {flags}"), &input)));
        assert!(lines.len() > 9 && lines == lines_of(&parsed(&report)[0], 0), "{flags}");
    }
}

#[test]
fn a_bad_record_fails_or_is_kept_with_its_place_and_later_ones_flow() {
    let (folder, events) = (Folder::new(), stream(&mut rng(2), 400, 20));
    let expected = replayed(&events, "every=20 test-from=-100");
    let json: String =
        events.iter().map(|(src, dst, time)| format!("{{\"src\":{src},\"dst\":{dst},\"time\":{time}}}\n")).collect();
    let overlong = format!("{},2,3", "x".repeat(17 << 20));
    let cases = [
        (csv(&events), [overlong.as_str(), &overlong, "1,2,noon"]),
        (json, [r#"{"src":1,"ds"#, r#"{"src":1,"dst":2}"#, r#"{"src":1,"dst":2,"time":2.5}"#]),
        (csv(&events), ["1,\"2", "NA,2,3", "1,2,noon"]),
    ];
    for (text, bad) in cases {
        let mut lines: Vec<&str> = text.lines().collect();
        [200, 201, 300].into_iter().zip(bad).for_each(|(at, bad)| lines.insert(at, bad));
        let failed = with_input(&folder, "stream - --every 20", lines.join("\n")).output().unwrap();
        assert_mentions(String::from_utf8_lossy(&failed.stderr), &["line 201", "--on-bad-record skip"]);
        let before = parsed(&String::from_utf8_lossy(&failed.stdout));
        assert!(failed.status.code() == Some(1) && !before.is_empty() && expected.starts_with(&before));

        let skipped = succeed(&mut with_input(
            &folder,
            "stream - --every 20 --on-bad-record skip --bad-records bad.jsonl",
            lines.join("\n"),
        ));
        assert_eq!(parsed(&skipped), expected);
        let kept = parsed(&std::fs::read_to_string(folder.path("bad.jsonl")).unwrap());
        let kept: Vec<_> =
            kept.iter().map(|one| (one["offset"].as_u64().unwrap(), one["record"].as_str().unwrap())).collect();
        assert_eq!(
            kept,
            [201, 202, 301].into_iter().zip(bad.map(|line| &line[..line.len().min(1 << 16)])).collect::<Vec<_>>()
        );
        std::fs::remove_file(folder.path("bad.jsonl")).unwrap();
    }
}

#[test]
fn how_records_are_chunked_changes_nothing() {
    let folder = Folder::new();
    folder.file("past.csv", "src,dst,time\n1,2,1\n2,1,2\n1,2,3\n");
    let records = [(2, 1, 2), (1, 2, 5), (1, 2, 3), (2, 1, 6), (1, 2, 8)];
    let record = |(at, (src, dst, time))| {
        format!("{{\"src\":{src},\"dst\":{dst},\"ts\":{time}{}}}\n", if at == 3 { ",\"time\":0" } else { "" })
    };
    let lines: Vec<String> = records.into_iter().enumerate().map(record).collect();
    let arguments = "stream - --every 1 -m frequency --history past.csv";
    let mut child = with_input(&folder, arguments, "")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    for line in &lines {
        child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        std::thread::sleep(Duration::from_millis(40));
    }
    let one_by_one = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(parsed(&one_by_one).len(), 3);
    assert_eq!(one_by_one, succeed(&mut with_input(&folder, arguments, lines.concat())));
}

#[test]
fn results_come_as_intervals_close_and_a_shutdown_leaves_the_open_one_unpublished() {
    let mut child = command("stream - --every 10 -m recency --prometheus 0");
    let mut child = child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    input.write_all(b"src,dst,time\n1,2,0\n2,3,1\n1,2,12\n1,3,21\n2,3,4\n").unwrap();
    assert_eq!(parsed(&output.next().unwrap().unwrap())[0]["start"], 10);

    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    let address = notes.next().unwrap().unwrap().split('/').nth(2).unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"));
    let wanted = [
        "late_events_total 1\n",
        "watermark 20\n",
        "bad_records_total 0\n",
        r#"model="recency",negatives="exhaustive",slice="all",metric="mrr"} 1"#,
    ];
    eventually(|| {
        let (mut socket, mut page) = (std::net::TcpStream::connect(&address).unwrap(), String::new());
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").and_then(|()| socket.read_to_string(&mut page)).unwrap();
        wanted.iter().all(|part| page.contains(part))
    });
    terminate(&child);
    assert!(child.wait().unwrap().success() && output.next().is_none());
    assert_mentions(notes.last().unwrap().unwrap(), &["5 events, 1 late", "1 in intervals that are still open"]);
}

#[test]
fn a_growing_folder_is_read_in_order_of_arrival_once_each_file_is_whole() {
    let (folder, events) = (Folder::new(), stream(&mut rng(3), 900, 30));
    let expected = replayed(&events, "every=10 test-from=-100");
    let expected = &expected
        [..expected.iter().position(|line| line["end"].as_i64() > Some(events[899].2)).unwrap_or(expected.len())];
    let published = || std::fs::read_to_string(folder.path("out.jsonl")).unwrap_or_default();
    let stream = |more: &str| {
        let mut command = command(&format!("stream in --every 10 --out out.jsonl --checkpoint state {more}"));
        command.current_dir(folder.path("")).stderr(Stdio::null());
        command
    };
    folder.parquet("in/z.parquet", &batch(&events[..300]));
    let second = std::fs::read(folder.parquet("second", &batch(&events[300..600]))).unwrap();
    let mut child = stream("").spawn().unwrap();
    eventually(|| !published().is_empty());
    assert_mentions(fail(stream("").stderr(Stdio::piped()), 1), &["another process"]);
    folder.file("in/b.parquet", &second[..second.len() / 2]);
    std::thread::sleep(Duration::from_millis(300));
    folder.file("in/b.parquet", &second);
    eventually(|| published().lines().count() > expected.len() / 2);
    terminate(&child);
    assert!(child.wait().unwrap().success());

    std::fs::remove_file(folder.path("in/z.parquet")).unwrap();
    folder.parquet("in/a.parquet", &batch(&events[600..]).project(&[0, 1]).unwrap());
    assert_mentions(fail(stream("--drain").stderr(Stdio::piped()), 1), &["a.parquet", "--time"]);
    folder.parquet("in/a.parquet", &batch(&events[600..]));
    succeed(&mut stream("--drain"));
    assert_eq!(parsed(&published()), expected);
}

#[test]
fn forecasts_and_candidates_equal_those_of_the_batch_commands() {
    let (folder, events) = (Folder::new(), stream(&mut rng(4), 400, 25));
    let test_from = events[300].2.div_euclid(10) * 10;
    let rows = |name: &str| parsed(&std::fs::read_to_string(folder.path(name)).unwrap());
    let spell = |row: &Value, names: &[&str]| {
        names
            .iter()
            .map(|name| row[name].to_string().replace("null", "").replace(".0", ""))
            .collect::<Vec<_>>()
            .join(",")
    };
    let flags = format!("--every 10 --test-from {test_from}");
    let models = ["recency", "popularity", "edgebank:min-count=mean"];
    let forecast =
        format!("stream - {flags} -w 3 -m {} --predictions top.jsonl --top 3 --active 25", models.join(" -m "));
    let metrics = parsed(&succeed(&mut with_input(&folder, &forecast, csv(&events))));
    assert_eq!(metrics, replayed(&events, &format!("every=10 test-from={test_from} model={}", models.join(" model="))));
    let forecasts = rows("top.jsonl");
    assert_eq!(forecasts[0]["start"], test_from);
    for own in forecasts.chunk_by(|a, b| (&a["start"], &a["model"]) == (&b["start"], &b["model"])) {
        let start = own[0]["start"].as_i64().unwrap();
        let past = &events[..events.partition_point(|event| event.2 < start)];
        let is_active =
            |line: &&str| past.iter().any(|event| event.2 >= start - 25 && line.starts_with(&format!("{},", event.0)));
        let predicted = succeed(&mut with_input(
            &folder,
            &format!("predict - --top 3 -m {}", own[0]["model"].as_str().unwrap()),
            csv(past),
        ));
        let got: Vec<_> = own.iter().map(|row| spell(row, &["src", "rank", "dst", "score", "seen"])).collect();
        assert_eq!(got, predicted.lines().filter(is_active).collect::<Vec<_>>());
    }

    for (at, negatives) in ["exhaustive", "mixed:k=4", "historical"].iter().enumerate() {
        let name = format!("{at}.jsonl");
        let metrics = parsed(&succeed(&mut with_input(
            &folder,
            &format!("stream - {flags} -n {negatives} -m recency --candidates {name}"),
            csv(&events),
        )));
        succeed(&mut with_input(
            &folder,
            &format!("candidates - {flags} -n {negatives} --out listed.csv"),
            csv(&events),
        ));
        let listed = std::fs::read_to_string(folder.path("listed.csv")).unwrap();
        let listed = listed
            .lines()
            .skip(1)
            .map(|line| line.split(',').collect::<Vec<_>>())
            .map(|row| [2, 3, 6, 7, 8].map(|at| row[at]).join(","));
        assert!(rows(&name).iter().map(|row| spell(row, &["start", "end", "src", "dst", "seen"])).eq(listed));
        let is_event = |row: &Value| {
            let during = row["start"].as_i64().unwrap()..row["end"].as_i64().unwrap();
            events.iter().any(|event| row["src"] == event.0 && row["dst"] == event.1 && during.contains(&event.2))
        };
        assert!(rows(&name).iter().all(|row| row["label"] == is_event(row)));
        assert_eq!(
            rows(&name).iter().filter(|row| is_event(row)).count() as u64,
            metrics.iter().map(|line| line["all"]["positives"].as_u64().unwrap()).sum::<u64>()
        );
    }
}

#[test]
fn what_cannot_run_live_is_refused_with_the_reason() {
    let (folder, input) = (Folder::new(), csv(&stream(&mut rng(5), 100, 10)));
    folder.file("earlier.jsonl", "{}\n");
    let cases = [
        ("", 2, "needs --every"),
        ("--intervals 5", 2, "needs the whole file"),
        ("--batch 5", 2, "spans of time"),
        ("--every 5 --split 0.5,0.6", 2, "--split needs the whole file"),
        ("--every 5 --destinations all", 2, "--destinations all needs the whole file"),
        ("--every 5 --holdout 0.1", 2, "--holdout needs the whole file"),
        ("--every 5 -n historical:pool=train", 2, "needs the whole file"),
        ("--every 5 -m edgebank:window=15%", 1, "needs the whole file"),
        ("--every 5 --top 3", 2, "without --predictions"),
        ("--every 5 --from latest", 2, "for a Kafka source"),
        ("--every 5 --lateness 1h", 2, "plain numbers"),
        ("--every 5 --out a.csv", 2, "is no sink"),
        ("--every 5 --out a.jsonl --predictions ./a.jsonl", 2, "two sinks"),
        ("--every 5 --out earlier.jsonl", 1, "no record of writing"),
        ("--every 5 --candidates many --max-rows 1", 2, "raise --max-rows"),
        ("--every 5 --out kafka://me:hunter2@127.0.0.1:1/topic", 2, "takes no password"),
    ];
    for (flags, status, reason) in cases {
        let message = fail(&mut with_input(&folder, &format!("stream - {flags}"), &input), status);
        assert!(message.contains(reason) && !message.contains("hunter2"), "{flags}: {message}");
    }
}
