//! Skip-gram with negative sampling, on every core without a lock or a race.
//!
//! For each chunk of pairs, the nodes are dealt anew into parts. A *block* is the pairs from one part to one part, with
//! noise from the second. Blocks that share no part run side by side, each within its own cache's worth of rows. So the
//! result depends on the seed alone.

mod kernel;

use std::ops::Range;

use pulp::Arch;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

pub(crate) use self::kernel::MOST_NOISE;
use self::kernel::{Block, Part};
use super::{Adjacency, Grid};
use crate::crew::Crew;
use crate::error::{Result, refuse};
use crate::event::Node;
use crate::seed::Seed;

/// There are up to this many parts, of at least this many nodes.
const MOST_PARTS: usize = 16;
const LEAST_MEMBERS: usize = 128;
/// A chunk has this many pairs a node or this many in all, but an epoch has this many chunks at least.
const PAIRS_A_NODE: usize = 16;
const PAIRS_A_CHUNK: usize = 1 << 20;
const LEAST_CHUNKS: usize = 16;
/// A chunk's pairs are sorted into blocks by this many tasks.
const TASKS: usize = 4;

/// Each node's vector as a centre, and as a context.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tables(pub [Grid; 2]);

/// Where a training starts from.
pub(crate) enum Start<'a> {
    Cold,
    /// Earlier tables with each node's row there, and the nodes to walk from.
    Warm {
        earlier: &'a Tables,
        rows: &'a [Option<usize>],
        starts: Vec<Node>,
    },
}

impl Start<'_> {
    /// Copies in what is known, and gives the nodes to walk from.
    pub fn apply(self, tables: &mut Tables) -> Vec<Node> {
        let Self::Warm { earlier, rows, starts } = self else { return (0..tables.0[0].len() as Node).collect() };
        for (new, old) in tables.0.iter_mut().zip(&earlier.0) {
            new.rows_mut()
                .zip(rows)
                .for_each(|(new, row)| row.iter().for_each(|&row| new.copy_from_slice(old.row(row))));
        }
        starts
    }
}

/// Pairs of a centre and a context, in items such as walks.
pub(crate) trait Corpus: Sync {
    fn items(&self) -> usize;

    /// In an epoch.
    fn pairs(&self) -> usize;

    fn list(&self, item: usize, take: impl FnMut(Node, Node));
}

#[derive(Clone, Copy)]
pub(crate) enum Noise<'a> {
    /// By each node's weight, but never the centre or the context. It is new in each epoch.
    Weighted(&'a [f32]),
    /// Uniform, but for the centre, its out-neighbours and its contexts, which must all be in one item.
    /// It is the same in each epoch.
    ///
    /// Each edge of the graph has a label. The end of a row is as wide as that, and is the node's tendency to it.
    Strangers { graph: &'a Adjacency, labels: &'a Grid },
}

pub(crate) struct Course<'a> {
    pub noise: Noise<'a>,
    pub noise_samples: usize,
    pub epochs: usize,
    pub rate: f32,
    /// Whether the rate falls evenly to zero over all epochs.
    pub decays: bool,
    pub seed: Seed,
}

/// The nodes in parts, and each node's part and place there.
struct Deal {
    members: Vec<Vec<Node>>,
    seats: Vec<[u32; 2]>,
}

impl Deal {
    fn new(nodes: usize, seed: Seed) -> Self {
        let parts = 1 << (nodes / LEAST_MEMBERS).clamp(1, MOST_PARTS).ilog2();
        let mut hands: Vec<u8> = (0..nodes).map(|node| (node % parts) as u8).collect();
        hands.shuffle(&mut seed.rng());
        let mut members = vec![Vec::new(); parts];
        let seat = |(node, part): (Node, u8)| {
            members[part as usize].push(node);
            [part.into(), members[part as usize].len() as u32 - 1]
        };
        let seats = (0..).zip(hands).map(seat).collect();
        Self { members, seats }
    }

    fn parts<'a>(&'a self, grid: &'a mut Grid) -> Vec<Part<'a>> {
        let part =
            |(number, members): (u32, &'a Vec<Node>)| Part { number, members, rows: Vec::with_capacity(members.len()) };
        let mut parts: Vec<_> = (0..).zip(&self.members).map(part).collect();
        grid.rows_mut().zip(&self.seats).for_each(|(row, seat)| parts[seat[0] as usize].rows.push(row));
        parts
    }

    /// Each block's pairs, as places in its parts.
    fn sort(&self, corpus: &impl Corpus, items: &[u32]) -> Vec<Vec<[u32; 2]>> {
        let (parts, usual) = (self.members.len(), corpus.pairs() / corpus.items() * items.len());
        let mut blocks: Vec<_> =
            (0..parts * parts).map(|_| Vec::with_capacity(usual / parts / parts * 5 / 4)).collect();
        for &item in items {
            corpus.list(item as usize, |centre, context| {
                let [[from, centre], [to, context]] = [centre, context].map(|node| self.seats[node as usize]);
                blocks[from as usize * parts + to as usize].push([centre, context]);
            });
        }
        blocks
    }
}

impl Course<'_> {
    /// After each chunk, `also` is given the centres' vectors, the chunk's items and the rate.
    pub fn train(
        &self,
        tables: &mut Tables,
        corpus: &impl Corpus,
        crew: &Crew,
        mut also: impl FnMut(&mut Grid, &[u32], f32),
    ) -> Result<()> {
        let chunks = (corpus.pairs() / PAIRS_A_CHUNK.max(PAIRS_A_NODE * tables.0[0].len())).max(LEAST_CHUNKS);
        let (mut items, mut done): (Vec<u32>, _) = ((0..corpus.items() as u32).collect(), 0);
        let (size, all) = (items.len().div_ceil(chunks).max(1), self.epochs * items.len());
        for epoch in 0..self.epochs as u64 {
            // Noise follows from the chunks, so those must stay for it to stay.
            let is_new = epoch == 0 || matches!(self.noise, Noise::Weighted(_));
            let seed = self.seed.with(if is_new { epoch } else { 0 });
            if is_new {
                items.shuffle(&mut seed.rng());
            }
            let mut chunks: Vec<_> = (0..).zip(items.chunks(size)).collect();
            chunks.shuffle(&mut self.seed.named("order").with(epoch).rng());
            for (number, chunk) in chunks {
                let rate = |done: usize| self.rate * if self.decays { 1.0 - done as f32 / all as f32 } else { 1.0 };
                self.train_chunk(tables, corpus, chunk, rate(done)..rate(done + chunk.len()), seed.with(number), crew)?;
                also(&mut tables.0[0], chunk, rate(done));
                done += chunk.len();
                crew.show("training", done, all)?;
            }
        }
        if !tables.0.iter().all(Grid::is_finite) {
            refuse!("the training diverged; give a lower rate");
        }
        Ok(())
    }

    fn train_chunk(
        &self,
        Tables([centres, contexts]): &mut Tables,
        corpus: &impl Corpus,
        items: &[u32],
        rates: Range<f32>,
        seed: Seed,
        crew: &Crew,
    ) -> Result<()> {
        let deal = Deal::new(centres.len(), seed);
        let sorted = crew.map(items.chunks(items.len().div_ceil(TASKS)), |items| deal.sort(corpus, items));
        let (mut centres, mut contexts, parts) = (deal.parts(centres), deal.parts(contexts), deal.members.len());
        let weights = |members: &Vec<Node>| match self.noise {
            Noise::Weighted(weights) => members.iter().map(|&node| weights[node as usize]).collect(),
            Noise::Strangers { .. } => vec![1.0; members.len()],
        };
        let aliases = crew.map(&deal.members, |members| super::walker::aliases(&weights(members)));
        let rate = |round: usize| rates.start + (rates.end - rates.start) * round as f32 / parts as f32;
        for round in 0..parts {
            crew.map(centres.iter_mut().zip(&mut contexts), |(centres, contexts)| {
                let block = centres.number as usize * parts + contexts.number as usize;
                let (aliases, rng) = (&aliases[contexts.number as usize][..], seed.with(block as u64).rng());
                let (pairs, rates) =
                    (&Vec::from_iter(sorted.iter().map(|blocks| &blocks[block][..])), rate(round)..rate(round + 1));
                Arch::new().dispatch(Block {
                    course: self,
                    centres,
                    contexts,
                    seats: &deal.seats,
                    aliases,
                    rng,
                    pairs,
                    rates,
                });
            });
            contexts.rotate_left(1);
            crew.check()?;
        }
        Ok(())
    }
}
