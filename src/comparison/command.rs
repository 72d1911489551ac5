//! The commands that make a comparison again.

use serde_json::Value;

use super::arrange::{Arranged, find_or_add};
use super::markup::printable;
use super::record::{Record, Settings, settings_of};
use crate::plan::{Options, Plan};

/// A setting's value as it is typed.
pub(super) fn spell(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(spell).collect::<Vec<_>>().join(","),
        other => crate::plan::show_setting(other),
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}

/// The plan's flags, less those that have their default.
fn command(verb: &str, plan: &Settings) -> String {
    let setting = plan.get("setting").and_then(|setting| serde_json::from_value(setting.clone()).ok());
    let usual =
        Plan::new(Options { setting, ..Options::default() }).map(|plan| settings_of(&plan.options)).unwrap_or_default();
    let is_usual = |name: &str, value: &Value| {
        if name == "setting" { value == "transductive" } else { usual.get(name) == Some(value) }
    };
    let events = plan.get("events").map_or("EVENTS".into(), spell);
    let events = if events.starts_with('-') && events != "-" { format!("./{events}") } else { events };
    let mut words = vec!["edgetide".into(), verb.into(), quote(&events)];
    for (name, value) in plan.iter().filter(|(name, value)| *name != "events" && !is_usual(name, value)) {
        let repeated = value.as_array().filter(|_| name == "model" || name == "negatives");
        for value in repeated.map_or(std::slice::from_ref(value), Vec::as_slice) {
            let joiner = if value.is_boolean() || spell(value).starts_with('-') { '=' } else { ' ' };
            words.push(format!("--{}{joiner}{}", quote(name), quote(&spell(value))));
        }
    }
    words.join(" ")
}

/// Records that differ only in their seeds, which count up, are one command.
fn evaluations(records: &[&Record]) -> Vec<String> {
    let mut plans: Vec<(Settings, u64, u64)> = Vec::new();
    for record in records.iter().filter(|record| record.plan.contains_key("model")) {
        let (mut plan, seed) = (record.plan.clone(), record.seed().unwrap_or(0));
        plan.remove("seed");
        let continues =
            |(other, first, runs): &(Settings, u64, u64)| *other == plan && seed.wrapping_sub(*first) <= *runs;
        let at = find_or_add(&mut plans, continues, || (plan.clone(), seed, 0));
        let (_, first, runs) = &mut plans[at];
        *runs = (*runs).max(seed.wrapping_sub(*first) + 1);
    }
    let spelled = |(mut plan, seed, runs): (Settings, u64, u64)| {
        plan.insert("seed".into(), seed.into());
        plan.extend((runs > 1).then(|| ("runs".into(), runs.into())));
        command("eval", &plan)
    };
    plans.into_iter().map(spelled).collect()
}

/// The lines of a shell script, and what it leaves out.
pub(super) fn reproduce(all: &Arranged) -> (Vec<String>, Vec<String>) {
    let (mut commands, mut gaps) = (Vec::new(), Vec::new());
    for set in &all.sets {
        let records: Vec<&Record> =
            set.protocols.iter().flat_map(|protocol| protocol.records.iter().copied()).collect();
        commands.extend(evaluations(&records));
        let alone = set.profiles.iter().filter(|profile| !records.iter().any(|record| record.is_of(profile)));
        commands.extend(alone.map(|profile| command("profile", &settings_of(&profile.plan))));
        for record in records {
            for series in record.series.iter().filter(|series| !record.is_built_in(&series.model)) {
                let gap = match record.data {
                    Some(_) => format!(
                        "{} was scored from Python, from Rust or from a file, so no command here runs it.",
                        series.model
                    ),
                    None => format!(
                        "{} holds a stream's lines, which record neither their plan nor their events.",
                        record.source
                    ),
                };
                find_or_add(&mut gaps, |other| *other == printable(&gap), || printable(&gap));
            }
        }
    }
    if let [only] = &mut commands[..] {
        *only += " --report report.html";
    } else if !commands.is_empty() {
        let files: Vec<_> = (1..=commands.len()).map(|number| format!("result-{number}.json")).collect();
        commands.iter_mut().zip(&files).for_each(|(command, file)| *command += &format!(" --json > {file}"));
        commands.push(format!("edgetide report {} --out report.html", files.join(" ")));
    }
    (commands, gaps)
}
