//! Which column plays which part.

use serde::Serialize;

use super::table::Heading;
use crate::error::Result;
use crate::needs::Needs;
use crate::plan::{Format, Options};

/// A part that a column plays: its flag, and its usual names with the foremost first.
pub(super) struct Role {
    pub flag: &'static str,
    pub names: &'static [&'static str],
}

pub(super) const SOURCE: Role = Role {
    flag: "--src",
    names: &[
        "src",
        "source",
        "u",
        "from",
        "userid",
        "user",
        "srcid",
        "sourceid",
        "fromid",
        "fromnodeid",
        "sender",
        "head",
    ],
};
pub(super) const DESTINATION: Role = Role {
    flag: "--dst",
    names: &[
        "dst",
        "target",
        "i",
        "to",
        "itemid",
        "item",
        "v",
        "dest",
        "destination",
        "dstid",
        "targetid",
        "destinationid",
        "toid",
        "tonodeid",
        "receiver",
        "recipient",
        "tail",
    ],
};
const TIME: Role =
    Role { flag: "--time", names: &["time", "t", "ts", "timestamp", "datetime", "date", "unixts", "eventtime"] };
const WEIGHT: Role = Role { flag: "--weight", names: &["weight", "w"] };
const LABEL: Role = Role { flag: "--label", names: &["label", "statelabel"] };
const FEATURES: Role = Role { flag: "--features", names: &["features", "commaseparatedlistoffeatures"] };

/// A name without its case, spaces and underscores.
pub(super) fn plain(name: &str) -> String {
    name.chars().filter(|char| !matches!(char, ' ' | '_' | '-')).flat_map(char::to_lowercase).collect()
}

impl Heading {
    fn matching(&self, is_match: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.names.len()).filter(|&at| self.named && is_match(&self.names[at])).collect()
    }

    /// The column that the user gave, by name or by position from 1.
    pub(super) fn given(&self, flag: &str, wanted: &str) -> Result<usize> {
        let exact = self.matching(|name| name == wanted);
        let position = wanted.parse::<usize>().ok().filter(|position| (1..=self.names.len()).contains(position));
        match (
            position,
            if exact.is_empty() { self.matching(|name| plain(name) == plain(wanted)) } else { exact }.as_slice(),
        ) {
            (Some(position), _) => Ok(position - 1),
            (None, [only]) => Ok(*only),
            (None, []) => Err(self.fault(format!(
                "{flag} {wanted}: there is no such column; give a name, or a position from 1 to {}",
                self.names.len()
            ))),
            (None, _) => {
                Err(self.fault(format!("{flag} {wanted}: several columns have that name; give a position from 1")))
            }
        }
    }

    /// The column with one of the role's usual names, other than those `taken`.
    pub(super) fn usual(&self, role: &Role, taken: &[usize]) -> Result<Option<usize>> {
        let mut found = self.matching(|name| role.names.contains(&plain(name).as_str()));
        found.retain(|at| !taken.contains(at));
        let has = |name: &str| found.iter().any(|&at| plain(&self.names[at]) == name);
        // Beside a date, a column called time may hold only the time of day.
        if has(role.names[0]) && !has("date") {
            found.retain(|&at| plain(&self.names[at]) == role.names[0]);
        }
        match found[..] {
            [first, second, ..] => Err(self.fault(format!(
                "both {} and {} could be meant; choose one with {}",
                self.names[first], self.names[second], role.flag
            ))),
            _ => Ok(found.first().copied()),
        }
    }

    /// The column that a fixed format calls `name`.
    pub(super) fn required(&self, name: &str) -> Result<usize> {
        match self.matching(|own| plain(own) == plain(name))[..] {
            [only] => Ok(only),
            _ => Err(self.fault(format!("it needs one column named {name}"))),
        }
    }

    pub(super) fn optional(&self, role: &Role, given: Option<&String>, taken: &[usize]) -> Result<Option<usize>> {
        given.map_or_else(|| self.usual(role, taken), |wanted| self.given(role.flag, wanted).map(Some))
    }
}

/// Whether a row of text names at least two of the columns that events need, or one that the user asked for.
pub(super) fn is_event_header(options: &Options, fields: &[String]) -> bool {
    let has = |name: &str| fields.iter().any(|field| plain(field) == plain(name));
    let asked = [&options.src, &options.dst, &options.time]
        .into_iter()
        .flatten()
        .any(|name| name.parse::<usize>().is_err() && has(name));
    asked || [SOURCE, DESTINATION, TIME].iter().filter(|role| role.names.iter().any(|name| has(name))).count() >= 2
}

/// The columns that a run read, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ColumnNames {
    /// The sources' column.
    pub src: String,
    /// The destinations' column.
    pub dst: String,
    /// The times' column.
    pub time: String,
}

impl std::fmt::Display for ColumnNames {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}, {}, {}", self.src.escape_debug(), self.dst.escape_debug(), self.time.escape_debug())
    }
}

/// How a table's column `diff` is read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Corrective {
    /// Without `--corrections`, it is only checked for retractions.
    pub is_on: bool,
    pub has_at: bool,
    /// A replay has no watermark to stand in for `at`.
    pub needs_at: bool,
}

/// The positions of an event table's columns.
#[derive(Clone, Debug)]
pub(super) struct EventColumns {
    /// Source, destination and time, then `diff`, `at`, the weight and the label if they are read, then any features.
    pub selected: Vec<usize>,
    pub diff: Option<Corrective>,
    pub weight: bool,
    pub label: bool,
    pub names: ColumnNames,
    /// Whether users and items are different things even where their numbers coincide.
    pub imply_bipartite: bool,
    /// Whether the columns' parts were assumed from their order.
    pub assumed: bool,
}

impl EventColumns {
    pub fn choose(heading: &Heading, options: &Options, tgb: Option<Format>, needs: Needs) -> Result<Self> {
        let roles = [(SOURCE, &options.src), (DESTINATION, &options.dst), (TIME, &options.time)];
        let mut core = [None; 3];
        for (column, (role, given)) in core.iter_mut().zip(&roles) {
            *column = given.as_ref().map(|wanted| heading.given(role.flag, wanted)).transpose()?;
        }
        let in_place = core.iter().enumerate().all(|(at, column)| column.is_none_or(|column| column == at));
        let by_position = match tgb {
            Some(Format::Tgb) => Some([1, 2, 0]),
            Some(_) => Some([0, 1, 2]),
            None => (!heading.named && heading.names.len() == 3 && in_place).then_some([0, 1, 2]),
        };
        for at in 0..3 {
            if core[at].is_none() {
                let taken: Vec<usize> = core.iter().flatten().copied().collect();
                core[at] = match by_position {
                    Some(positions) => Some(positions[at]).filter(|&position| position < heading.names.len()),
                    None => heading.usual(&roles[at].0, &taken)?,
                };
            }
        }
        let [Some(src), Some(dst), Some(time)] = core else {
            let flags: Vec<_> =
                roles.iter().zip(core).filter(|(_, column)| column.is_none()).map(|((role, _), _)| role.flag).collect();
            let reason = if heading.named { "not every column has a usual name" } else { "it has no header" };
            return Err(heading.fault(format!(
                "{reason}; pass {}, each with a column's name or its position from 1",
                flags.join(", ")
            )));
        };
        if src == dst || src == time || dst == time {
            return Err(heading.fault("--src, --dst and --time must be three different columns"));
        }
        let mut selected = vec![src, dst, time];
        let named = |name: &str| {
            heading.matching(|own| plain(own) == name).into_iter().find(|column| !selected.contains(column))
        };
        let (diff, is_on) = (named("diff"), options.corrections.is_some());
        let at = named("at").filter(|_| is_on && diff.is_some());
        selected.extend(diff.into_iter().chain(at));
        let diff = diff.map(|_| Corrective { is_on, has_at: at.is_some(), needs_at: false });
        let mut extra = |role: &Role, given: Option<&String>, needed: bool| -> Result<bool> {
            let column = if needed || given.is_some() { heading.optional(role, given, &selected)? } else { None }
                .filter(|_| needed);
            selected.extend(column);
            selected.extend(
                heading
                    .overflow
                    .filter(|&first| Some(first) == column)
                    .into_iter()
                    .flat_map(|first| first + 1..heading.names.len()),
            );
            Ok(column.is_some())
        };
        let weight = extra(&WEIGHT, options.weight.as_ref(), needs.weights)?;
        let label = extra(&LABEL, options.label.as_ref(), needs.labels)?;
        for given in options.features.iter().map(Some).chain(options.features.is_empty().then_some(None)) {
            extra(&FEATURES, given, needs.features)?;
        }
        let [src, dst, time] = [src, dst, time].map(|column| heading.names[column].clone());
        // KONECT's files declare themselves in their first line.
        let declared = heading.preview.first().is_some_and(|line| line.starts_with("% bip"));
        let imply_bipartite =
            tgb.is_none() && (declared || plain(&src).starts_with("user") && plain(&dst).starts_with("item"));
        let assumed = tgb.is_none() && by_position.is_some() && options.time.is_none();
        Ok(Self { selected, diff, weight, label, names: ColumnNames { src, dst, time }, imply_bipartite, assumed })
    }

    /// Whether the names suggest two kinds of node without settling it.
    pub fn hint_at_two_sides(&self) -> bool {
        let (src, dst) = (plain(&self.names.src), plain(&self.names.dst));
        !self.imply_bipartite && src.starts_with("user") && dst.ends_with("id") && !dst.contains("user")
    }
}
