//! The settings that only a live stream has, and what it cannot take of the others.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::settings::settings;
use super::{Cut, Period, Plan};
use crate::clock::Clock;
use crate::error::{Error, Result, refuse};

settings! {
    /// The settings of a live stream besides its [`Options`](super::Options), each named as its flag.
    ///
    /// Fields may be added, so end a literal with `..StreamOptions::default()`.
    StreamOptions {
        /// Load the past from this file or folder before the live source
        #[arg(long, value_name = "FILE", help_heading = "Source")]
        history: Option<PathBuf>,
        /// Where a new stream starts in a Kafka topic: earliest, latest, or a date for the messages' own timestamps [default: earliest]
        #[arg(long, value_name = "earliest|latest|TIME", help_heading = "Source")]
        from: Option<String>,
        /// Shut down cleanly at the source's present end, and leave the last interval open for a later run
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Source")]
        drain: Option<bool>,
        /// What a record that is no event does [default: fail]
        #[arg(long, value_name = "ACTION", help_heading = "Source")]
        on_bad_record: Option<OnBadRecord>,
        /// A librdkafka property for every Kafka source and sink; repeat for several
        #[arg(long, value_name = "KEY=VALUE", help_heading = "Source")]
        #[serde(skip)]
        kafka: Vec<Secret>,
        /// A file of such properties, one a line, which keeps passwords off the command line
        #[arg(long, value_name = "FILE", help_heading = "Source")]
        kafka_config: Option<PathBuf>,

        /// How far an event may trail the latest one of its partition and still be evaluated [default: 0]
        #[arg(long, value_name = "D", help_heading = "Event time")]
        lateness: Option<String>,
        /// A longer leap ahead moves the watermark only once three events in a row have made it [default: 10 intervals and the lateness]
        #[arg(long, value_name = "D", help_heading = "Event time")]
        max_jump: Option<String>,
        /// Stop waiting for a Kafka partition that has been read to its end and stays silent this long [default: 30s]
        #[arg(long, value_name = "D", help_heading = "Event time")]
        idle: Option<String>,

        /// Where metrics go: -, FILE.jsonl, a folder for Parquet, or kafka://HOST:PORT/TOPIC; repeat for several [default: -]
        #[arg(long, value_name = "SINK", help_heading = "Output")]
        out: Vec<String>,
        /// Where each model's best destinations for the recently active sources go, as an interval opens
        #[arg(long, value_name = "SINK", help_heading = "Output")]
        predictions: Vec<String>,
        /// The number of predictions for each source [default: 10]
        #[arg(long, value_name = "K", help_heading = "Output")]
        top: Option<usize>,
        /// Leave the pairs that have occurred out of the predictions
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Output")]
        unseen_only: Option<bool>,
        /// Predict for the sources with an event this shortly before the interval [default: one interval]
        #[arg(long, value_name = "D", help_heading = "Output")]
        active: Option<String>,
        /// Where each closed interval's candidates go, with their labels
        #[arg(long, value_name = "SINK", help_heading = "Output")]
        candidates: Vec<String>,
        /// Fail rather than write more candidates than this for one interval [default: 100000000]
        #[arg(long, value_name = "N", help_heading = "Output")]
        max_rows: Option<u64>,
        /// Where skipped records go, with their offsets [default: standard error]
        #[arg(long, value_name = "SINK", help_heading = "Output")]
        bad_records: Vec<String>,
        /// Serve Prometheus metrics at /metrics, on 127.0.0.1 unless an address is given
        #[arg(long, value_name = "[ADDRESS:]PORT", help_heading = "Output")]
        prometheus: Option<String>,

        /// Keep what is needed to resume in this folder, and resume from it
        #[arg(long, value_name = "DIR", help_heading = "Recovery")]
        checkpoint: Option<PathBuf>,
        /// The time on the clock between snapshots, which bounds how much a restart reads again [default: 1m]
        #[arg(long, value_name = "D", help_heading = "Recovery")]
        checkpoint_every: Option<String>,
    }
}

/// What a record that is no event does to a live stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OnBadRecord {
    /// End the stream, after publishing what came before
    Fail,
    /// Count it, keep it with its offset, and go on
    Skip,
}

/// Text that is never printed or stored.
#[derive(Clone, PartialEq)]
pub struct Secret(pub(crate) String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("(hidden)")
    }
}

impl StreamOptions {
    /// Reads settings as [`Options::from_settings`](super::Options::from_settings) does.
    pub fn from_settings<N: AsRef<str>, V: IntoIterator<Item: AsRef<str>>>(
        settings: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self> {
        super::settings::parse(settings)
    }

    /// Whether a keyword names one of these settings.
    #[cfg(feature = "python")]
    pub(crate) fn has(name: &str) -> bool {
        <Self as clap::Args>::augment_args(clap::Command::new("")).get_arguments().any(|flag| flag.get_id() == name)
    }

    /// These settings over the dataflow file's, provided that each has a meaning and `plan` can run live.
    pub(crate) fn complete(self, plan: &Plan) -> Result<Self> {
        plan.check_live()?;
        let options = self.or_each(plan.stream.clone());
        let predicts = !options.predictions.is_empty();
        let dependent = [
            ("--top", options.top.is_some(), "--predictions SINK", predicts),
            ("--unseen-only", options.unseen_only.is_some(), "--predictions SINK", predicts),
            ("--active", options.active.is_some(), "--predictions SINK", predicts),
            ("--max-rows", options.max_rows.is_some(), "--candidates SINK", !options.candidates.is_empty()),
            ("--bad-records", !options.bad_records.is_empty(), "--on-bad-record skip", options.skips()),
            (
                "--checkpoint-every",
                options.checkpoint_every.is_some(),
                "--checkpoint DIR",
                options.checkpoint.is_some(),
            ),
        ];
        if let Some((flag, _, needed, _)) = dependent.iter().find(|(_, is_given, _, is_met)| *is_given && !is_met) {
            refuse!("{flag} has no effect without {needed}");
        }
        if options.top == Some(0) {
            refuse!("--top must be at least 1");
        }
        if !options.candidates.is_empty() && plan.peers.is_some() {
            refuse!("--candidates needs the whole history in one place, so it cannot be spread over --hosts");
        }
        if !options.candidates.is_empty() && plan.negatives.len() > 1 {
            refuse!("--candidates lists one kind of negatives; give one --negatives");
        }
        Ok(options)
    }

    /// Whether anything goes to standard output.
    pub(crate) fn prints(&self) -> bool {
        self.sinks().any(|sink| sink == "-")
    }

    pub(crate) fn only_prints(&self) -> bool {
        self.sinks().all(|sink| sink == "-")
    }

    fn sinks(&self) -> impl Iterator<Item = &String> {
        [&self.out, &self.predictions, &self.candidates, &self.bad_records].into_iter().flatten()
    }

    pub(crate) fn skips(&self) -> bool {
        self.on_bad_record == Some(OnBadRecord::Skip)
    }

    pub(crate) fn idle(&self) -> Result<Duration> {
        on_the_clock("--idle", self.idle.as_deref().unwrap_or("30s"))
    }

    pub(crate) fn checkpoint_period(&self) -> Result<Duration> {
        on_the_clock("--checkpoint-every", self.checkpoint_every.as_deref().unwrap_or("1m"))
    }
}

/// A duration of real time. A bare number counts seconds.
pub(super) fn on_the_clock(flag: &str, text: &str) -> Result<Duration> {
    const NANOS: i64 = 1_000_000_000;
    let nanos = Clock::Calendar(NANOS).duration(text).or_else(|_| Clock::Plain(NANOS).duration(text));
    let nanos =
        nanos.map_err(|_| Error::Plan(format!("{flag} {text}: give a time on the clock, such as 30s or 5m")))?;
    Ok(Duration::from_nanos(nanos.ceil_of(1).try_into().unwrap_or(u64::MAX)))
}

impl Plan {
    fn check_live(&self) -> Result<()> {
        let own = [(self.has_own_split, "--split"), (self.period == Period::Validation, "--period validation")];
        if let Some(option) =
            own.into_iter().find_map(|(is_given, option)| is_given.then_some(option)).or(self.looks_ahead())
        {
            refuse!("{option} needs the whole file, and a stream's future is unknown; drop it, or use eval");
        }
        match self.cut {
            Cut::Every(_) => Ok(()),
            Cut::Intervals(_) => refuse!(
                "a stream needs --every D, the length of its intervals; --intervals needs the whole file, whose end is unknown"
            ),
            Cut::Batch(_) | Cut::Rows(_) => refuse!(
                "--batch and --rows count events, but a stream's intervals must be spans of time for a watermark to close them; use --every D"
            ),
        }
    }
}
