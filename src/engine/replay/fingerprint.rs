//! A hash of the events in time order, the same however they were stored.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3Default;

use crate::clock::Clock;
use crate::event::{Events, Time};
use crate::ids::{Key, Numbering};
use crate::io::Timeline;
use crate::plan::{Holdout, Negatives, Plan};

/// One hash a column, so that the size of the pieces does not matter, and whether those are of ids.
#[derive(Clone, Default)]
pub(super) struct Fingerprint([Xxh3Default; 3], bool);

impl Fingerprint {
    /// Takes in events whose nodes are numbered by first appearance.
    pub fn add(&mut self, events: &Events, clock: Clock) {
        self.0[0].update(bytemuck::cast_slice(&events.src));
        self.0[1].update(bytemuck::cast_slice(&events.dst));
        self.add_times(&events.time, clock);
    }

    /// Takes in events by their ids, where numbers are used again and so say less.
    pub fn add_ids(&mut self, events: &Events<Key>, timeline: &Timeline) {
        for (hash, keys) in self.0.iter_mut().zip([&events.src, &events.dst]) {
            hash.update(bytemuck::cast_slice(
                &keys.iter().map(|&key| timeline.ids.stable_hash(key)).collect::<Vec<_>>(),
            ));
        }
        self.add_times(&events.time, timeline.clock());
        self.1 = true;
    }

    fn add_times(&mut self, times: &[Time], clock: Clock) {
        let scale = clock.common_scale();
        for times in times.chunks(4096) {
            self.0[2]
                .update(bytemuck::cast_slice(&times.iter().map(|time| time.wrapping_mul(scale)).collect::<Vec<_>>()));
        }
    }

    pub fn finish(&self, numbering: &Numbering, timeline: &Timeline) -> String {
        let (ids, nodes) = (&timeline.ids, numbering.nodes().iter().filter(|_| !self.1));
        let mut words: Vec<u64> = nodes.map(|&(key, _)| ids.stable_hash(key)).collect();
        for one in &timeline.retractions {
            let [time, at] =
                [one.time, one.at.unwrap_or(0)].map(|time| time.wrapping_mul(timeline.clock().common_scale()) as u64);
            words.extend([ids.stable_hash(one.src), ids.stable_hash(one.dst), time, at]);
        }
        words.extend(self.0.iter().map(Xxh3Default::digest));
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&words)))
    }
}

/// A file of held-out nodes or of negatives can change while its name stays. Folders and pipes are not hashed.
pub(super) fn of_files(plan: &Plan) -> BTreeMap<String, String> {
    let hash = |path: &Path| {
        let mut hasher = Xxh3Default::new();
        std::io::copy(&mut File::open(path).ok()?, &mut hasher).ok()?;
        Some((path.display().to_string(), format!("{:016x}", hasher.digest())))
    };
    let held_out = if let Some(Holdout::File(path)) = &plan.holdout { Some(path.as_path()) } else { None };
    plan.negatives
        .iter()
        .filter_map(Negatives::file)
        .chain(held_out)
        .filter(|path| path.is_file())
        .filter_map(hash)
        .collect()
}
