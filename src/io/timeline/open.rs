//! Opening a data set: surveying whether it can stream, or else loading and sorting it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatchReader;
use rayon::prelude::*;

use super::{Extent, Held, Store, Stored, Timeline};
use crate::control::Control;
use crate::error::{Error, InFile, Result, refuse};
use crate::event::{Events, Time};
use crate::ids::{Ids, Key};
use crate::io::columns::{EventColumns, is_event_header};
use crate::io::decode::TimeKind;
use crate::io::piece::Piece;
use crate::io::retractions::Uncounted;
use crate::io::table::{Hints, Selection, Table};
use crate::io::ticks::{Spread, Ticker};
use crate::io::{catalogue, folder, tgb};
use crate::needs::Needs;
use crate::plan::{Format, Options};

/// The size of the pieces that events in memory are handed out in.
const PIECE_ROWS: usize = 1 << 18;
/// Up to this many events, one read into memory beats a survey and a second read.
const SMALL_ROWS: usize = 1 << 20;

/// Arrow batches that stand in for a file.
pub(crate) type Batches = Box<dyn RecordBatchReader + Send>;

struct Opening<'a> {
    name: String,
    options: &'a Options,
    ids: Arc<Ids>,
    control: &'a Control,
}

struct Opened {
    store: Store,
    extents: Vec<Extent>,
    ticker: Ticker,
    /// Whether any source, and any destination, is not an integer.
    text: [bool; 2],
    /// Whether the rows were in order of source, and not of time.
    in_source_order: bool,
}

/// A piece that has just been read.
struct Loaded {
    held: Held,
    /// The same piece with its first event alone.
    first: Piece,
    /// Its rows and times, if they are in order.
    spread: Option<(usize, Spread)>,
}

impl Loaded {
    fn new(piece: Piece) -> Self {
        let spread =
            piece.events.time.is_sorted().then(|| (piece.events.len(), Spread::of(&piece.events.time, piece.kind)));
        Self {
            first: Piece { events: piece.events.slice(0..1), retractions: Vec::new(), ..piece },
            held: Held::new(piece.events),
            spread,
        }
    }
}

impl Timeline {
    /// Opens the past of a live stream. The file may name its columns as the live source does, or in the usual way.
    pub fn open_history(path: &Path, live: &Options, needs: Needs, control: &Control) -> Result<Self> {
        let Options {
            src,
            dst,
            time,
            weight,
            label,
            features,
            time_format,
            time_resolution,
            bipartite,
            corrections,
            ..
        } = live.clone();
        let usual = Options { events: Some(path.into()), bipartite, corrections, ..Options::default() };
        let named = Options { src, dst, time, weight, label, features, ..usual.clone() };
        let open = |options: &Options| Self::open(options, None, needs, control);
        // The way that the live source spells its times need not apply to a typed column.
        let spelled = Options { time_format, ..named.clone() };
        let finest = Options { time_resolution, ..spelled.clone() };
        let mut tries = vec![finest, spelled, named, usual];
        tries.dedup();
        let mut outcomes = tries.iter().map(open);
        let first = outcomes.next().unwrap_or(Err(Error::Interrupted));
        first.or_else(|error| outcomes.find_map(Result::ok).ok_or(error))
    }

    /// Opens `batches`, or else the events that the options name.
    pub fn open(options: &Options, batches: Option<Batches>, needs: Needs, control: &Control) -> Result<Self> {
        let mut warnings = Vec::new();
        let (name, files) = match (&batches, &options.events) {
            (Some(_), _) => ("the table".to_owned(), Vec::new()),
            (None, Some(path)) if path == Path::new("-") => ("standard input".to_owned(), vec![path.clone()]),
            (None, Some(path)) => {
                (path.display().to_string(), folder::files(&catalogue::resolve(path, control)?, &mut warnings)?)
            }
            (None, None) => refuse!("name the events to read, as in: edgetide eval events.parquet"),
        };
        let opening = Opening { name, options, ids: Arc::default(), control };
        let tgb = options
            .format
            .or_else(|| tgb::format_of(Path::new(&opening.name)))
            .filter(|format| matches!(format, Format::Tgb | Format::TgbWiki));
        let hints = Hints { options, is_header: &|fields| is_event_header(options, fields) };
        let given = batches.map(|batches| Ok(Table::from_batches(&opening.name, batches)));
        let with_columns = |table: Table| {
            let mut columns = EventColumns::choose(&table.heading, options, tgb, needs)?;
            columns.diff.iter_mut().for_each(|diff| diff.needs_at = true);
            Ok((Arc::new(columns), table))
        };
        let mut tables = given
            .into_iter()
            .chain(files.iter().map(|file| Table::open(file, hints)))
            .map(|table| with_columns(table?));

        // An open text file holds a handle, so only Parquet files are all opened at once.
        let mut open = vec![tables.next().ok_or_else(|| opening.empty())??];
        let columns = open[0].0.clone();
        let (mut streamed, mut retractions) = (None, Vec::new());
        if tgb.is_none() && options.corrections.is_none() && open[0].1.parquet().is_some() {
            open.extend(tables.by_ref().collect::<Result<Vec<_>>>()?);
            streamed = opening.survey(&open)?;
        }
        let Opened { store, extents, ticker, text, in_source_order } = match streamed {
            Some(opened) => opened,
            None => opening.load(open.into_iter().map(Ok).chain(tables), tgb, &mut retractions)?,
        };
        let retractions: Vec<_> = retractions
            .into_iter()
            .map(|one| one.count(ticker.clock))
            .collect::<Result<_, _>>()
            .in_file(&opening.name)?;
        if options.corrections.is_some() && retractions.is_empty() {
            warnings.push("--corrections found no row whose diff is -1".into());
        }
        let bipartite = options.bipartite.unwrap_or(columns.imply_bipartite);
        if options.bipartite.is_none() && columns.hint_at_two_sides() {
            warnings.push(format!(
                "{} and {} share one id space; pass --bipartite if they are different kinds of thing",
                columns.names.src, columns.names.dst
            ));
        }
        if columns.assumed && in_source_order {
            warnings.push("the first column ascends and the third does not; if the time comes first, pass --time 1 --src 2 --dst 3".into());
        }
        Ok(Self {
            name: opening.name.clone(),
            ids: opening.ids.clone(),
            columns: columns.names.clone(),
            bipartite,
            integers: if bipartite { text.map(|text| !text) } else { [!text[0] && !text[1]; 2] },
            warnings,
            retractions,
            store,
            extents,
            ticker,
            time_format: options.time_format.clone(),
            recent: Mutex::new((usize::MAX, Vec::new())),
        })
    }
}

impl Opening<'_> {
    fn empty(&self) -> Error {
        Error::file(&self.name, "it holds no events")
    }

    /// Reads the times alone, and gives the parts in time order if that needs no sorting of rows.
    fn survey(&self, tables: &[(Arc<EventColumns>, Table)]) -> Result<Option<Opened>> {
        let mut stored = Vec::new();
        for (columns, table) in tables {
            let Some(file) = table.parquet() else { return Ok(None) };
            let selection = Selection { heading: table.heading.clone(), columns: columns.selected.as_slice().into() };
            stored.extend(file.parts().into_iter().map(|part| Stored {
                part,
                selection: selection.clone(),
                columns: columns.clone(),
            }));
        }
        let rows: usize = stored.iter().map(|stored| stored.part.rows).sum();
        if rows <= SMALL_ROWS {
            return Ok(None);
        }
        self.control.begin("scanning", rows as u64);
        let format = self.options.time_format.as_deref();
        let look = |stored: &Stored| {
            let times = stored
                .times(format)
                .and_then(|times| self.control.advance(stored.part.rows as u64).map(|()| times))
                .ok()?;
            times
                .values
                .is_sorted()
                .then_some((Spread::of(&times.values, times.kind), stored.piece(&self.ids, format, 1).ok()?))
        };
        // A fault is left for the full read, which meets the faults in the file's order.
        let Some(looks) = stored.par_iter().with_max_len(1).map(look).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let (mut spreads, samples): (Vec<Spread>, Vec<Piece>) = looks.into_iter().unzip();
        let kind = spreads.iter().map(|spread| spread.kind).max().unwrap_or_default();
        spreads.iter_mut().try_for_each(|spread| spread.widen(kind)).in_file(&self.name)?;

        let mut order: Vec<usize> = (0..stored.len()).collect();
        order.sort_by_key(|&at| spreads[at].first);
        if !order.is_sorted_by(|&a, &b| (spreads[a].last, a) < (spreads[b].first, b)) {
            return Ok(None);
        }
        let (ticker, extents) =
            self.lay_out(&order.iter().map(|&at| (stored[at].part.rows, spreads[at])).collect::<Vec<_>>())?;
        let store = Store::Parquet(order.iter().map(|&at| stored[at].clone()).collect());
        Ok(Some(Opened { store, extents, ticker, text: self.text(&samples)?, in_source_order: false }))
    }

    fn load(
        &self,
        tables: impl Iterator<Item = Result<(Arc<EventColumns>, Table)>>,
        tgb: Option<Format>,
        retractions: &mut Vec<Uncounted>,
    ) -> Result<Opened> {
        self.control.check()?;
        self.control.begin("reading", 0);
        let mut loaded = Vec::new();
        for next in tables {
            let (columns, table) = next?;
            let decode = |batch: &_, piece: &mut Piece| {
                piece.decode(batch, &columns, &self.ids, self.options.time_format.as_deref())
            };
            table.read(&columns.selected, self.control, decode, |mut piece| {
                retractions.append(&mut piece.retractions);
                loaded.extend(Some(piece).filter(|piece| !piece.events.is_empty()).map(Loaded::new));
                Ok(())
            })?;
        }
        let kind = loaded.iter().map(|piece| piece.first.kind).max().ok_or_else(|| self.empty())?;
        let spreads: Option<Vec<_>> =
            loaded.iter().map(|piece| piece.spread.filter(|(_, spread)| spread.kind == kind)).collect();
        let is_ready = |spreads: &Vec<(usize, Spread)>| spreads.is_sorted_by(|a, b| a.1.last <= b.1.first);
        if let Some(spreads) = spreads.filter(|_| tgb.is_none() && kind != TimeKind::Float).filter(is_ready) {
            let ((ticker, extents), (firsts, held)): (_, (Vec<_>, _)) =
                (self.lay_out(&spreads)?, loaded.into_iter().map(|piece| (piece.first, piece.held)).unzip());
            return Ok(Opened {
                store: Store::Memory(held),
                extents,
                ticker,
                text: self.text(&firsts)?,
                in_source_order: false,
            });
        }
        let mut pieces: Vec<Piece> =
            loaded.into_iter().map(|piece| Piece { events: piece.held.events(), ..piece.first }).collect();
        pieces.iter_mut().try_for_each(|piece| piece.kind.widen(&mut piece.events.time, kind)).in_file(&self.name)?;
        if let Some(format) = tgb {
            tgb::renumber(&mut pieces, format).in_file(&self.name)?;
        }
        let text = self.text(&pieces)?;
        let mut pieces: Vec<Events<Key>> = pieces.into_iter().map(|piece| piece.events).collect();
        let mut in_source_order = false;
        if !ascends(&pieces, |piece| &piece.time) {
            in_source_order = !text[0] && ascends(&pieces, |piece| &piece.src);
            pieces = sorted(pieces);
        }
        let (ticker, extents) =
            self.lay_out(&pieces.iter().map(|piece| (piece.len(), Spread::of(&piece.time, kind))).collect::<Vec<_>>())?;
        pieces.iter_mut().try_for_each(|piece| ticker.count(&mut piece.time, kind)).in_file(&self.name)?;
        Ok(Opened {
            store: Store::Memory(pieces.into_iter().map(Held::new).collect()),
            extents,
            ticker,
            text,
            in_source_order,
        })
    }

    /// Whether any source, and any destination, is not an integer. The pieces must have the same columns.
    fn text(&self, pieces: &[Piece]) -> Result<[bool; 2]> {
        if pieces.iter().any(|piece| piece.extras() != pieces[0].extras()) {
            return Err(Error::file(
                &self.name,
                "the events differ in their weights, labels or number of features; give them all the same columns",
            ));
        }
        Ok([0, 1].map(|end| pieces.iter().any(|piece| piece.text[end])))
    }

    /// Chooses the tick for sorted pieces of one kind of time, given with their rows, and lays them end to end.
    fn lay_out(&self, pieces: &[(usize, Spread)]) -> Result<(Ticker, Vec<Extent>)> {
        let mut ends: Vec<Time> = pieces.iter().flat_map(|(_, spread)| [spread.first, spread.last]).collect();
        let whole = Spread {
            fractional: pieces.iter().any(|(_, spread)| spread.fractional),
            ..Spread::of(&ends, pieces[0].1.kind)
        };
        let ticker = Ticker::choose(whole, self.options.time_resolution.as_deref()).in_file(&self.name)?;
        ticker.count(&mut ends, whole.kind).in_file(&self.name)?;
        let extent = |next: &mut usize, (&(rows, _), ends): (&(usize, Spread), &[Time])| {
            Some(Extent { first_row: std::mem::replace(next, *next + rows), rows, first: ends[0], last: ends[1] })
        };
        Ok((ticker, pieces.iter().zip(ends.chunks(2)).scan(0, extent).collect()))
    }
}

fn ascends(pieces: &[Events<Key>], column: fn(&Events<Key>) -> &Vec<i64>) -> bool {
    pieces.is_sorted_by(|a, b| column(a).last() <= column(b).first())
        && pieces.par_iter().all(|piece| column(piece).is_sorted())
}

/// In time order, with equal times in their present order.
fn sorted(pieces: Vec<Events<Key>>) -> Vec<Events<Key>> {
    let (mut all, rows) = (Events::default(), pieces.iter().map(Events::len).sum());
    all.reserve(rows);
    pieces.into_iter().for_each(|piece| all.append(piece));
    let mut order: Vec<(Time, usize)> = all.time.iter().copied().zip(0..).collect();
    order.par_sort_unstable();
    order.par_chunks(PIECE_ROWS).map(|order| all.take(&order.iter().map(|&(_, row)| row).collect::<Vec<_>>())).collect()
}
