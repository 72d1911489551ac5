//! Taking pairs and events out of the history again.

use serde::{Deserialize, Serialize};

use super::{History, Link};
use crate::event::{Node, Pair, Time};

/// A pair some of whose events were retracted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Restated {
    pub pair: Pair,
    pub retracted: u32,
    /// Its new first time, unless that is too old to have changed.
    pub first: Option<Time>,
    /// `None` if no event is left.
    pub last: Option<Time>,
}

impl History {
    /// `changed` is told the source, its degree afterwards, and the link before and after. A blank one is removed.
    fn replace(&mut self, src: Node, after: Link, changed: &mut impl FnMut(Node, usize, &Link, &Link)) {
        let links = &mut self.sources[self.shard.slot(src)];
        let before = links.replace(after);
        self.totals.iter_mut().for_each(|totals| totals.replace(&before, &after));
        changed(src, links.all().len(), &before, &after);
    }

    /// Removes and gives this shard's pairs whose last event is before `cutoff`.
    pub(crate) fn forget(&mut self, cutoff: Time, mut changed: impl FnMut(Node, usize, &Link, &Link)) -> Vec<Pair> {
        let Some(mut agenda) = self.agenda.take() else { return Vec::new() };
        let expired =
            agenda.take_before(cutoff, |pair| self.link(Pair::unpack(pair)).map_or(Time::MIN, |link| link.last));
        self.agenda = Some(agenda);
        let expired: Vec<Pair> = expired.into_iter().map(Pair::unpack).collect();
        for group in expired.chunks(Self::GROUP) {
            self.warm(group.iter().copied());
            group.iter().for_each(|pair| self.replace(pair.src, Link::blank(pair.dst), &mut changed));
        }
        expired
    }

    /// `now` is the time of the latest event that is left.
    pub(crate) fn restate(
        &mut self,
        pairs: &[Restated],
        now: Option<Time>,
        mut changed: impl FnMut(Node, usize, &Link, &Link),
    ) {
        self.now = now;
        for &Restated { pair, retracted, first, last } in pairs {
            self.events -= u64::from(retracted);
            let Some(&link) = self.link(pair) else { continue };
            let left = |last| Link {
                count: link.count.saturating_sub(retracted).max(1),
                first: first.unwrap_or(link.first),
                last,
                ..link
            };
            self.replace(pair.src, last.map_or(Link::blank(pair.dst), left), &mut changed);
        }
    }
}
