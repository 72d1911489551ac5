//! A learned model's file: one JSON object with where the weights came from, and the weights.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Fit;
use super::witnesses::Witnesses;
use crate::clock::Clock;
use crate::error::{Error, InFile, Result};
use crate::io::Output;
use crate::models::{Context, Outcome, Setup};
use crate::ratio::Ratio;

const FORMAT: u32 = 1;
/// The widest neural model with the most features has about 300 MB.
const MOST_MEGABYTES: u64 = 512;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Provenance {
    pub model: String,
    pub clock: Clock,
    pub witnesses: Witnesses,
    /// What [`Course::held_out`](super::Course::held_out) was. Not every file has it.
    pub held_out: Option<u64>,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored<P, W> {
    format: u32,
    fitted: P,
    weights: W,
}

impl Provenance {
    /// Fails if the fit has seen events that the run keeps from its models.
    pub fn check_innocent(&mut self, setup: &Setup, context: &Context) -> Outcome {
        if !self.witnesses.recognise(context) {
            return Ok(());
        }
        if let Some(through) = self.witnesses.overlap(context) {
            let (through, start) = (setup.clock.show(through), setup.clock.show(context.bounds.start));
            return Err(format!("it was fitted on these same events up to {through}, so it knows the answers from {start}; score later events with --test-from, or drop load=").into());
        }
        if setup.course.held_out != 0 && self.held_out.is_some_and(|own| own != setup.course.held_out) {
            return Err("it was fitted on these same events without this hold-out, so it knows the held-out nodes; save it under the same --holdout and --seed, or drop load=".into());
        }
        Ok(())
    }

    pub fn ticks_to_one(&self, clock: Clock) -> Outcome<Ratio> {
        match (clock, self.clock) {
            (Clock::Plain(now), Clock::Plain(then)) | (Clock::Calendar(now), Clock::Calendar(then)) if then > 0 => {
                Ok(Ratio::new(now, then))
            }
            (_, then) => {
                let [then, now] =
                    if let Clock::Plain(_) = then { ["plain numbers", "dates"] } else { ["dates", "plain numbers"] };
                Err(format!("it was fitted on {then} and these times are {now}; fit it anew, or read Unix seconds as dates with --time-format %s").into())
            }
        }
    }
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    crate::small_file::read(path, "a saved model", MOST_MEGABYTES)
}

fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| format!("it is not a whole model as save= writes it ({error})"))
        .in_file(path)
}

pub(super) fn read<F: Fit>(path: &Path, model: &str) -> Result<(Provenance, Arc<F::Weights>)> {
    let bytes = contents(path)?;
    let Version { format } = parse(path, &bytes)?;
    if format != FORMAT {
        return Err(Error::file(
            path,
            format!("its format is {format}, and this edgetide reads {FORMAT}; upgrade edgetide"),
        ));
    }
    let Stored::<Provenance, serde::de::IgnoredAny> { fitted, .. } = parse(path, &bytes)?;
    if fitted.model != model {
        return Err(Error::file(path, format!("it holds the model {:?}, not {model}", fitted.model)));
    }
    let Stored { fitted, weights, .. } = parse(path, &bytes)?;
    if !F::is_sound(&weights) {
        return Err(Error::file(path, "the file's weights are damaged; save the model again"));
    }
    Ok((fitted, Arc::new(weights)))
}

/// Fails now, and not after training, if the file cannot be written or would replace something else.
pub(super) fn check_target(path: &Path) -> Result<()> {
    let is_model =
        || contents(path).and_then(|bytes| parse::<Stored<Provenance, serde::de::IgnoredAny>>(path, &bytes)).is_ok();
    if path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) && !is_model() {
        return Err(Error::file(
            path,
            "it exists and is not a saved model, so save= will not replace it; name another file",
        ));
    }
    Output::create(path).map(drop)
}

pub(super) fn write(path: &Path, fitted: &Provenance, weights: &impl Serialize) -> Result<()> {
    let mut output = Output::create(path)?;
    let mut buffered = BufWriter::new(&mut output);
    serde_json::to_writer(&mut buffered, &Stored { format: FORMAT, fitted, weights }).in_file(path)?;
    buffered.flush().in_file(path)?;
    drop(buffered);
    output.commit_durably()
}
