//! A piece that is held in memory. Fresh memory costs more time than parsing does, so it takes half where it can.

use crate::event::Events;
use crate::ids::Key;
use crate::matrix::vectorised;

/// A column as 32-bit distances from its least value, if they fit.
enum Column {
    Narrow(i64, Vec<u32>),
    Wide(Vec<i64>),
}

impl Column {
    fn new(values: Vec<i64>) -> Self {
        let (least, most) = vectorised(
            #[inline(always)]
            || values.iter().fold((i64::MAX, i64::MIN), |(least, most), &value| (least.min(value), most.max(value))),
        );
        match u32::try_from(most.abs_diff(least)) {
            Ok(_) => Self::Narrow(least, values.iter().map(|value| (value - least) as u32).collect()),
            Err(_) => Self::Wide(values),
        }
    }

    fn values(&self) -> Vec<i64> {
        match self {
            Self::Narrow(least, distances) => distances.iter().map(|&distance| least + i64::from(distance)).collect(),
            Self::Wide(values) => values.clone(),
        }
    }
}

pub(super) struct Held {
    /// Sources, destinations and times.
    columns: [Column; 3],
    /// The other columns.
    rest: Events<Key>,
}

impl Held {
    pub fn new(mut rest: Events<Key>) -> Self {
        let columns = [&mut rest.src, &mut rest.dst, &mut rest.time].map(|values| Column::new(std::mem::take(values)));
        Self { columns, rest }
    }

    pub fn times(&self) -> Vec<i64> {
        self.columns[2].values()
    }

    pub fn events(&self) -> Events<Key> {
        let [src, dst, time] = self.columns.each_ref().map(Column::values);
        Events { src, dst, time, ..self.rest.clone() }
    }
}
