//! A piece that is held in memory. Fresh memory costs more time than parsing does, so it takes half where it can.

use crate::event::Events;
use crate::ids::Key;

/// A column as 32-bit distances from some base, if they fit.
enum Column {
    Narrow(i64, Vec<u32>),
    Wide(Vec<i64>),
}

impl Column {
    fn new(values: Vec<i64>) -> Self {
        let base = values.first().map_or(0, |first| first.wrapping_sub(1 << 31));
        let distances = values.iter().map(|value| value.wrapping_sub(base) as u64);
        match distances.clone().fold(0, |all, distance| all | distance) >> 32 {
            0 => Self::Narrow(base, distances.map(|distance| distance as u32).collect()),
            _ => Self::Wide(values),
        }
    }

    fn values(&self) -> Vec<i64> {
        match self {
            Self::Narrow(base, distances) => {
                distances.iter().map(|&distance| base.wrapping_add(distance.into())).collect()
            }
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
