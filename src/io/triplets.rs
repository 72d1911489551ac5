//! Answers to "which of two items is closer to a target?"

use std::path::Path;

use super::Batches;
use super::columns::{Role, plain};
use super::graph::{Roster, keep, open};
use super::table::Hints;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::event::Node;
use crate::plan::Options;

const ROLES: [Role; 3] = [
    Role { flag: "--target", names: &["target", "anchor", "query", "reference"] },
    Role { flag: "--closer", names: &["closer", "better", "winner", "positive", "near", "nearer"] },
    Role { flag: "--farther", names: &["farther", "worse", "loser", "negative", "far", "further"] },
];

impl Roster {
    /// Each row's target, closer item and farther one. Nodes are numbered in the order of their ids.
    pub fn read_triplets(
        &mut self,
        (path, batches): (&Path, Option<Batches>),
        options: &Options,
        given: [Option<&String>; 3],
        control: &Control,
    ) -> Result<Vec<[Node; 3]>> {
        let is_named = |field: String| {
            let asked = given.iter().flatten().filter(|name| name.parse::<usize>().is_err());
            ROLES.iter().any(|role| role.names.contains(&field.as_str()))
                || asked.map(|name| plain(name)).any(|name| name == field)
        };
        let is_header = |fields: &[String]| fields.iter().filter(|field| is_named(plain(field))).count() >= 2;
        let table = open(path, batches, Hints { options, is_header: &is_header })?;
        let (heading, mut columns, mut triplets) = (table.heading.clone(), Vec::new(), Vec::new());
        for (role, given) in ROLES.iter().zip(given) {
            columns.extend(heading.optional(role, given, &columns)?.filter(|column| !columns.contains(column)));
        }
        if columns.len() < 3 {
            // Data sets differ in their order, and a wrong guess would still give plausible figures.
            return Err(heading.fault(
                "pass --target, --closer and --farther, each with a different column's name or its position from 1",
            ));
        }
        let unread = ["count", "weight"].into_iter().find(|name| heading.required(name).is_ok());
        self.warnings
            .extend(unread.map(|name| format!("the column {name} is not read; repeat a row to make it count more")));
        control.begin("reading", 0);
        table.read(&columns, control, keep, |batches| {
            for batch in &batches {
                let [targets, closer, farther] =
                    [self.number(batch, 0)?, self.number(batch, 1)?, self.number(batch, 2)?];
                if let Some(row) = closer.iter().zip(&farther).position(|(one, other)| one == other) {
                    return Err(batch.fault(2, Some(row), "an item is compared with itself; drop the row"));
                }
                triplets.extend((0..batch.len()).map(|row| [targets[row], closer[row], farther[row]]));
            }
            Ok(())
        })?;
        if triplets.is_empty() {
            return Err(Error::file(&heading.path, "it holds no triplets"));
        }
        self.warn_of_first_row(&heading, options);
        let numbers = self.sort();
        Ok(triplets.into_iter().map(|triplet| triplet.map(|node| numbers[node as usize])).collect())
    }
}
