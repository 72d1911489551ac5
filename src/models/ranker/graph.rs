//! All that the ranker keeps of the events. It depends on their order alone, and not on how they were batched.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::activity::{Activity, Pace, Scales};
use crate::matrix::vectorised;
use crate::models::trails::{KEPT, Trails, Way};
use crate::models::tutor::Event;
use crate::models::{Forgotten, Node, Pair, Time};

/// An epoch has one event for this many nodes, so that asking for the whole base once an epoch costs little an event.
const NODES_AN_EVENT: usize = 128;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]

pub(super) struct Directed {
    pub activity: Activity,
    /// The counts of its source and of its destination, after its latest event.
    pub marks: [f32; 2],
}

/// A node as a source, or as a destination.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Role {
    pub events: Activity,
    /// The first event of each of its pairs.
    pub novel: Activity,
}

/// For each other node, the places of the pair to it and of the pair from it. Place 0 is for none.
type Ties = HashMap<Node, [u32; 2], foldhash::fast::FixedState>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Vertex {
    pub sending: Role,
    pub receiving: Role,
    pub ties: Ties,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Epoch {
    pub number: u64,
    pub start: Time,
    events: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Graph {
    pub pace: Pace,
    pub trails: Trails,
    vertices: Vec<Vertex>,
    /// Stands in for a node with no event.
    stranger: Vertex,
    pairs: Vec<Directed>,
    vacant: Vec<u32>,
    /// The time of the latest event.
    pub now: Time,
    /// The numbers of nodes that have an event, and that have received one.
    nodes: usize,
    pub destinations: usize,
    /// Whether each has received one, which is quicker to ask here than of its vertex.
    receivers: Vec<bool>,
    pub epoch: Epoch,
}

impl Vertex {
    fn is_known(&self) -> bool {
        self.sending.events.count() + self.receiving.events.count() > 0.0
    }
}

impl Graph {
    pub fn new(scales: Scales, fan: usize) -> Self {
        let pace = Pace::new(scales);
        Self {
            pace,
            trails: Trails::new(pace.fading, fan.max(KEPT)),
            vertices: Vec::new(),
            stranger: Vertex::default(),
            pairs: vec![Directed::default()],
            vacant: Vec::new(),
            now: Time::MIN,
            nodes: 0,
            destinations: 0,
            receivers: Vec::new(),
            epoch: Epoch::default(),
        }
    }

    #[inline(always)]
    pub fn vertex(&self, node: Node) -> &Vertex {
        self.vertices.get(node as usize).unwrap_or(&self.stranger)
    }

    #[inline(always)]
    pub fn pair(&self, place: u32) -> &Directed {
        &self.pairs[place as usize]
    }

    pub fn is_destination(&self, node: Node) -> bool {
        self.receivers.get(node as usize) == Some(&true)
    }

    pub fn each_destination(&self) -> impl Iterator<Item = Node> {
        (0..self.vertices.len() as Node).filter(|&node| self.is_destination(node))
    }

    #[inline(always)]
    pub fn prefetch(&self, node: Node) {
        if let Some(vertex) = self.vertices.get(node as usize) {
            for role in [&vertex.sending, &vertex.receiving] {
                [&role.events, &role.novel]
                    .into_iter()
                    .for_each(|part| prefetch_index::prefetch_index(std::slice::from_ref(part), 0));
            }
            prefetch_index::prefetch_index(std::slice::from_ref(&vertex.ties), 0);
        }
    }

    pub fn record(&mut self, events: &[Event]) {
        vectorised(
            #[inline(always)]
            || {
                for (at, &event) in events.iter().enumerate() {
                    if let Some(later) = events.get(at + 4) {
                        self.prefetch(later.pair.src);
                        self.prefetch(later.pair.dst);
                    }
                    self.record_one(event);
                }
            },
        );
    }

    #[inline(always)]
    fn record_one(&mut self, Event { pair, time, weight, .. }: Event) {
        // Above zero and in the same order, whatever the sign.
        let weight = if weight < 0.0 { 1.0 / (1.0 - weight.max(-1e6)) } else { 1.0 + weight.min(1e15) };
        let (src, dst, pace) = (pair.src as usize, pair.dst as usize, &self.pace);
        self.vertices.resize_with(self.vertices.len().max(src.max(dst) + 1), Vertex::default);
        let place = &mut self.vertices[src].ties.entry(pair.dst).or_default()[0];
        let is_new = *place == 0;
        if is_new {
            *place = self.vacant.pop().unwrap_or(self.pairs.len() as u32);
            self.pairs.resize(self.pairs.len().max(*place as usize + 1), Directed::default());
        }
        let (place, mut marks) = (*place, [0.0; 2]);
        if is_new {
            self.vertices[dst].ties.entry(pair.src).or_default()[1] = place;
        }
        self.receivers.resize(self.vertices.len(), false);
        self.destinations += usize::from(!std::mem::replace(&mut self.receivers[dst], true));
        for (end, node) in [src, dst].into_iter().enumerate() {
            let vertex = &mut self.vertices[node];
            self.nodes += usize::from(!vertex.is_known());
            let role = if end == 0 { &mut vertex.sending } else { &mut vertex.receiving };
            role.events.record(time, weight, pace);
            if is_new {
                role.novel.record(time, weight, pace);
            }
            marks[end] = role.events.count();
        }
        self.pairs[place as usize].activity.record(time, weight, pace);
        self.pairs[place as usize].marks = marks;
        self.now = self.now.max(time);
        self.trails.record(pair, time, &[Way::Out, Way::In, Way::Next]);
        self.epoch.events += 1;
        if self.epoch.events * NODES_AN_EVENT >= self.nodes {
            self.epoch = Epoch { number: self.epoch.number + 1, start: self.now, events: 0 };
        }
    }

    pub fn forget(&mut self, forgotten: &Forgotten) {
        self.trails.forget(forgotten);
        for &Pair { src, dst } in forgotten.pairs {
            let place = [(src, dst, 0), (dst, src, 1)].map(|(node, other, way)| {
                let ties = &mut self.vertices.get_mut(node as usize)?.ties;
                let places = ties.get_mut(&other)?;
                let place = std::mem::take(&mut places[way]);
                (*places == [0; 2]).then(|| ties.remove(&other));
                Some(place).filter(|&place| place > 0)
            });
            if let [Some(place), _] = place {
                self.pairs[place as usize] = Directed::default();
                self.vacant.push(place);
            }
        }
        let gone = forgotten
            .nodes
            .iter()
            .map(|node| (node, true))
            .chain(forgotten.destinations.iter().map(|node| (node, false)));
        for (&node, wholly) in gone {
            let Some(vertex) = self.vertices.get_mut(node as usize).filter(|vertex| vertex.is_known()) else {
                continue;
            };
            self.destinations -= usize::from(std::mem::take(&mut self.receivers[node as usize]));
            vertex.receiving = Role::default();
            if wholly {
                *vertex = Vertex::default();
            }
            self.nodes -= usize::from(!vertex.is_known());
        }
    }
}
