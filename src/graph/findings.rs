//! What a job found.

use std::fmt::{self, Display, Formatter};

use arrow_array::RecordBatch;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::plan::{flattened, show_setting};
use crate::report::{FORMAT, grouped, metric, table};

/// It serialises to the JSON of `--json`, and displays as text.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    format: u32,
    version: &'static str,
    plan: Map<String, Value>,
    pub(crate) warnings: Vec<String>,
    #[serde(flatten)]
    figures: Map<String, Value>,
    /// The figures that the text shows, in order.
    #[serde(skip)]
    shown: Vec<&'static str>,
    #[serde(skip)]
    pub(super) table: Option<RecordBatch>,
    /// More tables, by the flags that write them.
    #[serde(skip)]
    pub(crate) others: Vec<(&'static str, RecordBatch)>,
    /// What the text shows of a figure that is a list of objects.
    #[serde(skip)]
    pub(super) columns: Vec<&'static str>,
}

impl Findings {
    pub(super) fn new(plan: &impl Serialize, warnings: Vec<String>) -> Self {
        let (plan, version) = (flattened(plan), env!("CARGO_PKG_VERSION"));
        let (figures, shown, table, others, columns) = Default::default();
        Self { format: FORMAT, version, plan, warnings, figures, shown, table, others, columns }
    }

    pub(super) fn show(&mut self, name: &'static str, value: impl Serialize) {
        self.shown.push(name);
        self.record(name, value);
    }

    /// Shows a list of objects, with their fields in this order.
    pub(super) fn tabulate(&mut self, name: &'static str, rows: impl Iterator<Item = Vec<(&'static str, Value)>>) {
        let rows = Vec::from_iter(rows);
        self.columns = rows.iter().take(1).flatten().map(|field| field.0).collect();
        self.show(name, Value::from_iter(rows.into_iter().map(Value::from_iter)));
    }

    /// For the JSON alone.
    pub(super) fn record(&mut self, name: &str, value: impl Serialize) {
        self.figures.insert(name.into(), json!(value));
    }

    /// A figure by its name in the JSON.
    pub fn figure(&self, name: &str) -> Option<f64> {
        self.figures.get(name)?.as_f64()
    }

    /// What `--out` writes.
    pub fn table(&self) -> Option<&RecordBatch> {
        self.table.as_ref()
    }

    /// The table `rankings`, or `layout` or `attention` if that flag was given.
    pub fn other_table(&self, flag: &str) -> Option<&RecordBatch> {
        self.others.iter().find(|own| own.0 == flag).map(|own| &own.1)
    }
}

fn spell(value: &Value) -> String {
    match value {
        Value::Null => metric(None),
        Value::Number(number) => number.as_u64().map_or_else(|| metric(number.as_f64()), grouped),
        Value::Array(items) => {
            let more = (items.len() > 12).then(|| "...".into());
            items
                .iter()
                .take(12)
                .map(|item| spell(item).escape_debug().to_string())
                .chain(more)
                .collect::<Vec<_>>()
                .join(", ")
        }
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null() && **value != false);
            let plain = |value: &Value| {
                value.as_f64().map_or_else(|| show_setting(value), |number| (number as f32).to_string())
            };
            set.map(|(name, value)| format!("{name}={}", plain(value))).collect::<Vec<_>>().join(" ")
        }
        other => show_setting(other),
    }
}

impl Display for Findings {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let width = self.shown.iter().map(|name| name.len()).max().unwrap_or(0);
        for (name, value) in self.shown.iter().map(|&name| (name, &self.figures[name])) {
            let Some(Value::Object(first)) = value.get(0) else {
                writeln!(out, "{name:<width$}  {}", spell(value))?;
                continue;
            };
            let row = |row: &Value| self.columns.iter().map(|key| spell(&row[key])).collect();
            let (header, texts) =
                (self.columns.iter().map(|&key| key.into()), first.values().filter(|own| own.is_string()));
            writeln!(
                out,
                "\n{}",
                table(header.collect(), texts.count(), value.as_array().into_iter().flatten().map(row))
            )?;
        }
        self.warnings.iter().try_for_each(|warning| write!(out, "\nNote: {warning}\n"))
    }
}
