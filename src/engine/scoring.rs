//! The report of `eval`, from scores that a model gave elsewhere.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::control::Control;
use crate::error::{Error, Result};
use crate::io::offered::{Label, Labels, Manifest, read_candidates, read_scores};
use crate::metrics::{Ordinal, Rank, ScoreSorter};
use crate::report::{Counted, Counts, Detail, Header, Part, Report, Results};

/// Evaluates a table of `candidate` and `score` against a file that [`Candidates`](crate::Candidates) wrote.
///
/// The scores may come in any order. They are held in memory, at 9 bytes a candidate.
pub struct Scoring {
    scores: PathBuf,
    candidates: PathBuf,
    name: String,
    control: Control,
    detail: Detail,
}

impl Scoring {
    /// The model is named after the scores' file.
    pub fn new(scores: &Path, candidates: &Path) -> Self {
        let name = scores.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            scores: scores.into(),
            candidates: candidates.into(),
            name,
            control: Control::default(),
            detail: Detail::Intervals,
        }
    }

    /// Names the model in the report.
    pub fn name(mut self, name: &str) -> Self {
        name.clone_into(&mut self.name);
        self
    }

    /// Lets another thread watch and cancel the run.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Chooses how much the report keeps. The default is [`Detail::Intervals`].
    pub fn detail(mut self, detail: Detail) -> Self {
        self.detail = detail;
        self
    }

    /// Fails unless every candidate has exactly one score.
    pub fn run(self) -> Result<Report> {
        std::fs::metadata(&self.candidates).map_err(|error| Error::file(&self.candidates, error))?;
        let Labels { manifest, labels, directory } = Labels::<Header>::read(&self.candidates, &self.control)?;
        self.control.begin("reading scores", manifest.candidates);
        let scores = read_scores(&self.scores, manifest.candidates, &self.control)?;
        let plan = &manifest.header.plan;
        let mut results =
            Results::new(&[self.name], &plan.negatives, plan.hits.as_slice().into(), manifest.clock, self.detail);
        results.add_cold(manifest.other_cold);
        let mut tallier = Tallier {
            manifest: &manifest,
            scores: &scores,
            labels: &labels,
            results,
            detail: self.detail,
            first: 0,
            seen: Vec::new(),
            sorter: ScoreSorter::default(),
            counted: Counted::default(),
        };

        let mismatch = || {
            Error::file(
                &self.candidates,
                "its rows are not those that its labels were written for; use the file as it was written, in the same order",
            )
        };
        self.control.begin("scoring", manifest.candidates);
        let mut current = 0;
        read_candidates(&self.candidates, &self.control, |candidate, query, seen| {
            if query != current {
                tallier.end_query(std::mem::replace(&mut current, query)).ok_or_else(mismatch)?;
            }
            tallier.seen.push(seen);
            if candidate as usize + 1 == tallier.first + tallier.seen.len() { Ok(()) } else { Err(mismatch()) }
        })?;
        if !scores.is_empty() && tallier.end_query(current).is_none()
            || tallier.first != scores.len()
            || !tallier.labels.is_empty()
        {
            return Err(mismatch());
        }
        Ok(tallier.results.finish(manifest.header.clone(), Arc::new(directory)))
    }
}

struct Tallier<'a> {
    manifest: &'a Manifest<Header>,
    scores: &'a [Ordinal],
    /// Those of the queries still to come.
    labels: &'a [Label],
    results: Results,
    detail: Detail,
    /// The current query's first candidate, and whether each of its candidates was seen.
    first: usize,
    seen: Vec<bool>,
    /// The current interval's counts.
    sorter: ScoreSorter,
    counted: Counted,
}

impl Tallier<'_> {
    /// Gives `None` if the query does not agree with its labels.
    fn end_query(&mut self, query: i64) -> Option<()> {
        let scores = self.scores.get(self.first..self.first + self.seen.len())?;
        let labels =
            self.labels.split_off(..self.labels.iter().take_while(|label| label.query == query as u64).count())?;
        let mut is_negative = vec![true; scores.len()];
        for label in labels {
            let row = (label.candidate as usize)
                .checked_sub(self.first)
                .filter(|&row| self.seen.get(row) == Some(&label.seen))?;
            is_negative[row] = label.also_negative;
            self.sorter.add_positive(scores[row], label.seen);
        }
        let rows = (0..scores.len()).filter(|&row| is_negative[row]);
        let mut negatives: Vec<Ordinal> =
            rows.inspect(|&row| self.sorter.add_negative(scores[row], self.seen[row])).map(|row| scores[row]).collect();
        let plan = &self.manifest.header.plan;
        if !self.manifest.whole_pairs {
            let own: Vec<Ordinal> = labels.iter().map(|label| self.scores[label.candidate as usize]).collect();
            for (label, rank) in labels.iter().zip(Rank::each_among(&own, &mut negatives)) {
                self.counted.rank(
                    rank,
                    label.seen,
                    &plan.hits,
                    (self.detail == Detail::Ranks).then_some((label.event, label.pair)),
                );
            }
        }
        self.first += scores.len();
        self.seen.clear();

        let span = labels.first()?.span;
        if self.labels.first().is_none_or(|next| next.span.number != span.number) {
            let mut lists = std::mem::take(&mut self.sorter).finish();
            let counts = if plan.negatives == ["exhaustive"] {
                Counts::Bins(lists.bins())
            } else {
                Counts::Scores(Box::new(lists))
            };
            let counted = Counted { counts, shortage: span.shortage, ..std::mem::take(&mut self.counted) };
            let keep_curves = self.detail >= Detail::Intervals;
            self.results
                .add(Part { bounds: span.bounds, cold: span.cold, keep_curves, results: vec![counted] }.close());
        }
        Some(())
    }
}
