//! Sorting records by data set and protocol, and saying what was kept apart.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Comparison;
use super::board::{Board, Cast};
use super::command::spell;
use super::markup::{name_of, printable};
use super::record::{Record, Settings, identity_of, settings_of};
use crate::report::{Data, Profile};

pub(super) struct Arranged<'a> {
    pub sets: Vec<DataSet<'a>>,
    /// The number of models. Each has one colour everywhere.
    pub models: usize,
    pub notes: Vec<String>,
}

pub(super) struct DataSet<'a> {
    identity: String,
    path: String,
    pub name: String,
    pub data: Option<&'a Data>,
    pub protocols: Vec<Protocol<'a>>,
    pub profiles: Vec<&'a Profile>,
}

pub(super) struct Protocol<'a> {
    /// Its setting, and how else it differs from the others.
    pub label: String,
    pub settings: Settings,
    pub records: Vec<&'a Record>,
    pub boards: Vec<Board<'a>>,
}

/// The position of the item that `matches`, which is added if there is none.
pub(super) fn find_or_add<T>(items: &mut Vec<T>, matches: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> usize {
    items.iter().position(matches).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    })
}

impl<'a> Arranged<'a> {
    pub fn new(all: &'a Comparison) -> Self {
        let mut arranged = Self { sets: Vec::new(), models: 0, notes: Vec::new() };
        for record in &all.records {
            let name = record.events().or(record.data.is_none().then_some(&record.source));
            let (set, settings) = (arranged.set(record.identity(), name, record.data.as_ref()), record.protocol());
            let new = || Protocol {
                label: String::new(),
                settings: settings.clone(),
                records: Vec::new(),
                boards: Vec::new(),
            };
            let at = find_or_add(&mut set.protocols, |protocol| protocol.settings == settings, new);
            set.protocols[at].records.push(record);
        }
        for profile in &all.profiles {
            let (identity, name) =
                (identity_of(&profile.data, &settings_of(&profile.plan)), profile.plan.events.as_ref());
            let set = arranged.set(identity, name.and_then(|path| path.to_str()), Some(&profile.data));
            find_or_add(&mut set.profiles, |other| other.statistics == profile.statistics, || profile);
        }
        arranged.name_sets();
        arranged.label_protocols();
        let versions: BTreeSet<_> = all.records.iter().filter_map(|record| record.version.as_deref()).collect();
        if versions.len() > 1 {
            let versions = printable(&Vec::from_iter(versions).join(", "));
            arranged.notes.push(format!("the results come from several versions of edgetide: {versions}"));
        }
        let mut cast = Cast::default();
        for DataSet { name, protocols, profiles, .. } in &mut arranged.sets {
            protocols.sort_by_key(|protocol| protocol.label.starts_with("inductive"));
            let mut notes = Vec::new();
            let records = || protocols.iter().flat_map(|protocol| &protocol.records);
            for profile in
                profiles.iter().filter(|own| !protocols.is_empty() && !records().any(|record| record.is_of(own)))
            {
                notes.push(format!(
                    "the profile with {} has another split than the results",
                    settings_of_profile(profile)
                ));
            }
            for protocol in protocols {
                notes.extend(protocol.records.iter().flat_map(|record| &record.warnings).map(|text| printable(text)));
                protocol.boards = Board::all(&protocol.records, &mut cast, &mut notes);
            }
            for note in notes.into_iter().map(|note| format!("{name}: {note}")) {
                find_or_add(&mut arranged.notes, |other| *other == note, || note.clone());
            }
        }
        Self { models: cast.len(), ..arranged }
    }

    fn set(&mut self, identity: String, path: Option<&str>, data: Option<&'a Data>) -> &mut DataSet<'a> {
        let name = path.map_or("events".into(), |path| name_of(path.as_ref()));
        let new = || DataSet {
            identity: identity.clone(),
            path: printable(path.unwrap_or("events")),
            name,
            data,
            protocols: Vec::new(),
            profiles: Vec::new(),
        };
        let at = find_or_add(&mut self.sets, |set| set.identity == identity, new);
        &mut self.sets[at]
    }

    /// Data sets that share a name go by their paths, and those that share a path by numbers.
    fn name_sets(&mut self) {
        let count = |names: &[String], name: &String| names.iter().filter(|other| *other == name).count();
        let (names, paths): (Vec<_>, Vec<_>) = self.sets.iter().map(|set| (set.name.clone(), set.path.clone())).unzip();
        for (at, (name, path)) in names.iter().zip(&paths).enumerate() {
            if count(&paths, path) > 1 {
                self.sets[at].name = format!("{name} ({})", count(&names[..=at], name));
            } else if count(&names, name) > 1 {
                self.sets[at].name = path.clone();
            }
            if count(&names[..at], name) == 1 {
                self.notes.push(format!(
                    "several data sets are named {name}, and are kept apart: they are not known to be the same events"
                ));
            }
        }
    }

    fn label_protocols(&mut self) {
        let all: Vec<&Settings> =
            self.sets.iter().flat_map(|set| &set.protocols).map(|protocol| &protocol.settings).collect();
        let all: Vec<_> = all.into_iter().filter(|settings| !settings.is_empty()).collect();
        let differing = |among: &[&Settings]| -> BTreeSet<String> {
            let names = among.iter().flat_map(|settings| settings.keys());
            names
                .filter(|name| among.iter().any(|settings| settings.get(*name) != among[0].get(*name)))
                .cloned()
                .collect()
        };
        // What every protocol of a setting shares needs no place in a label.
        let of_setting = |settings: &Settings| -> Vec<_> {
            all.iter().copied().filter(|other| other.get("setting") == settings.get("setting")).collect()
        };
        let label = |settings: &Settings| {
            let setting = settings.get("setting").and_then(Value::as_str).unwrap_or("live");
            let flags = differing(&of_setting(settings)).into_iter();
            let flags = flags.filter_map(|name| Some(format!("{name} {}", spell(settings.get(&name)?))));
            printable(&[setting.to_owned()].into_iter().chain(flags).collect::<Vec<_>>().join(", "))
        };
        let labels: Vec<_> =
            self.sets.iter().flat_map(|set| &set.protocols).map(|protocol| label(&protocol.settings)).collect();
        let flags: Vec<_> = differing(&all).iter().map(|name| format!("--{}", printable(name))).collect();
        if !flags.is_empty() {
            self.notes
                .push(format!("results under different protocols are kept apart; they differ in {}", flags.join(", ")));
        }
        self.sets
            .iter_mut()
            .flat_map(|set| &mut set.protocols)
            .zip(labels)
            .for_each(|(protocol, label)| protocol.label = label);
    }
}

fn settings_of_profile(profile: &Profile) -> String {
    let plan = settings_of(&profile.plan);
    let names = "split test-from intervals every batch rows undirected destinations positives self-pairs";
    let flags = names.split(' ').filter_map(|name| Some(format!("{name} {}", spell(plan.get(name)?))));
    printable(&flags.collect::<Vec<_>>().join(", "))
}

impl<'a> DataSet<'a> {
    /// What tells a profile from this data set's others, or from its results.
    pub fn label_profile(&self, profile: &Profile) -> Option<String> {
        let mut records = self.protocols.iter().flat_map(|protocol| &protocol.records);
        (self.profiles.len() > 1 || records.any(|record| !record.is_of(profile))).then(|| settings_of_profile(profile))
    }

    pub fn boards(&self) -> impl Iterator<Item = (&Protocol<'a>, &Board<'a>)> {
        self.protocols.iter().flat_map(|protocol| protocol.boards.iter().map(move |board| (protocol, board)))
    }

    /// What tells a board from this data set's others.
    pub fn label(&self, protocol: &Protocol, board: &Board) -> String {
        if self.protocols.len() > 1 {
            format!("{} · {}", protocol.label, board.negatives)
        } else {
            board.negatives.clone()
        }
    }
}
