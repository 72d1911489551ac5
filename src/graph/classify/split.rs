//! Nodes' classes, and which nodes are for training, for validation and for the test.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use clap::{Args, ValueEnum};
use rand::seq::SliceRandom;
use serde::Serialize;

use crate::error::{Error, Result, refuse};
use crate::event::Node;
use crate::io::graph::{NodeTable, Roster};
use crate::lists::Lists;
use crate::plan::within;
use crate::report::grouped;
use crate::seed::Seed;

pub(super) const PARTS: [&str; 3] = ["train", "validation", "test"];
pub(super) type Parts = [Vec<Node>; 3];

pub(super) struct Labels {
    /// For each row of the table of nodes.
    pub classes: Vec<Option<u32>>,
    /// In order, so that no row decides a class's number.
    pub names: Vec<String>,
    /// The table's column, and a row of it for each class.
    pub column: ArrayRef,
    pub examples: Vec<u32>,
}

impl Labels {
    pub fn read(table: &NodeTable, name: &str, warnings: &mut Vec<String>) -> Result<Self> {
        let Some((column, texts)) = table.texts(name)? else {
            let problem = format!("it has no column {name} beside the features; name the classes' column with --label");
            return Err(Error::file(&table.path, problem));
        };
        let rows = || (0u32..).zip(&texts).map(|(row, text)| Some((without_zero_decimals(text.as_ref()?), row)));
        let (names, examples): (Vec<&str>, Vec<u32>) = BTreeMap::from_iter(rows().flatten()).into_iter().unzip();
        let classes = Vec::from_iter(rows().map(|own| Some(names.binary_search(&own?.0).ok()? as u32)));
        let (mut spellings, bare) = (BTreeMap::new(), |name: &str| name.trim_end_matches('.').to_lowercase());
        let alike = names.iter().find_map(|name| Some((spellings.insert(bare(name), name)?, name)));
        warnings
            .extend(alike.map(|(one, other)| {
                format!("{one:?} and {other:?} are two classes; spell them alike if they are one")
            }));
        let labelled = classes.iter().flatten().count();
        if !(2..=labelled / 2).contains(&examples.len()) {
            let found = format!("column {name} has {} class(es) among {labelled} labelled node(s)", examples.len());
            return Err(Error::file(&table.path, found + "; it needs at least two classes, and twice as many nodes"));
        }
        Ok(Self { names: names.into_iter().map(String::from).collect(), classes, column, examples })
    }

    /// A warning, if a class has no node to train on.
    pub fn untaught(&self, train: &[Node]) -> Option<String> {
        let mut is_taught = vec![false; self.names.len()];
        train.iter().filter_map(|&node| self.classes[node as usize]).for_each(|class| is_taught[class as usize] = true);
        let name = &self.names[is_taught.iter().position(|&is| !is)?];
        Some(format!("the class {name:?} has no node to train on, so it cannot be learnt"))
    }
}

/// A column of whole numbers with gaps is often saved as floats.
fn without_zero_decimals(text: &str) -> &str {
    text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(text)
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    /// As the column split says: train, val or test
    #[value(alias = "public")]
    Column,
    /// 60%, 20% and 20% of each class, drawn for each run
    Shares,
    /// So many of each class to train on, and so many others, drawn for each run
    Random,
}

#[derive(Args, Serialize)]
#[command(about = None, long_about = None, next_help_heading = "Evaluation")]
#[serde(rename_all = "kebab-case")]
pub(super) struct Split {
    /// Which nodes are for training, validation and the test [default: column if there is one, or else shares]
    #[arg(long, value_enum)]
    split: Option<Kind>,
    /// Under --split random, the nodes of each class to train on [default: 20]
    #[arg(long, value_name = "N", value_parser = within(1..=u32::MAX as usize))]
    per_class: Option<usize>,
    /// The nodes for validation there [default: 500]
    #[arg(long, value_name = "N", value_parser = within(1..=u32::MAX as usize))]
    validation: Option<usize>,
    /// The nodes for the test there [default: 1000]
    #[arg(long, value_name = "N", value_parser = within(0..=u32::MAX as usize))]
    test: Option<usize>,
}

impl Split {
    /// The parts that the table gives, unless they are to be drawn.
    pub fn given(&self, table: &NodeTable, labels: &Labels, roster: &mut Roster) -> Result<Option<Parts>> {
        if self.split != Some(Kind::Random) && self.per_class.or(self.validation).or(self.test).is_some() {
            refuse!("--per-class, --validation and --test are for --split random");
        }
        let texts = match (self.split, table.texts("split")?) {
            (None | Some(Kind::Column), Some((_, texts))) => texts,
            (Some(Kind::Column), None) => return Err(Error::file(&table.path, "it has no column split; drop --split")),
            _ => return Ok(None),
        };
        let (mut parts, mut unlabelled) = (Parts::default(), 0);
        for (node, text) in (0..).zip(texts).filter_map(|(node, text)| Some((node, text?))) {
            let part = match text.to_lowercase().as_str() {
                "train" | "training" => 0,
                "val" | "valid" | "validation" | "dev" => 1,
                "test" => 2,
                "none" => continue,
                _ => {
                    let found = format!("the node {} has {text:?} in column split", roster.name(node).escape_debug());
                    return Err(Error::file(&table.path, found + "; write train, val or test, or leave it empty"));
                }
            };
            if labels.classes[node as usize].is_some() { parts[part].push(node) } else { unlabelled += 1 }
        }
        if let Some(part) = parts[..2].iter().position(Vec::is_empty) {
            let problem =
                format!("column split has no labelled node for {}; mark some, or pass --split shares", PARTS[part]);
            return Err(Error::file(&table.path, problem));
        }
        let note = || format!("{} node(s) of the split have no label, and were left out of it", grouped(unlabelled));
        roster.warnings.extend((unlabelled > 0).then(note));
        Ok(Some(parts))
    }

    pub fn drawn(&self, labels: &Labels, seed: Seed) -> Result<Parts> {
        let (mut nodes, rng) = (Vec::new(), &mut seed.named("split").rng());
        nodes.extend(labels.classes.iter().zip(0..).filter_map(|(&class, node)| Some((class? as usize, node))));
        nodes.shuffle(rng);
        let (by_class, mut parts) =
            (Lists::<Node>::grouped(labels.examples.len(), nodes.into_iter()), Parts::default());
        let is_random = self.split == Some(Kind::Random);
        for own in (0..by_class.len()).map(|class| by_class.row(class)) {
            let train = if is_random { self.per_class.unwrap_or(20).min(own.len()) } else { (3 * own.len() + 2) / 5 };
            let validation = train + (own.len() - train).div_ceil(2);
            let cut = [&own[..train], &own[train..validation], &own[validation..]];
            parts.iter_mut().zip(cut).for_each(|(part, more)| part.extend(more));
        }
        if is_random {
            let (mut rest, [validation, test]) =
                (parts[1..].concat(), [self.validation.unwrap_or(500), self.test.unwrap_or(1000)]);
            if rest.len() < validation + test {
                let left = rest.len();
                refuse!(
                    "{left} labelled node(s) are left after those to train on; lower --per-class, --validation or --test"
                );
            }
            rest.shuffle(rng);
            (parts[1], parts[2]) = (rest[..validation].to_vec(), rest[validation..][..test].to_vec());
        }
        Ok(parts)
    }
}
