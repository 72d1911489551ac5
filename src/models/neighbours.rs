//! Models over the graph without its directions: `reciprocal`, and those that count shared neighbours.

use hashbrown::HashSet;
use prefetch_index::prefetch_index;

use super::tally::by_source;
use super::{Base, Context, Entrant, Events, Forgotten, History, Model, Needs, Node, Outcome, Pair, Saved, Shape};
use crate::crew::Spare;
use crate::error::Result;
use crate::plan::Spec;

/// By default, a node with more neighbours than this is not counted as a shared one.
const HUB: usize = 1000;
/// Weights are added as multiples of its inverse, so that their order cannot part ties.
const GRID: f64 = (1u64 << 32) as f64;

/// Who has had an event with whom, either way. No node is its own neighbour.
#[derive(Clone, Default)]
struct Neighbours {
    lists: Vec<Vec<Node>>,
    /// Each pair of neighbours, with the lower number first.
    joined: HashSet<Pair>,
}

fn lower_first(Pair { src, dst }: Pair) -> Pair {
    Pair { src: src.min(dst), dst: src.max(dst) }
}

fn reverse(Pair { src, dst }: Pair) -> Pair {
    Pair { src: dst, dst: src }
}

impl Neighbours {
    fn of(&self, node: Node) -> &[Node] {
        self.lists.get(node as usize).map_or(&[], Vec::as_slice)
    }

    fn join(&mut self, pairs: impl Iterator<Item = Pair>) {
        for pair in pairs.map(lower_first).filter(|&pair| pair.src != pair.dst && self.joined.insert(pair)) {
            self.lists.resize_with(self.lists.len().max(pair.dst as usize + 1), Vec::new);
            self.lists[pair.src as usize].push(pair.dst);
            self.lists[pair.dst as usize].push(pair.src);
        }
    }

    /// Parts those of the pairs that the history holds neither way.
    fn part(&mut self, pairs: impl Iterator<Item = Pair>, history: &History) {
        let gone = pairs.filter(|&pair| history.link(pair).or(history.link(reverse(pair))).is_none());
        let parted = gone.filter(|&pair| self.joined.remove(&lower_first(pair)));
        let mut ends: Vec<Pair> = parted.flat_map(|pair| [pair, reverse(pair)]).collect();
        ends.sort_unstable();
        for of_one in ends.chunk_by(|a, b| a.src == b.src) {
            self.lists[of_one[0].src as usize]
                .retain(|other| of_one.binary_search_by_key(other, |pair| pair.dst).is_err());
        }
    }
}

/// The scores of a model over the neighbours.
trait Rule: Clone + Send + Sync + 'static {
    type Score: super::Score;

    /// The score of a pair that is not listed.
    const OTHERWISE: Self::Score;

    fn score(&self, graph: &Neighbours, history: &History, of_source: &[Pair], scores: &mut [Self::Score]);
    fn list(&self, graph: &Neighbours, history: &History, src: Node, scores: &mut Vec<(Node, Self::Score)>);
}

#[derive(Clone)]
struct Reciprocal;

impl Rule for Reciprocal {
    type Score = i64;
    const OTHERWISE: i64 = i64::MIN;

    fn score(&self, _: &Neighbours, history: &History, pairs: &[Pair], scores: &mut [i64]) {
        for (score, &pair) in scores.iter_mut().zip(pairs) {
            *score = history.link(reverse(pair)).map_or(Self::OTHERWISE, |link| link.last);
        }
    }

    fn list(&self, graph: &Neighbours, history: &History, src: Node, scores: &mut Vec<(Node, i64)>) {
        for others in graph.of(src).chunks(History::GROUP).chain([&[src][..]]) {
            let back = others.iter().map(|&dst| Pair { src: dst, dst: src });
            history.warm(back.clone());
            scores.extend(back.filter_map(|pair| Some((pair.src, history.link(pair)?.last))));
        }
    }
}

/// What a shared neighbour adds.
#[derive(Clone, Copy)]
pub(super) enum Overlap {
    Count,
    AdamicAdar,
    ResourceAllocation,
}

#[derive(Clone)]
struct Shared {
    overlap: Overlap,
    hub: usize,
    spare: Spare<Sums>,
}

/// A sum for every node, all 0 between uses, and room to list those that are not.
type Sums = (Vec<u64>, Vec<Node>);

impl Shared {
    /// `take` is given every node's sum, and the nodes whose sum is not 0.
    fn with_sums(&self, graph: &Neighbours, src: Node, take: impl FnOnce(&[u64], &[Node])) {
        self.spare.with(|(sums, reached)| {
            sums.resize(sums.len().max(graph.lists.len()).max(src as usize + 1), 0);
            reached.resize(sums.len() + 1, 0);
            let (sums, reached, mut count) = (sums.as_mut_slice(), reached.as_mut_slice(), 0);
            // So that the source is never listed.
            sums[src as usize] = 1;
            let neighbours = graph.of(src);
            for (at, &shared) in neighbours.iter().enumerate() {
                neighbours.get(at + 8).inspect(|&&later| prefetch_index(&graph.lists, later as usize));
                neighbours.get(at + 4).inspect(|&&later| prefetch_index(graph.of(later), 0));
                let others = graph.of(shared);
                if !(2..=self.hub).contains(&others.len()) {
                    continue;
                }
                let weight = match self.overlap {
                    Overlap::Count => GRID,
                    Overlap::AdamicAdar => GRID / (others.len() as f64).ln(),
                    Overlap::ResourceAllocation => GRID / others.len() as f64,
                };
                let weight = weight.round() as u64;
                // Whether a node is new cannot be predicted, so this does not branch on it.
                for &dst in others {
                    reached[count] = dst;
                    count += usize::from(sums[dst as usize] == 0);
                    sums[dst as usize] += weight;
                }
            }
            sums[src as usize] = 0;
            take(sums, &reached[..count]);
            reached[..count].iter().for_each(|&dst| sums[dst as usize] = 0);
        });
    }
}

impl Rule for Shared {
    type Score = f64;
    const OTHERWISE: f64 = 0.0;

    fn score(&self, graph: &Neighbours, _: &History, pairs: &[Pair], scores: &mut [f64]) {
        self.with_sums(graph, pairs[0].src, |sums, _| {
            for (score, pair) in scores.iter_mut().zip(pairs) {
                *score = sums.get(pair.dst as usize).map_or(0.0, |&sum| sum as f64 / GRID);
            }
        });
    }

    fn list(&self, graph: &Neighbours, _: &History, src: Node, scores: &mut Vec<(Node, f64)>) {
        self.with_sums(graph, src, |sums, reached| {
            scores.extend(reached.iter().map(|&dst| (dst, sums[dst as usize] as f64 / GRID)))
        });
    }
}

#[derive(Clone)]
struct Structural<R> {
    graph: Neighbours,
    rule: R,
}

pub(super) fn reciprocal(spec: &mut Spec) -> Result<Entrant> {
    Ok(Entrant::new(spec.text(), Structural { graph: Neighbours::default(), rule: Reciprocal }))
}

pub(super) fn shared(spec: &mut Spec, overlap: Overlap) -> Result<Entrant> {
    let hub = match spec.take("hub").as_deref() {
        None => HUB,
        Some("none") => usize::MAX,
        Some(text) => text
            .parse()
            .ok()
            .filter(|&hub| hub >= 2)
            .ok_or_else(|| spec.fault("hub must be none, or a whole number from 2"))?,
    };
    let rule = Shared { overlap, hub, spare: Spare::default() };
    Ok(Entrant::new(spec.text(), Structural { graph: Neighbours::default(), rule }))
}

impl<R: Rule> Model for Structural<R> {
    type Score = R::Score;

    fn needs(&self) -> Needs {
        Needs { whole_graph: true, ..Needs::default() }
    }

    fn observe(&mut self, events: &Events, _: &History) -> Outcome {
        self.graph.join(events.pairs());
        Ok(())
    }

    fn forget(&mut self, forgotten: &Forgotten, history: &History) -> Outcome {
        self.graph.part(forgotten.pairs.iter().copied(), history);
        Ok(())
    }

    fn retract(&mut self, events: &Events, history: &History) -> Outcome {
        self.graph.part(events.pairs(), history);
        Ok(())
    }

    fn save(&mut self) -> Outcome<Vec<u8>> {
        Ok(Vec::new())
    }

    fn restore(&mut self, saved: Saved) -> Outcome {
        self.graph.join(saved.links().map(|(src, link)| Pair { src, dst: link.dst }));
        Ok(())
    }

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [R::Score]) -> Outcome {
        let (Self { graph, rule }, history) = (&*self, context.history);
        context.crew.map(by_source(pairs, scores), |(pairs, scores)| rule.score(graph, history, pairs, scores));
        Ok(())
    }

    fn shape(&mut self, _: &Context) -> Outcome<Shape<R::Score>> {
        Ok(Shape::Sparse(Base::Constant(R::OTHERWISE)))
    }

    fn exceptions_of(&mut self, context: &Context, sources: &[Node], lists: &mut [Vec<(Node, R::Score)>]) -> Outcome {
        let (Self { graph, rule }, history) = (&*self, context.history);
        context.crew.map(sources.iter().zip(lists), |(&src, scores)| rule.list(graph, history, src, scores));
        Ok(())
    }
}
