//! One source's pairs: a list in order of first occurrence, indexed once it grows long.

use std::hint::select_unpredictable;

use prefetch_index::prefetch_index;

use super::Index;

use crate::event::{Node, Time};

/// Up to this many links, a scan is faster than a hash lookup.
const SCAN_LIMIT: usize = 8;

/// What is known of one pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The pair's destination.
    pub dst: Node,
    /// The number of its events, up to `u32::MAX`.
    pub count: u32,
    /// The time of its first event.
    pub first: Time,
    /// The time of its latest event.
    pub last: Time,
}

impl Link {
    /// A pair with no event that a model may know of.
    pub(crate) const fn blank(dst: Node) -> Self {
        Self { dst, count: 0, first: Time::MIN, last: Time::MIN }
    }
}

/// Between revisions the list only grows at its end, so a prefix of it is the source's past at an earlier time.
/// A link whose count is 0 has had hidden events only.
#[repr(align(64))]
pub(crate) struct Links {
    list: Vec<Link>,
    index: Index,
    visible: u32,
}

#[inline]
fn hash(dst: Node) -> u64 {
    let product = u64::from(dst).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ (product >> 32)
}

impl Links {
    pub const fn new() -> Self {
        Self { list: Vec::new(), index: Index::new(), visible: 0 }
    }

    pub fn all(&self) -> &[Link] {
        &self.list
    }

    /// The number of links that models may see.
    pub fn visible(&self) -> usize {
        self.visible as usize
    }

    #[inline]
    pub fn position(&self, dst: Node) -> Option<usize> {
        if self.list.len() <= SCAN_LIMIT {
            self.list.iter().position(|link| link.dst == dst)
        } else {
            self.index.find(hash(dst), |at| self.list[at].dst == dst)
        }
    }

    #[inline]
    pub fn get(&self, dst: Node) -> Option<&Link> {
        self.position(dst).map(|at| &self.list[at])
    }

    /// Marks a pair as seen.
    pub(super) fn hide(&mut self, dst: Node) {
        if self.position(dst).is_none() {
            self.push(Link::blank(dst));
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, link: Link) {
        let Self { list, index, visible } = self;
        list.push(link);
        *visible += u32::from(link.count > 0);
        if list.len() > SCAN_LIMIT {
            index.push(list.len(), |at| hash(list[at].dst));
        }
    }

    /// Records one event, and gives the link before and after it.
    #[inline(always)]
    pub(super) fn record(&mut self, dst: Node, time: Time) -> (Link, Link) {
        let Some(at) = self.position(dst) else {
            let new = Link { dst, count: 1, first: time, last: time };
            self.push(new);
            return (Link::blank(dst), new);
        };
        let before = self.list[at];
        let first = if before.count == 0 { time } else { before.first.min(time) };
        self.list[at] = Link { dst, count: before.count.saturating_add(1), first, last: before.last.max(time) };
        self.visible += u32::from(before.count == 0);
        (before, self.list[at])
    }

    /// Gives the visible link that this one replaces. A blank one removes it, and the last takes its place.
    pub(super) fn replace(&mut self, link: Link) -> Link {
        let Some(at) = self.position(link.dst) else { return link };
        let Self { list, index, visible } = self;
        if link.count > 0 {
            return std::mem::replace(&mut list[at], link);
        }
        let last = list.len() - 1;
        if last > SCAN_LIMIT {
            index.remove(at, |at| hash(list[at].dst));
            (at < last).then(|| index.relocate(hash(list[last].dst), last, at));
        } else {
            *index = Index::new();
        }
        *visible -= 1;
        let removed = list.swap_remove(at);
        if 4 * last < list.capacity() {
            list.shrink_to(2 * last);
            (last > SCAN_LIMIT).then(|| index.rebuild(last, |at| hash(list[at].dst)));
        }
        removed
    }

    /// The list, or a stand-in. Fetching through an empty list's pointer would walk the page tables.
    #[inline]
    fn mapped(&self) -> &[Link] {
        select_unpredictable(self.list.is_empty(), const { &[Link::blank(0)] }, &self.list)
    }

    /// Starts fetching what looking `dst` up, or adding it, will read first.
    #[inline]
    pub fn prefetch(&self, dst: Node) {
        self.prefetch_slot(dst);
        // The place for a new link, and all of a list that will be scanned.
        let len = self.list.len();
        let scanned = [0, 2, 4, 6].map(|at| select_unpredictable(len <= SCAN_LIMIT, len.min(at), len));
        scanned.into_iter().chain([len]).for_each(|at| prefetch_index(self.mapped(), at));
    }

    #[inline]
    pub fn prefetch_slot(&self, dst: Node) {
        self.index.prefetch(hash(dst));
    }

    /// Starts fetching the link itself, once [`prefetch`](Self::prefetch) has had time to work.
    #[inline]
    pub fn prefetch_link(&self, dst: Node) {
        let at = self.index.guess(hash(dst));
        // A link may straddle two cache lines.
        [at, at + 1].into_iter().for_each(|at| prefetch_index(self.mapped(), at));
    }

    /// Starts fetching the start of the list.
    #[inline]
    pub fn prefetch_list(&self) {
        (0..self.list.len().min(48)).step_by(2).for_each(|at| prefetch_index(&self.list, at));
    }
}
