//! Tables that give nodes a vector: embeddings and node features.

use std::path::Path;

use hashbrown::HashMap;

use super::Batches;
use super::lists::open_with;
use super::table::{Batch, Table};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::ids::{Id, Ids, Key};

/// One vector for each of some ids.
pub(crate) struct Vectors {
    pub width: usize,
    pub values: Vec<f32>,
    ids: Ids,
    rows: HashMap<Key, usize>,
}

/// Whether this is a name under which pandas saves its index.
pub(super) fn is_row_number(name: &str) -> bool {
    name.is_empty() || name.starts_with("__index_level_") || name.starts_with("Unnamed: ")
}

impl Vectors {
    /// Reads the column `node` and lists of numbers from `column`. A null list is no vector.
    /// Gives `None` if there is no such column.
    pub fn read_column(path: &Path, column: &str) -> Result<Option<Self>> {
        let table = open_with(path, "node")?;
        table.heading.required(column).ok().map(|column| Self::read(table, &[column], &Control::default())).transpose()
    }

    /// Reads the column `features` if there is one, or else all columns but `node` side by side.
    pub fn read_features(path: &Path, batches: Option<Batches>, control: &Control) -> Result<Self> {
        let table = batches.map_or_else(
            || open_with(path, "node"),
            |batches| Ok(Table::from_batches("the table of nodes", batches)),
        )?;
        let node = table.heading.required("node")?;
        let others = || {
            (0..table.heading.names.len())
                .filter(|&column| column != node && !is_row_number(&table.heading.names[column]))
                .collect()
        };
        let columns: Vec<usize> = table.heading.required("features").map_or_else(|_| others(), |column| vec![column]);
        Self::read(table, &columns, control)
    }

    /// A hash of the ids and their vectors, in whatever order they were stored.
    pub fn digest(&self) -> u64 {
        let of = |(&key, &row)| {
            xxhash_rust::xxh3::xxh3_64_with_seed(bytemuck::cast_slice(self.row(row)), self.ids.stable_hash(key))
        };
        self.rows.iter().map(of).fold(0, u64::wrapping_add)
    }

    fn read(table: Table, columns: &[usize], control: &Control) -> Result<Self> {
        let (heading, ids) = (table.heading.clone(), Ids::default());
        let decode = |batch: &Batch, parts: &mut Vec<(Vec<Key>, Vec<f32>)>| {
            let (mut keys, mut values) = (Vec::new(), Vec::new());
            batch.column(0)?.keys(&ids, &mut keys)?;
            if columns.len() == 1 {
                let (column, mut rows) = (batch.nullable(1)?, 0..);
                keys.retain(|_| rows.next().is_some_and(|row| column.is_present(row)));
                values = column.vectors()?;
            } else {
                batch.side_by_side(1, &mut values)?;
            }
            parts.push((keys, values));
            Ok(())
        };
        let (mut width, mut all, mut rows) = (0, Vec::new(), HashMap::new());
        table.read(&[&[heading.required("node")?], columns].concat(), control, decode, |parts| {
            for (keys, values) in parts.into_iter().filter(|(keys, _)| !keys.is_empty()) {
                width = if rows.is_empty() { values.len() / keys.len() } else { width };
                if values.len() != width * keys.len() {
                    return Err(Error::file(&heading.path, format!("the vector of the node {} does not have {width} values as those before it do; make them all one length", ids.text(keys[0]))));
                }
                if let Some(&twice) = keys.iter().find(|&&key| rows.insert(key, rows.len()).is_some()) {
                    return Err(Error::file(&heading.path, format!("the node {} has two rows; keep one", ids.text(twice))));
                }
                all.extend(values);
            }
            Ok(())
        })?;
        if width == 0 { Err(heading.fault("it holds no vectors")) } else { Ok(Self { width, values: all, ids, rows }) }
    }

    pub fn row_of(&self, id: &Id) -> Option<usize> {
        let key = match id {
            Id::Integer(number) => self.ids.integer_key(*number),
            Id::Text(text) => self.ids.text_key(text),
        };
        self.rows.get(&key).copied()
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }
}
