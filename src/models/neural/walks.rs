//! CAWN's walks: sampled backwards in time, made anonymous, and read by a GRU.
//!
//! A node on a walk is known only by how often it has each position in either end's walks. So a step has one
//! encoding for all the pairs whose other end tells the same of it and of the steps before it, and that is computed once.
//! An end that shares no node with the other has one encoding in all such pairs.

use std::sync::LazyLock;

use hashbrown::HashMap;

use super::design::LONGEST_WALK;
use super::network::{Network, Rows};
use super::past::{Contact, Visit};
use crate::learn::tensors::{Lists, Matrix, Outline, gate, mix, pick, relu};
use crate::models::{Node, Time};

/// How many of one end's walks have a node at each position.
type Counts = [u8; LONGEST_WALK + 1];

/// Multiples of these fall evenly between 0 and 1, so few walks cover the choices well and need no seed.
const STRIDES: [f64; LONGEST_WALK - 1] = [0.618_033_988_749_895, 0.414_213_562_373_095];

#[derive(Clone)]
struct Step {
    /// The step before it, and the event that leads here with the time that was stepped back from.
    from: Option<(usize, Contact, Time)>,
    depth: usize,
    /// Its node's place among the tree's.
    node: usize,
    /// The share of the walks that end here.
    ending: f32,
}

/// One visit's walks, with their common beginnings merged.
#[derive(Clone, Default)]
pub(super) struct Tree {
    steps: Vec<Step>,
    /// In order of node.
    nodes: Vec<(Node, Counts)>,
}

pub(super) fn outlines(details: usize, width: usize) -> [Outline; 4] {
    let counts = 2 * size_of::<Counts>();
    [
        ("counts", [counts, width]),
        ("position", [width, 3 * width]),
        ("details", [details, 3 * width]),
        ("state", [width, 3 * width]),
    ]
    .map(|(part, shape)| (format!("walk.{part}"), shape, false))
}

/// The distinct steps at one depth, as the GRU takes them.
#[derive(Default)]
struct Level {
    /// By the row before it or for a root its tree, by its place in the tree, and by the other end's counts.
    rows: HashMap<(u32, u32, Counts), u32>,
    before: Vec<u32>,
    counts: Vec<f32>,
    details: Vec<f32>,
}

/// What some pairs' ends have in the way of walks.
#[derive(Default)]
struct Readings {
    levels: [Level; LONGEST_WALK + 1],
    /// For each distinct end, the last rows of its walks with their depths and shares.
    endings: Lists,
    depths: Vec<u8>,
    shares: Vec<f32>,
    rows: Vec<u32>,
}

impl Network<'_> {
    pub fn tree(&self, root: Visit) -> Tree {
        let walks = self.design.walks;
        let mut steps = vec![Step { from: None, depth: 0, node: root.node as usize, ending: 0.0 }];
        let (mut visited, mut known) = (vec![(root.node, 0); walks], vec![self.past.known(root)]);
        for walk in 0..walks {
            let (mut at, mut time, middle) = (0, root.time, walk as f64 + 0.5);
            let quantiles = [middle / walks as f64].into_iter().chain(STRIDES.map(|stride| (middle * stride).fract()));
            for (depth, quantile) in (1..=self.design.length).zip(quantiles) {
                let Some(&contact) = self.past.draw(known[at], quantile) else { break };
                let is_same = |step: &Step| step.from.is_some_and(|from| (from.0, from.1.row) == (at, contact.row));
                // Walks that begin alike follow each other.
                at = steps[at..].iter().position(is_same).map(|later| at + later).unwrap_or_else(|| {
                    steps.push(Step {
                        from: Some((at, contact, time)),
                        depth,
                        node: contact.partner as usize,
                        ending: 0.0,
                    });
                    known.push(if depth < self.design.length { self.past.known(contact.behind()) } else { known[0] });
                    steps.len() - 1
                });
                time = contact.time;
                visited.push((contact.partner, depth));
            }
            steps[at].ending += 1.0 / walks as f32;
        }
        visited.sort_unstable();
        let count = |visits: &[(Node, usize)]| {
            let mut counts = Counts::default();
            visits.iter().for_each(|&(_, depth)| counts[depth] += 1);
            (visits[0].0, counts)
        };
        let nodes: Vec<_> = visited.chunk_by(|a, b| a.0 == b.0).map(count).collect();
        steps.iter_mut().for_each(|step| step.node = nodes.partition_point(|own| (own.0 as usize) < step.node));
        Tree { steps, nodes }
    }

    /// Adds a tree with the other end's counts for each of its nodes, and gives the place of its encoding.
    fn read_tree(&self, number: u32, tree: &Tree, others: &[Counts], all: &mut Readings) -> u32 {
        static SIZES: LazyLock<[f32; 256]> =
            LazyLock::new(|| std::array::from_fn(|count| (count as f32).ln_1p() / 2.0));
        all.rows.clear();
        for (at, step) in tree.steps.iter().enumerate() {
            let (level, other) = (&mut all.levels[step.depth], others[step.node]);
            let before = step.from.as_ref().map_or(number, |from| all.rows[from.0]);
            let row = *level.rows.entry((before, at as u32, other)).or_insert_with(|| {
                level
                    .counts
                    .extend([tree.nodes[step.node].1, other].as_flattened().iter().map(|&count| SIZES[count as usize]));
                match &step.from {
                    Some((_, contact, time)) => self.past.describe(contact, Some(*time), &mut level.details),
                    None => self.past.describe_nothing(&mut level.details),
                }
                level.before.push(before);
                level.before.len() as u32 - 1
            });
            all.rows.push(row);
            if step.ending > 0.0 {
                all.endings.places.push(row);
                all.depths.push(step.depth as u8);
                all.shares.push(step.ending);
            }
        }
        all.endings.ends.push(all.shares.len() as u32);
        all.endings.ends.len() as u32 - 1
    }

    /// For each pair of trees, the mean encoding of the source's walks and then that of the destination's.
    pub fn read_walks(&self, trees: &[&Tree], pairs: impl Iterator<Item = [u32; 2]>) -> Rows {
        let (mut all, mut alone, mut places) = (Readings::default(), vec![None; trees.len()], Vec::new());
        let mut others = [Vec::new(), Vec::new()];
        for pair in pairs {
            let ends = pair.map(|number| trees[number as usize]);
            let is_shared = share(ends, &mut others);
            for ((number, tree), others) in pair.into_iter().zip(ends).zip(&others) {
                let mut read = || self.read_tree(number, tree, others, &mut all);
                places.push(if is_shared { read() } else { *alone[number as usize].get_or_insert_with(read) });
            }
        }
        let (layers, width) = (self.layers, self.design.width);
        let (mut states, mut starts): (Vec<Matrix>, _) = (Vec::new(), vec![0]);
        for Level { before, counts, details, .. } in all.levels.into_iter().take_while(|level| !level.before.is_empty())
        {
            let position = relu(layers.apply("walk.counts", layers.constant(counts, 2 * size_of::<Counts>())));
            let details = layers.constant(details, self.past.encoding.width());
            let given = layers.apply("walk.position", position) + layers.multiply("walk.details", details);
            let zeros = || layers.constant(vec![0.0; before.len() * width], width);
            let state = states.last().map_or_else(zeros, |earlier| pick(earlier.clone(), &before));
            states.push(gate(given, layers.multiply("walk.state", state.clone()), state));
            starts.push(starts[starts.len() - 1] + before.len() as u32);
        }
        all.endings.places.iter_mut().zip(all.depths).for_each(|(place, depth)| *place += starts[depth as usize]);
        Rows { table: mix(Matrix::cat(states, 0), all.endings, all.shares), places }
    }
}

/// Sets each tree's list to the other's counts of its nodes, and says whether they have any in common.
fn share([one, other]: [&Tree; 2], counts: &mut [Vec<Counts>; 2]) -> bool {
    for (counts, tree) in counts.iter_mut().zip([one, other]) {
        counts.clear();
        counts.resize(tree.nodes.len(), Counts::default());
    }
    let (mut left, mut right, mut is_shared) = (0, 0, false);
    while let Some((own, theirs)) = one.nodes.get(left).zip(other.nodes.get(right)) {
        if own.0 == theirs.0 {
            (counts[0][left], counts[1][right], is_shared) = (theirs.1, own.1, true);
        }
        (left, right) = (left + usize::from(own.0 <= theirs.0), right + usize::from(theirs.0 <= own.0));
    }
    is_shared
}
