//! Features at a size that a network can learn from. Sparse ones stay sparse.

use clap::ValueEnum;
use serde::Serialize;

use crate::learn::Moments;
use crate::learn::gat::Sparse;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Scale {
    /// rows if no cell is negative and three in four are 0, as with counts of words; otherwise columns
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
        let (filled, is_whole) = (columns.iter().map(|own| own.0.count).sum::<f64>(), given == rows * width);
        let scale = match self {
            Self::Auto if least >= 0.0 && 4.0 * filled <= (rows * width) as f64 => Self::Rows,
            Self::Auto => Self::Columns,
            given => given,
        };
        let standard = |&(Moments { count, mean, squares }, missing): &(Moments, usize)| {
            let known = (rows - missing) as f64;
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
        let (own, scale) = Scale::Auto.apply([1, 9], |_| [(2, 1.0), (7, 3.0)].into_iter());
        assert!(scale == Scale::Rows && own.cells.items == [(2, 0.25), (7, 0.75)]);
    }
}
