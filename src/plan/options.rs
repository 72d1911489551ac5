//! Every setting of a run, as the user gave it. Flags, dataflow files and the recorded plan share these names.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::settings::settings;
use super::{StreamOptions, dataflow};
use crate::error::Result;

settings! {
    /// The settings of a run, each named as its flag. What is left unset takes its default.
    ///
    /// Fields may be added, so end a literal with `..Options::default()`.
    Options {
        /// The events: a file, a folder of files, a name from `dataset list`, or - for standard input
        #[arg(index = 1, value_name = "EVENTS")]
        events: Option<PathBuf>,
        /// More data sets, each evaluated on its own
        #[arg(index = 2, value_name = "MORE", hide = true)]
        more_events: Vec<PathBuf>,
        /// Start from a preset (exhaustive-paper, standard-paper, dyglib, tgb, study) or a TOML file; flags replace its values
        #[arg(long, value_name = "NAME|FILE")]
        dataflow: Option<String>,
        /// A model to evaluate; repeat for several [default: edgebank, recency, popularity]
        ///
        /// edgebank                 1 if the pair has occurred
        ///   :window=D|15%|repeat     ...within D, a share of the train span, or the mean repeat gap
        ///   :recent=15%              ...among the latest share of events
        ///   :min-count=N|mean        ...at least this often
        /// recency                  the pair's last time
        /// frequency                the pair's count
        /// popularity[:half-life=D] the destination's count, optionally decayed
        /// heuristic                the pair's last time, then the destination's, then a count
        /// reciprocal               the reverse pair's last time
        /// common-neighbours        the neighbours that both ends have [:hub=1000|none]
        /// adamic-adar              ...each weighted by 1/ln(degree)
        /// resource-allocation      ...each weighted by 1/degree
        /// transition               what tends to follow the source's latest destinations
        /// ranker                   learns from the past; the best choice without a model of your own
        ///   :refit=D                 ...and again at each multiple of D
        ///   :ahead=D                 ...for intervals this long [default: as the run's]
        ///   :save=F, :load=F         ...and writes it to a file, or reads one instead
        ///   :weights=false           ...without the column of weights
        /// jodie, dyrep, tgat, tgn, cawn
        ///                          the neural baselines, with the ranker's settings and these:
        ///   :epochs=30, :rate=0.001  ...the most passes over the past, and Adam's rate
        ///   :negatives=random|mixed  ...what they are trained against
        ///   :features=false          ...without the events' features
        ///   :width=N, :layers=N, :neighbours=N, :walks=N, :length=N   ...their size
        /// deepwalk, trust2vec, gat embeddings of the past, with the ranker's settings and the flags of graph embed, trust or classify
        ///   :half-life=D             ...in which an event counts half after D [default: a tenth of the past]
        ///   :attributes=true         ...for deepwalk and gat, with the features of --nodes
        ///   :categories=K            ...for trust2vec, where an event's one feature is its category
        ///   :edge-features=true      ...for gat, with edges' counts and ages
        /// triplets                 nearness in a graph of each source's preferences, with the flags of graph triplets
        ///   :reach=200               ...for this many nodes a source; 0 scores its partners by their strengths
        ///   :events=64, :alternatives=2, :fade=0.9   ...from its latest events, each against so many others
        /// random                   a seeded hash
        /// embedding:path=F         the dot product of stored vectors [,similarity=cosine][,missing=SCORE]
        #[arg(long, short, value_name = "SPEC", verbatim_doc_comment)]
        model: Vec<String>,
        /// The negatives to rank against; repeat for several [default: exhaustive]
        ///
        /// exhaustive                  every destination that the source does not link to
        /// random:k=1                  k of those for each positive
        /// mixed:k=100                 up to half seen pairs, the rest unseen
        /// historical:k=1[,pool=train] whole pairs seen earlier
        /// inductive:k=1               whole pairs first seen in the test period
        /// file:path=F                 a table of event, src and dst, or a TGB pickle
        #[arg(long, short, value_name = "SPEC", verbatim_doc_comment)]
        negatives: Vec<String>,

        /// The source column, by name or by position from 1 [default: a usual name]
        #[arg(long, value_name = "COLUMN", help_heading = "Input")]
        src: Option<String>,
        /// The destination column
        #[arg(long, value_name = "COLUMN", help_heading = "Input")]
        dst: Option<String>,
        /// The time column
        #[arg(long, value_name = "COLUMN", help_heading = "Input")]
        time: Option<String>,
        /// The column of edge weights, for models that use them [default: weight]
        #[arg(long, value_name = "COLUMN", help_heading = "Input")]
        weight: Option<String>,
        /// The column of edge labels, for models that use them [default: label]
        #[arg(long, value_name = "COLUMN", help_heading = "Input")]
        label: Option<String>,
        /// Columns of numbers, or of lists of numbers, for models that use edge features [default: features]
        #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Input")]
        features: Vec<String>,
        /// A table of node and its features, for attributes=true and for Python and Rust models
        #[arg(long, value_name = "FILE", help_heading = "Input")]
        nodes: Option<PathBuf>,
        /// How the events are stored [default: told from the contents]
        #[arg(long, help_heading = "Input")]
        format: Option<Format>,
        /// The separator in a text file: one character, tab or space [default: told from the contents]
        #[arg(long, value_name = "CHAR", help_heading = "Input")]
        delimiter: Option<String>,
        /// Whether a text file's first row names its columns [default: told from the contents]
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
        header: Option<bool>,
        /// Whether rows that start with # or % are comments even if they look like data [default: told from the contents]
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
        comments: Option<bool>,
        /// Whether double quotes in a text file enclose values [default: true]
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
        quotes: Option<bool>,
        /// How times are spelled in text, as in %d/%m/%Y [default: numbers, or dates that can be read only one way]
        #[arg(long, value_name = "STRFTIME", help_heading = "Input")]
        time_format: Option<String>,
        /// The tick for fractional times, a power of ten [default: 1e-6]
        #[arg(long, value_name = "TICK", help_heading = "Input")]
        time_resolution: Option<String>,
        /// Give sources and destinations separate id spaces [default: if the columns are named user and item]
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
        bipartite: Option<bool>,
        /// Add each event's reverse
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
        undirected: Option<bool>,

        /// The shares of events at which train and validation end [default: 0.70,0.85]
        #[arg(long, value_name = "TRAIN,VALIDATION", value_delimiter = ',', help_heading = "Periods and intervals")]
        split: Vec<String>,
        /// Start the test period at this time instead
        #[arg(long, value_name = "TIME", allow_negative_numbers = true, help_heading = "Periods and intervals")]
        test_from: Option<String>,
        /// The period to evaluate [default: test]
        #[arg(long, help_heading = "Periods and intervals")]
        period: Option<Period>,
        /// Cut the period into N intervals of equal length [default: 10]
        #[arg(long, value_name = "N", help_heading = "Periods and intervals")]
        intervals: Option<u64>,
        /// Cut it at multiples of a duration: 1h for timestamps, a number for plain times
        #[arg(long, value_name = "D", help_heading = "Periods and intervals")]
        every: Option<String>,
        /// Cut it after N events, at the end of the last one's timestamp; 1 is fully online
        #[arg(long, value_name = "N", help_heading = "Periods and intervals")]
        batch: Option<u64>,
        /// Cut it after exactly N events, as DyGLib and TGB do
        #[arg(long, value_name = "N", help_heading = "Periods and intervals")]
        rows: Option<u64>,

        /// Which nodes are offered as destinations [default: past]
        #[arg(long, help_heading = "Candidates")]
        destinations: Option<Scope>,
        /// Whether a source is a negative for itself [default: drop]
        #[arg(long, help_heading = "Candidates")]
        self_pairs: Option<SelfPairs>,
        /// What counts as one positive [default: pairs]
        #[arg(long, help_heading = "Candidates")]
        positives: Option<Positives>,
        /// Which true links are removed from a positive's negatives [default: interval]
        #[arg(long, help_heading = "Candidates")]
        filter: Option<Filter>,
        /// Hide some nodes' train events from the models: a share of all nodes, or a file with the column node
        #[arg(long, value_name = "SHARE|FILE", help_heading = "Candidates")]
        holdout: Option<String>,
        /// Which positives are evaluated [default: transductive]
        #[arg(long, help_heading = "Candidates")]
        setting: Option<Setting>,

        /// Apply the rows whose diff is -1, which retract an event that is at most this old
        #[arg(long, value_name = "HORIZON", help_heading = "History")]
        corrections: Option<String>,
        /// Forget the pairs, destinations and ids that have had no event for this long
        #[arg(long, value_name = "D", help_heading = "History")]
        forget_after: Option<String>,
        /// Spread the history over processes at these addresses, on a network that you trust
        #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', help_heading = "History")]
        hosts: Vec<String>,
        /// Which of --hosts this process is, from 0. The first reads the events and has the results
        #[arg(long, value_name = "N", help_heading = "History")]
        process: Option<usize>,
        /// How long a process may be missing or silent [default: 20s]
        #[arg(long, value_name = "D", help_heading = "History")]
        peer_timeout: Option<String>,

        /// The values of k for hits@k [default: 1,3,10,100]
        #[arg(long, value_name = "K,...", value_delimiter = ',', help_heading = "Run")]
        hits: Vec<u32>,
        /// The seed of every random choice [default: 0]
        #[arg(long, value_name = "N", help_heading = "Run")]
        seed: Option<u64>,
        /// Run with this many seeds, counting from --seed, and give the mean and deviation [default: 1]
        #[arg(long, value_name = "N", hide = true, help_heading = "Run")]
        runs: Option<u64>,
        /// The number of threads; it never changes the result [default: every core]
        #[arg(long, short, value_name = "N", help_heading = "Run")]
        workers: Option<usize>,
        /// Keep each fit of a learned model in this folder, and reuse it when the same fit is due again
        #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath, help_heading = "Run")]
        fits: Option<PathBuf>,
        /// The most pairs that a model scores in one call; it never changes the result [default: 262144]
        #[arg(long, value_name = "PAIRS", help_heading = "Run")]
        tile: Option<usize>,
        /// Megabytes for buffered scores; an interval that needs more is scored twice [default: 256]
        #[arg(long, value_name = "MB", help_heading = "Run")]
        score_memory: Option<usize>,
    }
}

impl Options {
    /// Reads settings by their flags' names, each with its values as a user would type them.
    ///
    /// ```
    /// let options = edgetide::Options::from_settings([("batch", ["200"]), ("self_pairs", ["keep"])])?;
    /// assert_eq!(options.batch, Some(200));
    /// # Ok::<(), edgetide::Error>(())
    /// ```
    pub fn from_settings<N: AsRef<str>, V: IntoIterator<Item: AsRef<str>>>(
        settings: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self> {
        super::settings::parse(settings)
    }

    /// These options over those of their dataflow file, and the file's table `stream`.
    pub(super) fn with_dataflow(mut self) -> Result<(Self, StreamOptions)> {
        let (base, stream) = self.dataflow.take().map(|name| dataflow::load(&name)).transpose()?.unwrap_or_default();
        Ok((self.or(base), stream))
    }

    /// These options over `base`. One way to split or to cut replaces any other.
    fn or(self, mut base: Self) -> Self {
        if self.events.is_some() {
            base.more_events.clear();
        }
        if self.cuts() > 0 {
            (base.intervals, base.every, base.batch, base.rows) = (None, None, None, None);
        }
        if !self.split.is_empty() || self.test_from.is_some() {
            (base.split, base.test_from) = (Vec::new(), None);
        }
        self.or_each(base)
    }

    pub(super) fn cuts(&self) -> usize {
        [self.intervals, self.batch, self.rows].iter().flatten().count() + usize::from(self.every.is_some())
    }
}

macro_rules! choices {
    ($($(#[$attribute:meta])* $name:ident { $($variants:tt)* })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum $name { $($variants)* }
    )*};
}

choices! {
    /// How events are stored.
    Format {
        /// Apache Parquet
        Parquet,
        /// Arrow IPC, as a file or a stream
        Arrow,
        /// Delimited text: commas, tabs, semicolons, bars or spaces
        Csv,
        /// One JSON object a line
        Jsonl,
        /// A TGB edge list of time, source and destination, renumbered as TGB does
        Tgb,
        /// TGB's wiki edge list of source, destination and time, with destination ids shifted as TGB does
        TgbWiki,
    }
    /// The period that is evaluated.
    #[derive(Default)]
    Period {
        /// The last events
        #[default]
        Test,
        /// The events between train and test, for tuning
        Validation,
    }
    /// The nodes that are offered as destinations.
    Scope {
        /// Those that were a destination before the interval
        Past,
        /// Every destination in the data, as in the papers; this reveals who will arrive
        All,
    }
    /// Whether a source is a negative for itself.
    #[derive(Default)]
    SelfPairs {
        /// It is not
        #[default]
        Drop,
        /// It is, like any destination
        Keep,
    }
    /// What counts as one positive.
    #[derive(Default)]
    Positives {
        /// Each distinct pair of the interval
        #[default]
        Pairs,
        /// Each event
        Events,
    }
    /// Which true links are removed from a positive's negatives.
    #[derive(Default)]
    Filter {
        /// The source's links in the interval
        #[default]
        Interval,
        /// The source's links at the positive's own time, as in TGB
        Instant,
        /// None, not even the positive, as in DyGLib
        None,
    }
    /// Which positives are evaluated.
    #[derive(Default)]
    Setting {
        /// All of them
        #[default]
        Transductive,
        /// Those with an end that no visible train event has; implies --holdout 0.1 and --destinations all unless given
        Inductive,
        /// For eval, one run of each; the inductive one takes inductive negatives for historical ones
        Both,
    }
}
