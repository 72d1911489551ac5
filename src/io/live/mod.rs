//! Live sources. Each runs on a thread of its own, and sends what it reads down a short queue.

mod decoder;
mod folder;
mod form;
#[cfg(feature = "kafka")]
mod kafka;
mod pipe;
mod records;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use decoder::{BadRecord, Decoded, Decoder, Fields};
pub(crate) use form::Form;
pub(crate) use records::{Landmark, Records};

use super::Batches;
use super::kafka::Topic;
use crate::control::{Control, lock};
use crate::error::{Error, Result, contain, refuse};
use crate::needs::Needs;
use crate::plan::{Format, Options, StreamOptions};

/// A reader that gets this many arrivals ahead waits.
const QUEUE: usize = 16;

pub(crate) enum Arrival {
    /// The offset at which each partition starts. It comes before any record, and again if there are more.
    Partitions(Vec<u64>),
    /// A folder's next file, before its rows.
    File(SourceFile),
    Records(Records),
    /// The partition has been read to its end, and need not be waited for.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    Quiet(usize),
    /// The source has ended for good, or else has only been drained.
    End {
        for_good: bool,
    },
}

/// A folder is one partition, whose offsets count the rows of its files in the order in which they were found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SourceFile {
    name: PathBuf,
    bytes: u64,
    /// The offsets of its rows.
    pub rows: Range<u64>,
}

/// Where an earlier run left off. Empty for a new stream.
#[derive(Default)]
pub(crate) struct Resume {
    /// Each partition's next offset.
    pub offsets: Vec<u64>,
    pub files: Vec<SourceFile>,
    /// In ascending order.
    pub landmarks: Vec<Landmark>,
}

/// What a reader and the stream tell each other, by partition.
#[derive(Default)]
pub(crate) struct Gauge {
    /// Whether a partition is too far ahead, and should not be read for now.
    pub paused: Mutex<Vec<bool>>,
    /// The offset after the last record taken in, and after the last that the source holds.
    pub taken: Mutex<Vec<u64>>,
    pub ends: Mutex<Vec<u64>>,
    is_shut: AtomicBool,
}

impl Gauge {
    /// The records that each partition is behind, where the source can tell.
    pub fn lag(&self) -> Vec<u64> {
        let taken = lock(&self.taken).clone();
        lock(&self.ends).iter().zip(taken).map(|(end, taken)| end.saturating_sub(taken)).collect()
    }
}

/// What every reader has at hand.
struct Reader {
    name: String,
    options: Options,
    stream: StreamOptions,
    needs: Needs,
    resume: Resume,
    gauge: Arc<Gauge>,
    control: Control,
    queue: SyncSender<Result<Arrival>>,
}

impl Reader {
    /// Fails once nobody listens.
    fn send(&self, arrival: Arrival) -> Result<()> {
        self.queue.send(Ok(arrival)).map_err(|_| Error::Interrupted)
    }

    /// Sends a one-partition source's records, less those that an earlier run took.
    fn send_new(&self, records: Records) -> Result<()> {
        let (_, new) = records.split(self.resume.offsets.first().copied().unwrap_or(0));
        new.map_or_else(|| self.check(), |records| self.send(Arrival::Records(records)))
    }

    fn check(&self) -> Result<()> {
        if self.gauge.is_shut.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn drains(&self) -> bool {
        self.stream.drain == Some(true)
    }
}

pub(crate) enum Source {
    /// Standard input, a named pipe or one file.
    Pipe(PathBuf),
    Batches(Batches),
    Folder(PathBuf),
    Kafka(Topic),
}

impl Source {
    pub fn new(options: &Options, stream: &StreamOptions, batches: Option<Batches>) -> Result<Self> {
        let source = match (batches, &options.events) {
            (Some(batches), _) => Self::Batches(batches),
            (None, None) => refuse!("name the source: - for standard input, a folder, or kafka://HOST:PORT/TOPIC"),
            (None, Some(path)) => match Topic::parse(&path.to_string_lossy())? {
                Some(topic) => Self::Kafka(topic),
                None if path.is_dir() => Self::Folder(path.clone()),
                None if path == Path::new("-") || path.exists() => Self::Pipe(path.clone()),
                None => return Err(Error::file(path, "there is no such folder or file; create it first")),
            },
        };
        if !matches!(source, Self::Kafka(_)) && (stream.from.is_some() || stream.idle.is_some()) {
            refuse!("--from and --idle are for a Kafka source; --test-from sets when the evaluation starts");
        }
        if matches!(options.format, Some(Format::Tgb | Format::TgbWiki)) {
            refuse!("TGB's numbering needs the whole file, and a stream's future is unknown; use eval");
        }
        Ok(source)
    }

    /// What its offsets belong to. A broker or a folder may move without changing that.
    pub fn identity(&self) -> String {
        match self {
            Self::Pipe(_) | Self::Batches(_) => "a pipe, file or table".into(),
            Self::Folder(_) => "a folder".into(),
            Self::Kafka(topic) => format!("the topic {}", topic.name),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Pipe(path) if path == Path::new("-") => "standard input".into(),
            Self::Pipe(path) | Self::Folder(path) => path.display().to_string(),
            Self::Batches(_) => "the table".into(),
            Self::Kafka(topic) => topic.to_string(),
        }
    }

    pub fn start(
        self,
        (options, stream): (&Options, &StreamOptions),
        needs: Needs,
        resume: Resume,
        gauge: Arc<Gauge>,
        control: &Control,
    ) -> Result<Reading> {
        let ((queue, arrivals), (done, ended)) = (sync_channel(QUEUE), sync_channel(0));
        // A pipe may block for ever, and only Kafka has anything to wind up.
        let ended = matches!(self, Self::Kafka(_)).then_some(ended);
        let (name, options, stream, control) = (self.name(), options.clone(), stream.clone(), control.clone());
        let reader = Reader { name, options, stream, needs, resume, gauge: gauge.clone(), control, queue };
        let read = move || {
            let _done = done;
            let outcome = contain(|| match self {
                Self::Pipe(path) => pipe::read(&path, &reader),
                Self::Batches(batches) => pipe::read_batches(batches, &reader),
                Self::Folder(path) => folder::read(&path, &reader),
                #[cfg(feature = "kafka")]
                Self::Kafka(topic) => kafka::read(&topic, &reader),
                #[cfg(not(feature = "kafka"))]
                Self::Kafka(_) => unreachable!("such a build parses no topic"),
            });
            let damaged = |panic| Err(Error::file(&reader.name, format!("it is damaged ({panic})")));
            outcome.unwrap_or_else(damaged).unwrap_or_else(|error| _ = reader.queue.send(Err(error)));
        };
        std::thread::Builder::new().spawn(read).map_err(|error| Error::Worker(error.to_string()))?;
        Ok(Reading { arrivals, gauge, ended })
    }
}

/// A reader at work. Dropping this ends it.
pub(crate) struct Reading {
    arrivals: Receiver<Result<Arrival>>,
    pub gauge: Arc<Gauge>,
    ended: Option<Receiver<()>>,
}

impl Reading {
    /// What has arrived, after waiting a little if nothing has.
    pub fn arrivals(&self) -> Vec<Result<Arrival>> {
        let first = self.arrivals.recv_timeout(Duration::from_millis(50)).ok();
        first.into_iter().chain(self.arrivals.try_iter()).take(QUEUE).collect()
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.gauge.is_shut.store(true, Relaxed);
        self.arrivals = sync_channel(0).1;
        self.ended.iter().for_each(|ended| _ = ended.recv_timeout(Duration::from_secs(2)));
    }
}
