//! Some rows of some columns, which know their place in their file.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::{Heading, text};
use crate::error::{Error, InFile, Result};

/// Some columns of one table.
#[derive(Clone)]
pub(crate) struct Selection {
    pub heading: Arc<Heading>,
    pub columns: Arc<[usize]>,
}

/// Where a batch's rows are in their file, counted from 1.
#[derive(Clone)]
pub(super) enum Places {
    RowsFrom(usize),
    Lines(Arc<text::Lines>),
    /// These rows of another batch.
    Picked(Arc<Places>, Vec<usize>),
}

impl Places {
    /// Whether a row goes by its line, and its number.
    fn of(&self, row: usize) -> (bool, usize) {
        match self {
            Self::RowsFrom(first) => (false, first + row),
            Self::Lines(lines) => (true, lines.of_row(row)),
            Self::Picked(all, rows) => all.of(rows[row]),
        }
    }
}

/// Consecutive rows of the selected columns.
#[derive(Clone)]
pub(crate) struct Batch {
    pub arrays: Vec<ArrayRef>,
    pub(super) selection: Selection,
    pub(super) places: Places,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.arrays.first().map_or(0, |array| array.len())
    }

    pub fn heading(&self) -> &Heading {
        &self.selection.heading
    }

    /// The first row's number in its file, or in text its line's.
    pub fn first_place(&self) -> usize {
        self.places.of(0).1
    }

    pub fn pick(&self, rows: &[usize]) -> Result<Self> {
        let indexes = arrow_array::UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64));
        let arrays = arrow_select::take::take_arrays(&self.arrays, &indexes, None).in_file(&self.heading().path)?;
        Ok(Self {
            arrays,
            selection: self.selection.clone(),
            places: Places::Picked(Arc::new(self.places.clone()), rows.to_vec()),
        })
    }

    /// Some rows of a batch that is not text.
    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let arrays = self.arrays.iter().map(|array| array.slice(rows.start, rows.len())).collect();
        Self { arrays, selection: self.selection.clone(), places: Places::RowsFrom(self.first_place() + rows.start) }
    }

    pub fn name(&self, column: usize) -> &str {
        &self.heading().names[self.selection.columns[column]]
    }

    /// An error in one of the selected columns, at one row or in all of them.
    pub fn fault(&self, column: usize, row: Option<usize>, problem: impl Display) -> Error {
        let place = match row.map(|row| self.places.of(row)) {
            None => String::new(),
            Some((false, row)) => format!("row {row}, "),
            Some((true, line)) => format!("{}, ", self.heading().line(line)),
        };
        let heading = self.heading();
        heading.fault(format!("{place}column {}: {problem}", self.name(column)))
    }
}
