//! Files as version 1 of each format stored them. `recovery.rs` has more checkpoints, and `reports.rs` the results.

use crate::learned::summary;
use crate::live::{parsed, with_input};
use crate::support::*;

const EVENTS: &str = "tests/stored/models/1/events.csv";

#[test]
fn saved_models_score_as_they_did() {
    let neural = [("jodie", 0.5897), ("dyrep", 0.5557), ("tgat", 0.5886), ("tgn", 0.6112), ("cawn", 0.7057)];
    let embedded = [("deepwalk", 0.7742), ("trust2vec", 0.7634), ("gat", 0.7289)];
    for (name, auc) in embedded.into_iter().chain(neural.into_iter().filter(|_| cfg!(feature = "neural"))) {
        let settings = format!("every=20 model={name}:load=tests/stored/models/1/{name}.json");
        // Another processor may round differently.
        let got = summary(&json(&run_file(EVENTS.as_ref(), &settings).unwrap()), 0, "auc");
        assert!((got - auc).abs() < 0.005, "{name}: {got}");
    }
}

#[test]
#[cfg(feature = "neural")]
fn a_checkpoint_of_embeddings_and_networks_resumes() {
    let (folder, input) = (Folder::new(), std::fs::read(EVENTS).unwrap());
    for name in ["journal-0000000001", "snapshot-0000000001"] {
        folder.file(
            &format!("state/{name}"),
            std::fs::read(format!("tests/stored/checkpoints/1/embedded/{name}")).unwrap(),
        );
    }
    let arguments = "stream - --every 20 --test-from 900 -m tgn:width=16,epochs=1 -m deepwalk:dimensions=8,length=10 \
                     -m trust2vec:dimensions=8 -m gat:epochs=5,hidden=2 -m triplets";
    let lines = parsed(&succeed(&mut with_input(&folder, &format!("{arguments} --checkpoint state"), &input)));
    for (model, auc) in [0.6191, 0.7977, 0.7199, 0.6746, 0.7931].into_iter().enumerate() {
        let own = lines.iter().skip(model).step_by(5).filter_map(|line| line["all"]["auc"].as_f64());
        assert!(lines.len() == 55 && (own.sum::<f64>() / 11.0 - auc).abs() < 0.005, "{model}");
    }
}

#[test]
fn candidates_with_their_labels_and_a_dataflow_file_open() {
    let (folder, scores) = (Folder::new(), String::from_iter((0..298).map(|row| format!("{row},1\n"))));
    let stored = std::path::absolute("tests/stored/tables/1/candidates.parquet").unwrap();
    let mut score = with_input(&folder, "score - --json --candidates", format!("candidate,score\n{scores}"));
    let scored = parsed(&succeed(score.arg(stored))).remove(0);
    assert_eq!([summary(&scored, 0, "positives"), summary(&scored, 0, "auc")], [149.0, 0.5]);

    let spelt = "model=recency model=popularity:half-life=50 negatives=random every=20 self-pairs=keep";
    let [own, other] = ["dataflow=tests/stored/dataflows/1/plan.toml", spelt]
        .map(|own| json(&run_file(EVENTS.as_ref(), own).unwrap()));
    assert_eq!(own, other);
}
