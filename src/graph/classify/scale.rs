//! Features at a size that a network can learn from. Sparse ones stay sparse.

use clap::ValueEnum;
use serde::Serialize;

use crate::learn::Moments;
use crate::learn::gat::Sparse;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Scale {
    /// rows for features like counts of words: from 0, mostly 0, and with no column that stands out; otherwise columns
    Auto,
    /// Subtract the least of all cells, and divide each row by its sum if that is above 1
    Rows,
    /// Standardise each column, but do not centre one that is mostly 0
    Columns,
    /// Leave them as they are
    None,
}

impl Scale {
    /// `cells` gives a row's columns and values, with NaN for a missing one, which becomes 0. Cells that it leaves out
    /// are 0 and stay so.
    pub fn apply<I: Iterator<Item = (u32, f64)>>(
        self,
        [rows, width]: [usize; 2],
        cells: impl Fn(usize) -> I,
    ) -> (Sparse, Self) {
        let (mut least, mut given, mut columns) = (f64::MAX, 0, vec![(Moments::default(), 0); width]);
        for (column, value) in (0..rows).flat_map(&cells) {
            (least, given) = (least.min(value), given + 1);
            match &mut columns[column as usize] {
                (_, missing) if value.is_nan() => *missing += 1,
                (moments, _) if value != 0.0 => moments.add(value),
                _ => {}
            }
        }
        let (is_whole, known) = (given == rows * width, |&(_, missing): &(Moments, usize)| (rows - missing) as f64);
        let [cells_known, filled, total] = columns.iter().fold([0.0; 3], |sums, own| {
            [sums[0] + known(own), sums[1] + own.0.count, sums[2] + own.0.count * own.0.mean]
        });
        // Dividing by a sum that one measurement decides would wipe that measurement out.
        let stands_out =
            |own: &(Moments, usize)| own.0.count > 0.9 * known(own) || own.0.count * own.0.mean > total / 10.0;
        let scale = match self {
            Self::Auto if least >= 0.0 && 4.0 * filled <= cells_known && !columns.iter().any(stands_out) => Self::Rows,
            Self::Auto => Self::Columns,
            given => given,
        };
        let standard = |own: &(Moments, usize)| {
            let (Moments { count, mean, squares }, known) = (own.0, known(own));
            let centre = if is_whole && 2.0 * count > known { mean * (count / known) } else { 0.0 };
            let squares = squares + count * (mean - centre).powi(2) + (known - count) * centre * centre;
            [centre, if squares > 0.0 { (known / squares).sqrt() } else { 0.0 }]
        };
        let changes = match scale {
            Self::Columns => columns.iter().map(standard).collect(),
            Self::Rows if is_whole => vec![[least, 1.0]; width],
            _ => vec![[0.0, 1.0]; width],
        };
        let changed = |row: usize| {
            let change = |(column, value): (u32, f64)| {
                let [centre, factor] = changes[column as usize];
                (column, (value - centre) * factor)
            };
            cells(row).map(change).filter(|cell| cell.1.abs() > 0.0)
        };
        let row = |row: usize| {
            let sum = if scale == Self::Rows { changed(row).map(|cell| cell.1.abs()).sum() } else { 1.0f64 };
            changed(row).map(move |(column, value)| (column, (value / sum.max(1.0)) as f32))
        };
        (Sparse { width, cells: (0..rows).map(row).collect() }, scale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_equals_its_definition() {
        let table = [[1e12 + 1.0, 0.0, 5.0], [1e12 - 1.0, 0.0, 5.0], [f64::NAN, 3.0, 5.0], [f64::NAN, 0.0, 5.0]];
        let (own, scale) = Scale::Auto.apply([4, 3], |row| (0..).zip(table[row]));
        assert!(scale == Scale::Columns && own.cells.items == [(0, 1.0), (0, -1.0), (1, 2.0)]);
        let table = [[-1.0, 0.0, 2.0], [-1.0, -0.5, -1.0]];
        assert_eq!(
            Scale::Rows.apply([2, 3], |row| (0..).zip(table[row])).0.cells.items,
            [(1, 0.25), (2, 0.75), (1, 0.5)]
        );
        let words = |row: usize| [(row as u32, 1.0), (row as u32 + 20, 3.0)];
        let (own, scale) = Scale::Auto.apply([20, 41], |row| words(row).into_iter());
        assert!(scale == Scale::Rows && own.cells.row(2) == [(2, 0.25), (22, 0.75)]);
        let with_an_age = |row: usize| words(row).into_iter().chain([(40, 30.0 + row as f64)]);
        let mostly_missing = |row: usize| (0..40).map(move |at| (at, if at as usize == row { 1.0 } else { f64::NAN }));
        assert!(
            [Scale::Auto.apply([20, 41], with_an_age).1, Scale::Auto.apply([40; 2], mostly_missing).1]
                == [Scale::Columns; 2]
        );
    }
}
