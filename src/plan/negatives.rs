//! The kinds of negatives that `--negatives` names.

use std::path::{Path, PathBuf};

use super::Spec;
use crate::error::{Result, choices};
use crate::seed::Seed;

/// More negatives a positive than this is better served by `exhaustive`.
const MOST_K: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Negatives {
    Exhaustive,
    Random { k: usize },
    Mixed { k: usize },
    WholePairs { k: usize, pool: Pool },
    File { path: PathBuf },
}

/// Where whole-pair negatives are drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    /// Every pair seen before the interval.
    Seen,
    /// The train pairs that never occur in the evaluated period.
    TrainOnly,
    /// The pairs first seen in the evaluated period.
    New,
}

impl Negatives {
    /// From the easiest to the hardest.
    pub const NAMES: [&str; 6] = ["random", "mixed", "file", "historical", "inductive", "exhaustive"];

    pub fn parse(text: &str) -> Result<Self> {
        let mut spec = Spec::parse("--negatives", text)?;
        let negatives = match spec.name() {
            "exhaustive" => Self::Exhaustive,
            "random" => Self::Random { k: count(&mut spec, 1)? },
            "mixed" => Self::Mixed { k: count(&mut spec, 100)? },
            "inductive" => Self::WholePairs { k: count(&mut spec, 1)?, pool: Pool::New },
            "historical" => Self::WholePairs {
                k: count(&mut spec, 1)?,
                pool: match spec.take("pool").as_deref() {
                    None | Some("seen") => Pool::Seen,
                    Some("train") => Pool::TrainOnly,
                    Some(_) => return Err(spec.fault("pool must be seen or train")),
                },
            },
            "file" => Self::File {
                path: spec
                    .take("path")
                    .ok_or_else(|| spec.fault("name the file, as in file:path=negatives.parquet"))?
                    .into(),
            },
            name => return Err(spec.fault(format!("there is no such kind; {}", choices(name, &Self::NAMES)))),
        };
        spec.finish().map(|()| negatives)
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::File { path } = self { Some(path) } else { None }
    }

    /// Each sampler has a stream of its own, so adding one leaves the others' draws alone.
    pub fn seed(&self, run: Seed) -> Seed {
        run.named(match self {
            Self::Exhaustive | Self::File { .. } => "",
            Self::Random { .. } => "random",
            Self::Mixed { .. } => "mixed",
            Self::WholePairs { pool: Pool::Seen, .. } => "historical",
            Self::WholePairs { pool: Pool::TrainOnly, .. } => "train",
            Self::WholePairs { pool: Pool::New, .. } => "inductive",
        })
    }
}

fn count(spec: &mut Spec, default: usize) -> Result<usize> {
    spec.number("k", default, 1..=MOST_K)
}
