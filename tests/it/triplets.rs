//! `graph triplets`, and the model of that name.

use edgetide::graph::{Findings, Job};
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::graphs::{column, grouped};
use crate::learned::summary;
use crate::support::*;

/// Of items on two circles that no triplet joins. One answer in twenty is wrong.
fn answers(count: usize) -> Vec<[usize; 3]> {
    let rng = &mut rng(0);
    let answer = |_| {
        let (circle, [target, one, other]) =
            (100 * rng.random_range(0..2), [(); 3].map(|()| rng.random_range(0..30usize)));
        let gap = |item: usize| item.abs_diff(target).min(30 - item.abs_diff(target));
        let items =
            if (gap(one) < gap(other)) == rng.random_bool(0.95) { [target, one, other] } else { [target, other, one] };
        (gap(one) != gap(other)).then(|| items.map(|item| circle + item))
    };
    (0..count).filter_map(answer).collect()
}

fn job(header: &str, rows: &[[usize; 3]], settings: &str) -> Findings {
    let (folder, row) = (Folder::new(), |[a, b, c]: &[usize; 3]| format!("{a},{b},{c}\n"));
    let path = folder.file("answers.csv", format!("{header}{}", String::from_iter(rows.iter().map(row))));
    let settings =
        format!("triplets={} {}", path.display(), settings.replace('@', &folder.path("x.csv").to_string_lossy()));
    let all =
        settings.split_whitespace().map(|word| word.split_once('=').unwrap()).map(|(name, value)| (name, [value]));
    Job::from_settings("triplets", all).unwrap().run(&Default::default()).unwrap()
}

const HEADER: &str = "target,closer,farther\n";

#[test]
fn every_method_finds_the_circles_whatever_the_order_of_the_rows() {
    let mut rows = answers(9000);
    for method in ["unweighted", "gap", "confidence", "rank"] {
        let own = job(HEADER, &rows, &format!("method={method} neighbours=4 workers=1"));
        assert!(own.figure("accuracy") > Some(0.8) && own.figure("components") == Some(2.0), "{own}");
        rows.shuffle(&mut rng(1));
        let other = job("", &rows, &format!("method={method} neighbours=4 workers=3 target=1 closer=2 farther=3"));
        assert!(own.table() == other.table() && own.other_table("rankings") == other.other_table("rankings"));
        assert_eq!(own.to_string(), other.to_string());
    }
}

#[test]
fn held_out_triplets_do_not_shape_their_graph() {
    // Each target has one triplet, so a graph without it knows nothing of it.
    let lonely = job(HEADER, &Vec::from_iter((0..50).map(|target| [target, 100, 101])), "neighbours=1");
    assert_eq!(["accuracy", "tied", "closer_distance"].map(|name| lonely.figure(name)), [Some(0.5), Some(1.0), None]);
    let contradicted = job("Anchor,Better,Worse\n", &[[0, 2, 1], [0, 1, 2]], "folds=2 method=gap");
    assert!(contradicted.figure("accuracy") == Some(0.0) && column(&contradicted, "length") == [1.0; 2]);
}

#[test]
fn a_sweep_equals_its_single_runs_and_a_layout_keeps_edges_short() {
    let rows = answers(9000);
    let swept = job(HEADER, &rows, "neighbours=1 up-to=29 step=4 layout=@");
    let (single, figures) = (job(HEADER, &rows, "neighbours=5"), json(&swept));
    assert!(figures["sweep"][1]["accuracy"].as_f64() == single.figure("accuracy") && figures["neighbours"] == 5);
    assert!(swept.figure("accuracy") == single.figure("accuracy") && swept.table() == single.table());
    let layout = swept.other_table("layout").unwrap();
    let [x, y] = ["x", "y"].map(|name| arrow_array::Float64Array::from(layout[name].to_data()));
    let mean_gap = |step: usize| {
        (0..30)
            .map(|at| (x.value(at) - x.value((at + step) % 30)).hypot(y.value(at) - y.value((at + step) % 30)))
            .sum::<f64>()
    };
    assert!(3.0 * mean_gap(1) < mean_gap(15));
}

#[test]
fn the_command_refuses_bad_input() {
    let folder = Folder::new();
    for (contents, arguments, status, message) in [
        ("target,closer,farther\n", "", 1, "it holds no triplets"),
        ("1,2,3\n", "", 1, "pass --target, --closer and --farther"),
        ("target,closer,farther\n1,2,3\n1,2,2\n", "", 1, "line 3, column farther: an item is compared with itself"),
        ("target,closer,farther\n1,2,3\n1,,2\n", "", 1, "line 3, column closer"),
        ("target,closer,farther\n1,2,3\n", "", 2, "too few for 5 folds"),
        ("target,closer,farther\nx,2,3\n", "--folds 0 --alpha 0", 2, "under the target x"),
        ("target,closer,farther\n1,2,3\n", "--up-to 5", 2, "a sweep goes from --neighbours"),
    ] {
        let (path, out) = (folder.file("answers.csv", contents), folder.path("x.csv"));
        let mut command = command(&format!("graph triplets {} --out {} {arguments}", path.display(), out.display()));
        assert_mentions(fail(&mut command, status), &[message]);
    }
    assert_eq!(folder.names(), ["answers.csv"]);
}

#[test]
fn the_model_ranks_partners_by_their_events_and_follows_paths_beyond_them() {
    let events = grouped(5, 3000);
    let models = ["popularity", "triplets:reach=0", "triplets", "triplets:method=confidence", "triplets:method=rank"];
    let settings = format!("test-from=2500 model={}", models.join(" model="));
    let report = json(&run(&events, &format!("every=50 {settings}")));
    assert!((2..5).all(|model| summary(&report, model, "auc") > summary(&report, 1, "auc") + 0.15));
    evaluation(batch(&events), &settings).check().unwrap();

    // Among many destinations, a source goes three times as often to one as to another.
    let event =
        |time: i64| if time % 2 == 0 { (1000 + time, time % 200, time) } else { (-1, i64::from(time % 8 == 1), time) };
    let past = Vec::from_iter((0..1001).map(event));
    for (model, (dst, rank)) in models[1..].iter().flat_map(|model| [(model, (0, 1.0)), (model, (1, 2.0))]) {
        let report = json(&run(&[&past[..], &[(-1, dst, 2000)]].concat(), &format!("test-from=2000 model={model}")));
        assert_eq!(summary(&report, 0, "mrr"), 1.0 / rank, "{model}");
    }
}
