//! Places for drawing a graph, by Fruchterman and Reingold's springs. Each node is pushed by a sample of the others.

use rand::RngExt;

use super::{Graph, in_units};
use crate::crew::Crew;
use crate::error::Result;
use crate::event::Node;
use crate::seed::Seed;

const ROUNDS: usize = 200;
const PUSHERS: usize = 32;
/// Keeps parts that no edge joins in one picture.
const GRAVITY: f64 = 0.5;
const NODES_A_TASK: usize = 1024;

/// Within ±1.
pub(crate) fn spring_layout(graph: &Graph, seed: Seed, crew: &Crew) -> Result<Vec<[f64; 2]>> {
    let (nodes, rng) = (graph.nodes(), &mut seed.rng());
    let mut places = Vec::from_iter((0..nodes).map(|_| [(); 2].map(|()| rng.random_range(-1.0..1.0f64))));
    for round in 0..ROUNDS {
        let longest_move = 0.3 * (1.0 - round as f64 / ROUNDS as f64).powi(2);
        let moved = crew.map((0..nodes).step_by(NODES_A_TASK), |first| {
            let rng = &mut seed.with(round as u64).with(first as u64).rng();
            let moved = |node: usize| {
                let (own, mut force) = (places[node], places[node].map(|part| -GRAVITY * part));
                let mut pull = |other: usize, factor: &dyn Fn(f64) -> f64| {
                    let way = [0, 1].map(|axis| places[other][axis] - own[axis]);
                    let factor = factor((way[0] * way[0] + way[1] * way[1]).max(1e-12));
                    force = [0, 1].map(|axis| force[axis] + factor * way[axis]);
                };
                for &(length, other) in graph.edges(node as Node) {
                    pull(other as usize, &|square| (square * nodes as f64).sqrt() / in_units(length).max(0.1));
                }
                (0..PUSHERS).for_each(|_| pull(rng.random_range(0..nodes), &|square| -1.0 / square / PUSHERS as f64));
                let share = (longest_move / force[0].hypot(force[1])).min(1.0);
                [0, 1].map(|axis| own[axis] + share * force[axis])
            };
            Vec::from_iter((first..nodes.min(first + NODES_A_TASK)).map(moved))
        });
        places = moved.concat();
        crew.show("laying out", round, ROUNDS)?;
    }
    let size = places.iter().flatten().fold(f64::MIN_POSITIVE, |most, part| part.abs().max(most));
    Ok(places.into_iter().map(|place| place.map(|part| part / size)).collect())
}
