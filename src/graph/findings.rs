//! What a job found.

use std::fmt::{self, Display, Formatter};

use arrow_array::RecordBatch;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::plan::show_setting;
use crate::report::{FORMAT, grouped, metric, table};

/// It serialises to the JSON of `--json`, and displays as text.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    format: u32,
    version: &'static str,
    plan: Value,
    pub(crate) warnings: Vec<String>,
    #[serde(flatten)]
    figures: Map<String, Value>,
    /// The figures that the text shows, in order.
    #[serde(skip)]
    shown: Vec<&'static str>,
    #[serde(skip)]
    pub(super) table: Option<RecordBatch>,
}

impl Findings {
    pub(super) fn new(plan: &impl Serialize, warnings: Vec<String>) -> Result<Self> {
        let (plan, version) =
            (serde_json::to_value(plan).map_err(|error| Error::Plan(error.to_string()))?, env!("CARGO_PKG_VERSION"));
        Ok(Self { format: FORMAT, version, plan, warnings, figures: Map::new(), shown: Vec::new(), table: None })
    }

    pub(super) fn show(&mut self, name: &'static str, value: impl Serialize) {
        self.shown.push(name);
        self.record(name, value);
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
            // A list of objects is a table, with its texts before its numbers.
            let mut header: Vec<String> = first.keys().filter(|key| !first[*key].is_object()).cloned().collect();
            header.sort_by_key(|key| !first[key].is_string());
            let rows =
                value.as_array().into_iter().flatten().map(|row| header.iter().map(|key| spell(&row[key])).collect());
            writeln!(
                out,
                "\n{}",
                table(header.clone(), first.values().filter(|value| value.is_string()).count(), rows)
            )?;
        }
        self.warnings.iter().try_for_each(|warning| write!(out, "\nNote: {warning}\n"))
    }
}
