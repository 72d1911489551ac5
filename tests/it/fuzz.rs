//! The project's own parsers, on seeded mutations of good input. `EDGETIDE_FUZZ=100` runs a hundred times as many.

use std::path::Path;

use edgetide::{Error, Evaluation, Options, Plan};
use rand::RngExt;
use rand::seq::IndexedRandom;
use xxhash_rust::xxh3::xxh3_64;

use crate::learned::conversations;
use crate::live::{csv, live, live_options};
use crate::registry::{small_models, vectors};
use crate::support::*;

/// What tends to sit at the edge of some rule.
const TOKENS: &str = "0 1 -1 -0 0.5 1e-320 1e308 1e999 NaN inf 4294967296 9223372036854775807 -9223372036854775808 \
                      340282366920938463463374607431768211456 null true [] {} [ \" ' , ; : = % . - e # \\ é \u{feff} \0 \t \r \n";

fn mutated(good: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut bytes, tokens) = (good.to_vec(), Vec::from_iter(TOKENS.split(' ')));
    for _ in 0..pick(rng, &[1, 1, 2, 5]) {
        // Headers and settings come first, and would seldom be hit in a long file.
        let last = bytes.len().min(pick(rng, &[60, 600, usize::MAX]));
        let at = rng.random_range(0..=last);
        let (end, token) = (bytes.len().min(at + rng.random_range(0..9)), tokens.choose(rng).unwrap().bytes());
        let digits = (at..bytes.len()).skip_while(|&at| !bytes[at].is_ascii_digit());
        let number = Vec::from_iter(digits.take_while(|&at| b"0123456789.e-".contains(&bytes[at])));
        match rng.random_range(0..8) {
            0 => bytes.truncate(at),
            1 => _ = bytes.drain(at..end),
            2 => _ = bytes.splice(at..at, bytes[at..end].repeat(pick(rng, &[1, 300]))),
            3 => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte = rng.random()),
            4 => _ = bytes.splice(at..end, token),
            _ => number
                .first()
                .into_iter()
                .for_each(|&first| _ = bytes.splice(first..first + number.len(), token.clone())),
        }
    }
    bytes
}

/// A run may succeed or be refused, but not by way of a panic.
fn fuzz<T>(rounds: u64, good: &[impl AsRef<[u8]>], run: impl Fn(&[u8]) -> edgetide::Result<T>) {
    good.iter().for_each(|good| _ = run(good.as_ref()).unwrap());
    let (more, mut faults) = (std::env::var("EDGETIDE_FUZZ").map_or(1, |text| text.parse().unwrap()), Vec::new());
    for seed in 0..rounds * more {
        let bytes = mutated(good[seed as usize % good.len()].as_ref(), &mut rng(seed));
        let is_panic = |error: &Error| {
            matches!(error, Error::Worker(_))
                || ["panicked", "it is damaged ("].iter().any(|mark| error.to_string().contains(mark))
        };
        let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(150)]);
        faults.extend(run(&bytes).err().filter(is_panic).map(|error| format!("{seed}: {error}: {shown:?}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn run_with(events: &[Event], options: Options) -> edgetide::Result<edgetide::Report> {
    let table = batch(events);
    let batches = arrow_array::RecordBatchIterator::new([Ok(table.clone())], table.schema());
    Evaluation::new(Plan::new(Options { workers: Some(1), ..options })?).events(batches).run()
}

#[test]
fn specs_of_models_and_negatives() {
    let events = conversations(0, 60, 8);
    let text = |bytes: &[u8]| vec![String::from_utf8_lossy(bytes).into_owned()];
    let models = "edgebank:window=15% edgebank:window=7 edgebank:recent=15% edgebank:min-count=2 popularity:half-life=7 \
                  adamic-adar:hub=5 ranker:refit=20,ahead=5 triplets:reach=3,fade=0.5,alpha=0.1,increment=0.1 \
                  deepwalk:half-life=5,walks=1,length=3,dimensions=2,p=2 gat:epochs=1,fill=2,edge-features=true";
    fuzz(600, &Vec::from_iter(models.split(' ')), |bytes| {
        run_with(&events, Options { model: text(bytes), ..options("intervals=2") })
    });
    let kinds = ["random:k=3", "mixed:k=4", "historical:k=2,pool=train", "inductive:k=1"];
    fuzz(200, &kinds, |bytes| run_with(&events, Options { negatives: text(bytes), ..options("model=edgebank") }));
}

#[test]
fn durations_and_moments_in_dataflow_files() {
    let (folder, events) = (Folder::new(), conversations(0, 60, 8));
    let dated = |(src, dst, time): &Event| format!("{src},{dst},2024-01-01T00:{:02}:00Z\n", time % 60);
    let files = [
        folder.file("plain.csv", csv(&events)),
        folder.file("dated.csv", format!("src,dst,time\n{}", String::from_iter(events.iter().map(dated)))),
    ];
    let plans = [
        [
            "every = '5'\ntest-from = '40'\nforget-after = '20'",
            "split = [0.5, 0.75]\nbatch = 3\nhits = [1, 5]\ncorrections = '9'",
            "holdout = 0.1\nintervals = 3",
        ],
        [
            "every = '1.5m'\nforget-after = '1h'",
            "test-from = '2024-01-01 00:40:00'\nevery = '90s'",
            "model = ['edgebank:window=10m', 'popularity:half-life=1d']\nrows = 4",
        ],
    ];
    for (events, good) in files.iter().zip(plans) {
        fuzz(400, &good, |bytes| {
            run_file(events, &format!("workers=1 dataflow={}", folder.file("plan.toml", bytes).display()))
        });
    }
}

#[test]
fn text_of_every_layout() {
    let (folder, events) = (Folder::new(), conversations(0, 30, 8));
    let table = |head: &str, row: fn(&Event) -> String| head.to_owned() + &String::from_iter(events.iter().map(row));
    let good = [
        csv(&events),
        table("An export\r\n\r\nFrom;To;Date\r\n", |(a, b, time)| {
            format!("\"n {a}\";n {b};{}.01.2024 10:30\r\n", 1 + time % 28)
        }),
        table("% sym\n", |(a, b, time)| format!("{a} {b} {time}.25\n")),
        table("src\tdst\ttime\tweight\n", |(a, b, time)| {
            format!("{a}\t{b}\t2024-03-01T10:00:{time:02}.5+01:00\t1.5\n")
        }),
        table("", |(a, b, time)| {
            format!("{{\"src\": \"{a}\", \"dst\": {b}, \"time\": {time}, \"more\": {{\"x\": [1]}}}}\n")
        }),
    ];
    fuzz(1500, &good, |bytes| run_file(&folder.file("events.txt", bytes), "workers=1 model=recency intervals=2"));
}

#[test]
fn pickles() {
    let (folder, events) = (Folder::new(), Vec::from_iter((0..20).map(|time| (time % 2, 2 + time % 3, time))));
    let good = std::fs::read("tests/stored/negatives.pkl").unwrap();
    fuzz(1500, &[good], |bytes| {
        let settings = format!(
            "dataflow=tgb model=edgebank negatives=file:path={}",
            folder.file("negatives.pkl", bytes).display()
        );
        run_with(&events, options(&settings))
    });
}

#[test]
fn saved_models() {
    let (folder, events) = (Folder::new(), conversations(0, 1500, 20));
    let (path, stored) = (folder.path("model.json"), folder.file("vectors.csv", vectors()));
    for model in small_models(&stored.to_string_lossy()) {
        let (name, joint) = model.split_once(':').map_or((&*model, ':'), |(name, _)| (name, ','));
        let _ = std::fs::remove_file(&path);
        let saved = run_with(&events, options(&format!("model={model}{joint}save={} intervals=30", path.display())));
        if saved.inspect_err(|refusal| assert_mentions(refusal, &["setting"])).is_ok() {
            let load = format!("model={name}:load={} intervals=1", path.display());
            fuzz(40, &[std::fs::read(&path).unwrap()], |bytes| {
                folder.file("model.json", bytes);
                run_with(&conversations(1, 40, 6), options(&load))
            });
        }
    }
}

/// A journal's lines, each with its checksum made to fit.
fn resealed(journal: &[u8]) -> Vec<u8> {
    let seal = |json: &[u8]| [format!("{:016x} ", xxh3_64(json)).as_bytes(), json, b"\n"].concat();
    journal.split(|&byte| byte == b'\n').filter_map(|line| line.get(17..)).flat_map(seal).collect()
}

/// Damage that a checksum shows, and damage with the checksum made to fit.
#[test]
fn checkpoints() {
    let (folder, events, settings) =
        (Folder::new(), conversations(0, 120, 8), "every=20 workers=1 model=recency model=heuristic model=triplets");
    let stream = |events: &[Event], state: &Path| {
        live(&mut rng(0), events, settings, &format!("checkpoint={} drain=true", state.display()))
    };
    stream(&events[..90], &folder.path("")).unwrap();
    let files =
        Vec::from_iter(folder.names().into_iter().map(|name| (std::fs::read(folder.path(&name)).unwrap(), name)));
    for (good, name) in files.iter().filter(|file| !file.0.is_empty()) {
        fuzz(if name.starts_with("snapshot") { 300 } else { 30 }, &[good], |bytes| {
            let copy = Folder::new();
            files.iter().for_each(|(good, other)| _ = copy.file(other, if other == name { bytes } else { good }));
            if let Some((body, _)) =
                bytes.split_last_chunk::<8>().filter(|_| name.starts_with("snapshot") && bytes.len() == good.len())
            {
                copy.file(name, [body, &xxh3_64(body).to_le_bytes()].concat());
            }
            stream(&events, &copy.path(""))
        });
    }
    // A stream that fails leaves its decisions in the journal, and no snapshot.
    let (failed, text) = (Folder::new(), csv(&events));
    let resume = |text: &str, state: &Folder| {
        let source = folder.file("events.csv", text);
        let plan = Plan::new(Options { events: Some(source), ..options(settings) })?;
        let sinks = format!("checkpoint={} out={}", state.path("").display(), state.path("out.jsonl").display());
        Evaluation::new(plan).stream(live_options(&sinks), |_| Ok(()))
    };
    let broken = csv(&events[..90]) + "no event\n";
    assert_mentions(resume(&broken, &failed).unwrap_err(), &["line 92"]);
    let name = failed.names().into_iter().find(|name| name.starts_with("journal")).unwrap();
    let [journal, out] = [&*name, "out.jsonl"].map(|name| std::fs::read(failed.path(name)).unwrap());
    fuzz(300, &[journal], |bytes| {
        let copy = Folder::new();
        copy.file(&name, resealed(bytes));
        copy.file("out.jsonl", &out);
        resume(&text, &copy)
    });
}
