//! Structs of settings that flags, dataflow files and Python keywords all fill under the same names.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
use serde_json::Value;

use crate::error::{Error, Result};

/// Defines a struct of settings and its merge from one list of fields.
macro_rules! settings {
    ($(#[$outer:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$outer])*
        #[derive(clap::Args, Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "kebab-case")]
        #[command(about = None, long_about = None)]
        #[allow(rustdoc::broken_intra_doc_links, reason = "help texts give defaults in brackets")]
        pub struct $name {
            $($(#[$attribute])* #[serde(skip_serializing_if = "super::settings::is_unset")] pub $field: $type,)*
        }

        impl $name {
            pub(super) fn or_each(self, base: Self) -> Self {
                Self { $($field: if super::settings::is_unset(&self.$field) { base.$field } else { self.$field },)* }
            }
        }
    };
}
pub(super) use settings;

pub(super) fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A number that a setting can hold.
pub(crate) trait Bounded: FromStr + PartialOrd + Display + Clone {}

impl<T: FromStr + PartialOrd + Display + Clone> Bounded for T {}

/// Reads a number within a range.
pub(crate) fn within<T: Bounded>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let whole = if "0.5".parse::<T>().is_ok() { "" } else { "whole " };
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("must be a {whole}number from {} to {}", range.start(), range.end()))
    }
}

/// Whether stored settings are ones that their flags would take.
pub(crate) fn is_allowed<T: Args + FromArgMatches + serde::Serialize>(settings: &T) -> bool {
    parse::<T>(flattened(settings).iter().map(|(name, value)| (name, [super::show_setting(value)]))).is_ok()
}

/// Settings by their flags' names, with those of any group among them.
pub(crate) fn flattened(settings: &impl serde::Serialize) -> serde_json::Map<String, Value> {
    let Ok(Value::Object(fields)) = serde_json::to_value(settings) else { return Default::default() };
    let each = |(name, value): (String, Value)| {
        if value.is_object() { flattened(&value) } else { [(name, value)].into_iter().collect() }
    };
    fields.into_iter().flat_map(each).collect()
}

/// Reads settings by their flags' names, each with its values as a user would type them.
pub(crate) fn parse<T: Args + FromArgMatches>(
    settings: impl IntoIterator<Item = (impl AsRef<str>, impl IntoIterator<Item: AsRef<str>>)>,
) -> Result<T> {
    let (mut flags, mut positional) = (Vec::new(), vec!["--".to_owned()]);
    for (name, values) in settings {
        for value in values {
            match name.as_ref() {
                "events" | "edges" | "triplets" => positional.push(value.as_ref().to_owned()),
                name => flags.push(format!("--{}={}", name.replace('_', "-"), value.as_ref())),
            }
        }
    }
    let command = T::augment_args(Command::new("edgetide").no_binary_name(true).disable_help_flag(true));
    // A switch takes true or false here.
    let with_value = |flag: Arg| match flag.get_action() {
        ArgAction::SetTrue => flag.action(ArgAction::Set).num_args(1).default_value("false"),
        _ => flag,
    };
    let parsed = command
        .mut_args(with_value)
        .try_get_matches_from(flags.into_iter().chain(positional))
        .and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let message = error.to_string();
        let lines = message.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:"));
        let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).collect();
        Error::Plan(lines.join("; ").trim_start_matches("error: ").to_owned())
    })
}
