//! Several processes on loopback, against one.

use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use crate::live::*;
use crate::revised::{DRAWN, csv_of, revising};
use crate::support::*;

pub fn hosts(count: usize) -> String {
    let listeners: Vec<_> = (0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    let addresses: Vec<_> = listeners.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect();
    format!("--hosts {}", addresses.join(","))
}

/// Only the first process's standard input is ever read.
pub fn start(folder: &Folder, arguments: &str, process: usize) -> Child {
    let mut command = command(&format!("{arguments} --process {process}"));
    command
        .current_dir(folder.path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn together(folder: &Folder, arguments: &str, processes: usize, input: &str) -> String {
    let arguments = format!("{arguments} {}", hosts(processes));
    let others: Vec<Child> = (1..processes).map(|process| start(folder, &arguments, process)).collect();
    let printed = succeed(&mut with_input(folder, &format!("{arguments} --process 0"), input));
    for Output { status, stdout, stderr } in others.into_iter().map(|other| other.wait_with_output().unwrap()) {
        assert!(status.success() && stdout.is_empty(), "{}", String::from_utf8_lossy(&stderr));
    }
    printed
}

#[track_caller]
fn assert_fails(mut child: Child, parts: &[&str]) {
    // Closing its input would end a stream by itself.
    let _input = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    assert_mentions(String::from_utf8_lossy(&output.stderr), parts);
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn two_and_three_processes_give_the_results_of_one() {
    let (folder, events) = (Folder::new(), stream(&mut rng(0), 3000, 200));
    let plain = csv_of(&events.iter().map(|&event| (event, None)).collect::<Vec<_>>());
    let models = "-m recency -m popularity -m random -m edgebank:window=repeat -m edgebank:window=15%";
    let flags = [format!("{models} {DRAWN} --batch 7"), format!("{models} -n mixed -n exhaustive --setting inductive")];
    for (at, (flags, input)) in
        flags.map(|flags| (flags, plain.clone())).into_iter().chain(revising(0, 1500)).enumerate()
    {
        let alone = succeed(&mut with_input(&folder, &format!("eval - {flags} --json --out alone"), &input));
        let spread =
            together(&folder, &format!("eval - {flags} --json --out spread -w {}", 1 + at / 2), 2 + at % 2, &input);
        let [own, theirs] =
            ["alone", "spread"].map(|name| std::fs::read(folder.path(name).join("ranks.parquet")).unwrap());
        assert!(alone == spread && own == theirs, "{flags}");
    }
}

#[test]
fn a_stream_resumes_after_any_process_is_killed() {
    for (flags, input) in revising(1, 3000) {
        let folder = Folder::new();
        let stream = format!(
            "stream - {flags} -w 1 --checkpoint state --checkpoint-every 20ms --out out.jsonl --predictions top.jsonl"
        );
        let size = || folder.path("out.jsonl").metadata().map_or(0, |file| file.len());
        for (round, (processes, victim)) in [(2, 1), (3, 0), (3, 2)].into_iter().enumerate() {
            let (before, arguments) = (size(), format!("{stream} {}", hosts(processes)));
            let mut all: Vec<Child> = (0..processes).map(|process| start(&folder, &arguments, process)).collect();
            for chunk in input.as_bytes()[..input.len() * (round + 1) / 4].chunks(2000) {
                all[0].stdin.as_mut().unwrap().write_all(chunk).unwrap();
                std::thread::sleep(Duration::from_millis(10));
            }
            eventually(|| size() > before);
            let mut killed = all.remove(victim);
            killed.kill().and_then(|()| killed.wait()).unwrap();
            all.into_iter().for_each(|other| assert_fails(other, &[&format!("process {victim}")]));
        }
        together(&folder, &stream, 2, &input);
        let unbroken =
            succeed(&mut with_input(&folder, &format!("stream - {flags} --predictions unbroken.jsonl"), &input));
        let [out, top, expected] = ["out.jsonl", "top.jsonl", "unbroken.jsonl"]
            .map(|name| std::fs::read_to_string(folder.path(name)).unwrap());
        assert!(out == unbroken && top == expected, "{flags}");
    }
}

#[test]
fn a_missing_frozen_failing_or_different_peer_ends_the_run() {
    let folder = Folder::new();
    let stream = |more: &str| format!("stream - --every 5 --peer-timeout 2s {} {more}", hosts(2));
    assert_fails(start(&folder, &stream(""), 0), &["process 1", "has not come"]);
    assert_fails(start(&folder, &stream(""), 1), &["process 0", "has not come"]);

    let arguments = stream("");
    let both = [start(&folder, &arguments, 0), start(&folder, &format!("{arguments} --seed 1"), 1)];
    both.into_iter().for_each(|child| assert_fails(child, &["process 1: its --seed is 1"]));

    let (theirs, model) = (Folder::new(), format!("{arguments} -m embedding:path=v.csv"));
    folder.file("v.csv", "node,vector\n1,[1]\n");
    theirs.file("v.csv", "node,vector\n1,[2]\n");
    [start(&folder, &model, 0), start(&theirs, &model, 1)]
        .into_iter()
        .for_each(|child| assert_fails(child, &["hash of the file"]));

    let [mut first, second] = [0, 1].map(|process| start(&folder, &arguments, process));
    first.stdin.as_mut().unwrap().write_all(b"src,dst,time\n1,2,3\n1,2,noon\n").unwrap();
    [first, second].into_iter().for_each(|child| assert_fails(child, &["line 3"]));

    let [mut first, mut second] =
        [0, 1].map(|process| start(&folder, &format!("{arguments} --out out.jsonl"), process));
    first.stdin.as_mut().unwrap().write_all(csv(&crate::support::stream(&mut rng(0), 300, 9)).as_bytes()).unwrap();
    eventually(|| folder.path("out.jsonl").metadata().is_ok_and(|file| file.len() > 0));
    succeed(Command::new("sh").args(["-c", &format!("kill -STOP {}", second.id())]));
    assert_fails(first, &["process 1", "frozen"]);
    second.kill().and_then(|()| second.wait()).unwrap();
}

#[test]
fn what_cannot_be_spread_is_refused_before_any_connection() {
    let hosts = hosts(2);
    let cases = [
        (format!("eval {SAMPLE} {hosts}"), "--process must say"),
        (format!("eval {SAMPLE} --process 0"), "two or more"),
        (format!("eval {SAMPLE} --hosts 127.0.0.1,127.0.0.1:1 --process 0"), "HOST:PORT"),
        (format!("stream - --every 5 --candidates - {hosts} --process 0"), "cannot be spread"),
    ];
    cases.iter().for_each(|(arguments, reason)| assert_mentions(fail(&mut command(arguments), 2), &[reason]));
    let single = evaluation(batch(&[]), &format!("{} process=0", hosts.replace("--hosts ", "hosts=")));
    assert_mentions(
        single.single_model("mine", edgetide::models::LinkRule::Occurred).run().unwrap_err(),
        &["mine", "cannot be spread"],
    );
}
