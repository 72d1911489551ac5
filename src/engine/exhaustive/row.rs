//! One source's exceptions as a model listed them: checked, looked up by node, and condensed for counting.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use super::Scene;
use crate::event::Node;
use crate::history::Links;
use crate::metrics::Ordinal;

pub(super) type List = Vec<(Node, Ordinal)>;

/// Equal scores are merged as far as a table of this many remembers them. Shorter rows are left as they are.
const REMEMBERED: usize = 256;
/// Reading this many of a source's links costs about as much as searching for one.
const LINKS_A_SEARCH: usize = 4;

/// Some exceptions with one score, and the usual score of `dst`.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub score: Ordinal,
    pub dst: Node,
    /// Twice their number, plus one if their pairs were seen.
    tally: u32,
}

impl Group {
    pub fn count(self) -> i64 {
        (self.tally >> 1).into()
    }

    pub fn seen(self) -> bool {
        self.tally & 1 == 1
    }
}

/// Exceptions among the destinations on offer, each listed once, in any order.
pub(super) struct Row<'a> {
    listed: &'a [(Node, Ordinal)],
    /// By node. Those of other rows are never cleared, so a place counts only if the list agrees.
    places: &'a [u32],
}

impl Row<'_> {
    /// Drops the nodes that are not on offer, and shows the rest to `look`. Fails with a node that is listed twice.
    pub fn with<T>(listed: &mut List, scene: Scene, look: impl FnOnce(Row) -> T) -> Result<T, Node> {
        if listed.is_empty() {
            return Ok(look(Row { listed, places: &[] }));
        }
        scene.past.places.with(|places| {
            places.resize(places.len().max(scene.context.nodes), 0);
            let mut kept = 0;
            for at in 0..listed.len() {
                listed[kept] = listed[at];
                places[listed[at].0 as usize] = kept as u32;
                kept += usize::from(scene.past.destinations.contains(listed[at].0));
            }
            listed.truncate(kept);
            match (0..).zip(listed.iter()).find(|&(at, &(dst, _))| places[dst as usize] != at) {
                Some((_, &(twice, _))) => Err(twice),
                None => Ok(look(Row { listed, places })),
            }
        })
    }

    #[inline]
    fn place(&self, dst: Node) -> Option<usize> {
        let at = *self.places.get(dst as usize)? as usize;
        self.listed.get(at).is_some_and(|own| own.0 == dst).then_some(at)
    }

    pub fn score(&self, dst: Node) -> Option<Ordinal> {
        self.place(dst).map(|at| self.listed[at].1)
    }

    /// The same in any order.
    pub fn checksum(&self) -> u64 {
        let hasher = foldhash::fast::FixedState::default();
        self.listed.iter().fold(0, |sum, &(dst, score)| sum.wrapping_add(hasher.hash_one((score, dst))))
    }

    /// `alike` says that the usual score is the same for every destination, so that equal scores can merge.
    pub fn groups(&self, links: &Links, alike: bool) -> Vec<Group> {
        let mut groups: Vec<Group> = self.listed.iter().map(|&(dst, score)| Group { score, dst, tally: 2 }).collect();
        if links.all().len() <= LINKS_A_SEARCH * groups.len() {
            links.all().iter().filter_map(|link| self.place(link.dst)).for_each(|at| groups[at].tally = 3);
        } else {
            groups.iter_mut().for_each(|group| group.tally += u32::from(links.position(group.dst).is_some()));
        }
        if alike && (REMEMBERED..1 << 31).contains(&groups.len()) {
            merge(&mut groups);
        }
        groups
    }
}

/// Whether a score is new cannot be predicted, so this does not branch on it.
fn merge(groups: &mut Vec<Group>) {
    let (mut latest, mut kept) = ([0u32; REMEMBERED], 1);
    for at in 1..groups.len() {
        let group = groups[at];
        let hash = (group.score as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - REMEMBERED.ilog2());
        let slot = &mut latest[hash as usize];
        let known = groups[*slot as usize];
        let is_same = (known.score == group.score) & (known.seen() == group.seen());
        *slot = select_unpredictable(is_same, *slot, kept);
        groups[*slot as usize] = Group { tally: select_unpredictable(is_same, known.tally + 2, group.tally), ..group };
        kept += u32::from(!is_same);
    }
    *groups = groups[..kept as usize].to_vec();
}
