//! Seeded streams, and ways to run them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
use edgetide::{Evaluation, Options, Plan, Report};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

pub type Rng = Xoshiro256PlusPlus;
/// Source, destination and time.
pub type Event = (i64, i64, i64);

pub const SAMPLE: &str = "datasets/sample.parquet";

pub fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())].clone()
}

/// Events in time order, with ties, repeats, self-loops, late arrivals and one busy source.
pub fn stream(rng: &mut Rng, events: usize, nodes: i64) -> Vec<Event> {
    let (mut made, mut time) = (Vec::<Event>::new(), rng.random_range(-50..50));
    let ties = pick(rng, &[0.0, 0.5, 0.9]);
    for at in 0..events {
        time += if rng.random_bool(ties) && at % 16 != 0 { 0 } else { rng.random_range(1..4) };
        let arrived = 2 + nodes * (events + at) as i64 / (2 * events) as i64;
        let (src, dst) = match rng.random_range(0..10) {
            0..3 if at > 0 => crate::brute::pair(&pick(rng, &made)),
            3..7 => (0, rng.random_range(0..arrived)),
            _ => (rng.random_range(0..arrived.min(30)), rng.random_range(0..arrived)),
        };
        made.push((src, dst, time));
    }
    made
}

pub fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn columns(src: ArrayRef, dst: ArrayRef, time: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("src", src), ("dst", dst), ("time", time)]).unwrap()
}

pub fn batch(events: &[Event]) -> RecordBatch {
    let column = |field: fn(&Event) -> i64| integers(events.iter().map(field));
    columns(column(|event| event.0), column(|event| event.1), column(|event| event.2))
}

/// Events with one more column.
pub fn with_column(events: &RecordBatch, name: &str, values: ArrayRef) -> RecordBatch {
    let columns = events.columns().iter().cloned().chain([values]);
    RecordBatch::try_from_iter(["src", "dst", "time", name].into_iter().zip(columns)).unwrap()
}

/// Options from `name=value` words.
pub fn options(settings: &str) -> Options {
    let settings =
        settings.split_whitespace().map(|word| word.split_once('=').unwrap()).map(|(name, value)| (name, [value]));
    Options::from_settings(settings).unwrap()
}

pub fn evaluation(table: RecordBatch, settings: &str) -> Evaluation {
    let schema = table.schema();
    Evaluation::new(Plan::new(options(settings)).unwrap()).events(RecordBatchIterator::new([Ok(table)], schema))
}

pub fn run(events: &[Event], settings: &str) -> Report {
    evaluation(batch(events), settings).run().unwrap_or_else(|error| panic!("{settings}: {error}"))
}

pub fn run_file(path: &Path, settings: &str) -> edgetide::Result<Report> {
    Evaluation::new(Plan::new(Options { events: Some(path.into()), ..options(settings) })?).run()
}

pub fn json(value: &impl serde::Serialize) -> Value {
    serde_json::to_value(value).unwrap()
}

/// Fails unless `got` has everything in `want`, with floats equal to nine places.
#[track_caller]
pub fn assert_includes(got: &Value, want: &Value, place: &str) {
    match (got, want) {
        (Value::Object(got), Value::Object(want)) => {
            want.iter().for_each(|(key, want)| assert_includes(&got[key], want, &format!("{place}.{key}")));
        }
        (Value::Array(got), Value::Array(want)) => {
            assert_eq!(got.len(), want.len(), "{place}");
            got.iter()
                .zip(want)
                .enumerate()
                .for_each(|(at, (got, want))| assert_includes(got, want, &format!("{place}[{at}]")));
        }
        (Value::Number(got), Value::Number(want)) if want.is_f64() => {
            assert!((got.as_f64().unwrap() - want.as_f64().unwrap()).abs() < 1e-9, "{place}: got {got}, want {want}");
        }
        _ => assert_eq!(got, want, "{place}"),
    }
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    parts.iter().for_each(|part| assert!(message.contains(part), "{part:?} is not in: {message}"));
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn parquet_with(&self, name: &str, table: &RecordBatch, properties: WriterProperties) -> PathBuf {
        let mut writer = ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties)).unwrap();
        writer.write(table).unwrap();
        self.file(name, writer.into_inner().unwrap())
    }

    pub fn parquet(&self, name: &str, table: &RecordBatch) -> PathBuf {
        self.parquet_with(name, table, WriterProperties::default())
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// The real binary, with its arguments as words and standard input closed.
pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_edgetide"));
    command.args(arguments.split_whitespace()).env_remove("RUST_BACKTRACE").stdin(Stdio::null());
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The message of a command that must fail with this status and print no result.
#[track_caller]
pub fn fail(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{command:?}: {message}");
    message
}
