//! A shard's history as bytes, which any number of shards can take back.
//!
//! The bytes are postcard values in a row: the event count and the latest time, then for each source its number
//! and degree, and for each link its destination, its count, its first time less the previous link's, and its span.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{History, Link};
use crate::event::{Node, Pair, Time};

fn put(bytes: &mut Vec<u8>, value: impl Serialize) {
    let mut room = [0; 32];
    bytes.extend_from_slice(postcard::to_slice(&value, &mut room).expect("four numbers fit"));
}

fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).map(|(value, rest)| (*bytes = rest, value).1).ok()
}

/// Each link with its source. A source's links are in their order.
pub(crate) fn unpack(mut bytes: &[u8]) -> impl Iterator<Item = (Node, Link)> + '_ {
    let (mut src, mut left, mut first) = (0, 0u32, 0 as Time);
    take::<(u64, Option<Time>)>(&mut bytes);
    std::iter::from_fn(move || {
        if left == 0 {
            (src, left) = take(&mut bytes)?;
        }
        let (dst, count, gap, span): (Node, u32, i64, u64) = take(&mut bytes)?;
        (left, first) = (left.checked_sub(1)?, first.wrapping_add(gap));
        Some((src, Link { dst, count, first, last: first.wrapping_add_unsigned(span) }))
    })
}

impl History {
    pub(crate) fn pack(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.sources.iter().map(|links| 12 * links.all().len()).sum());
        put(&mut bytes, (self.events, self.now));
        let mut previous = 0;
        for (slot, links) in self.sources.iter().enumerate().filter(|(_, links)| !links.all().is_empty()) {
            self.sources.get(slot + 8).inspect(|later| later.prefetch_list());
            put(&mut bytes, (self.shard.node(slot), links.all().len() as u32));
            for link in links.all() {
                let gap = link.first.wrapping_sub(std::mem::replace(&mut previous, link.first));
                put(&mut bytes, (link.dst, link.count, gap, link.last.abs_diff(link.first)));
            }
        }
        bytes
    }

    /// Takes this shard's sources from the packed shards of a run.
    pub(crate) fn restore(&mut self, shards: &[Vec<u8>]) {
        let shard = self.shard;
        for bytes in shards {
            (self.events, self.now) = take(&mut &bytes[..]).unwrap_or_default();
            for (src, link) in unpack(bytes).filter(|&(src, _)| shard.owns(src)) {
                self.make_room(src);
                self.sources[shard.slot(src)].push(link);
                self.agenda.iter_mut().for_each(|agenda| agenda.add(link.last, Pair { src, dst: link.dst }.packed()));
                self.totals.iter_mut().for_each(|totals| totals.replace(&Link::blank(link.dst), &link));
            }
        }
    }
}
