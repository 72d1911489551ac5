//! What a stream's first events settle for all later ones. A replay reads these off the whole file.

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::event::Time;
use crate::io::Timeline;
use crate::io::columns::ColumnNames;
use crate::io::decode::TimeKind;
use crate::io::piece::Piece;
use crate::io::ticks::{count_float, ticks_of};
use crate::metrics::float_of;
use crate::plan::Options;

/// Later times may be finer than the first, so fractions and dates in text get at least this many ticks to 1.
const LEAST_TICKS: i64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub clock: Clock,
    /// Whether the times are dates in text, which have no unit of their own.
    pub spelled: bool,
    /// Whether the sources, and the destinations, are integers.
    pub integers: [bool; 2],
    pub bipartite: bool,
    pub columns: ColumnNames,
    /// The number of events in `--history`, and the last one's time.
    pub history: Option<(usize, Time)>,
}

/// The clock for `--time-resolution`, or else `own`.
fn resolved(own: Clock, options: &Options) -> Result<Clock, String> {
    Ok(match (own, options.time_resolution.as_deref().map(ticks_of).transpose()?) {
        (_, None) => own,
        (Clock::Plain(_), Some(ticks)) => Clock::Plain(ticks),
        (Clock::Calendar(_), Some(ticks @ (1 | 1_000 | 1_000_000 | 1_000_000_000))) => Clock::Calendar(ticks),
        (Clock::Calendar(_), Some(_)) => return Err("--time-resolution for dates is 1, 1e-3, 1e-6 or 1e-9".into()),
    })
}

impl Form {
    pub(super) fn of(
        piece: &Piece,
        columns: &crate::io::columns::EventColumns,
        options: &Options,
    ) -> Result<Self, String> {
        let own = match piece.kind {
            TimeKind::Integer => Clock::Plain(1),
            // Floats this large have no fraction, and would overflow in finer ticks.
            TimeKind::Float if piece.events.time.iter().all(|&time| float_of(time).abs() > 4e12) => Clock::Plain(1),
            TimeKind::Float => Clock::Plain(LEAST_TICKS),
            TimeKind::Calendar(ticks) => Clock::Calendar(if piece.spelled { ticks.max(LEAST_TICKS) } else { ticks }),
        };
        let (bipartite, text) = (options.bipartite.unwrap_or(columns.imply_bipartite), piece.text);
        Ok(Self {
            clock: resolved(own, options)?,
            spelled: piece.spelled,
            integers: if bipartite { text.map(|text| !text) } else { [!text[0] && !text[1]; 2] },
            bipartite,
            columns: columns.names.clone(),
            history: None,
        })
    }

    pub fn of_history(history: &Timeline, options: &Options) -> Result<Self, String> {
        let mut form = Self {
            clock: resolved(history.clock(), options)?,
            spelled: false,
            integers: history.integers,
            bipartite: history.bipartite,
            columns: history.columns.clone(),
            history: None,
        };
        let mut last = [history.time_at(history.rows() - 1).map_err(|error| error.to_string())?];
        form.rescale(&mut last, history.clock())?;
        form.history = Some((history.rows(), last[0]));
        Ok(form)
    }

    /// Rewrites ticks of another clock as this one's, exactly.
    pub fn rescale(&self, times: &mut [Time], from: Clock) -> Result<(), String> {
        let (theirs, own) = match (from, self.clock) {
            (Clock::Plain(theirs), Clock::Plain(own)) | (Clock::Calendar(theirs), Clock::Calendar(own)) => {
                (theirs, own)
            }
            (_, Clock::Plain(_)) => return Err("the time is a date, but the stream's are plain numbers".into()),
            (_, Clock::Calendar(_)) => {
                return Err(
                    "the time is a plain number, but the stream's are dates; --time-format %s reads Unix seconds"
                        .into(),
                );
            }
        };
        for time in times.iter_mut().take_while(|_| theirs != own) {
            *time = match theirs < own {
                true => time.saturating_mul(own / theirs),
                false if *time % (theirs / own) == 0 => *time / (theirs / own),
                false => return Err(too_fine(theirs)),
            };
        }
        match times.iter().fold(false, |any, &time| any | (time == Time::MIN) | (time == Time::MAX)) {
            true => Err("the time is too large for the stream's ticks; give a coarser --time-resolution".into()),
            false => Ok(()),
        }
    }

    /// Rewrites decoded times as ticks.
    pub(super) fn count(&self, times: &mut [Time], kind: TimeKind) -> Result<(), String> {
        let from = match (kind, self.clock) {
            (TimeKind::Float, Clock::Plain(ticks)) => {
                if ticks == 1 && times.iter().any(|&time| float_of(time).fract() != 0.0) {
                    return Err(too_fine(LEAST_TICKS));
                }
                times.iter_mut().for_each(|time| *time = count_float(float_of(*time), ticks));
                self.clock
            }
            (TimeKind::Integer | TimeKind::Float, _) => Clock::Plain(1),
            (TimeKind::Calendar(ticks), _) => Clock::Calendar(ticks),
        };
        self.rescale(times, from)
    }
}

fn too_fine(ticks: i64) -> String {
    format!(
        "the time is finer than the stream's tick; start the stream anew with --time-resolution {:e}, and with a new --checkpoint if it has one",
        1.0 / ticks as f64
    )
}
