//! Sampled and imported negatives, and the round trip through `candidates` and `score`.
//!
//! The draws are written out with `candidates`, checked against the protocol's rules, and then
//! evaluated by brute force. `eval` must agree, which also shows that it drew the same ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Float64Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::DataType;
use edgetide::{Candidates, Detail, Plan, Scoring};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::brute::{self, Interval, OTHER_SIDE, Pair, Query, Scored, pair};
use crate::exhaustive::{Case, model_settings};
use crate::support::*;

const MODELS: [&str; 4] = ["edgebank:window=7", "recency", "popularity", "popularity:half-life=1009.7"];

pub fn read_parquet(path: &Path) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap().build().unwrap();
    arrow_select::concat::concat_batches(&reader.schema(), &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

pub fn column(table: &RecordBatch, name: &str) -> Vec<i64> {
    arrow_cast::cast(&table[name], &DataType::Int64).unwrap().as_primitive::<Int64Type>().values().to_vec()
}

fn candidates(events: &[Event], settings: &str) -> Candidates {
    let table = batch(events);
    Candidates::new(Plan::new(options(settings)).unwrap())
        .events(RecordBatchIterator::new([Ok(table.clone())], table.schema()))
}

/// What `candidates` wrote for a case.
struct Listed {
    /// Each row's interval, as an index into the case's, and its pair.
    rows: Vec<(usize, Pair)>,
    /// By the case's intervals: each query, with the event of its first positive.
    queries: Vec<Vec<(usize, Query)>>,
}

fn list(case: &Case, negatives: &str) -> Listed {
    let path = case.folder.path("candidates.parquet");
    candidates(&case.events, &format!("{} negatives={negatives}", case.settings)).write(&path).unwrap();
    let (table, labels) = (read_parquet(&path), read_parquet(&case.folder.path("candidates.parquet.labels")));
    let [src, dst, query, seen, history] =
        ["src", "dst", "query", "seen", "history_rows"].map(|name| column(&table, name));
    let mut positives = BTreeMap::<i64, Vec<(i64, i64)>>::new();
    for ((candidate, event), also) in
        column(&labels, "candidate").into_iter().zip(column(&labels, "event")).zip(column(&labels, "also_negative"))
    {
        positives.entry(candidate).or_default().push((event, also));
    }
    let mut listed = Listed { rows: Vec::new(), queries: vec![Vec::new(); case.intervals.len()] };
    for row in 0..table.num_rows() {
        let at = case.intervals.iter().position(|interval| interval.first_row as i64 == history[row]).unwrap();
        let candidate = (src[row], dst[row] + if case.protocol.bipartite { OTHER_SIDE } else { 0 });
        assert_eq!(seen[row] == 1, case.intervals[at].before.iter().any(|event| pair(event) == candidate));
        if row == 0 || query[row] != query[row - 1] {
            listed.queries[at].push((0, Query { positives: Vec::new(), negatives: Vec::new() }));
        }
        let ((event, query), own) =
            (listed.queries[at].last_mut().unwrap(), positives.remove(&(row as i64)).unwrap_or_default());
        query.positives.extend(own.iter().map(|_| candidate));
        query.negatives.extend(own.iter().all(|label| label.1 == 1).then_some(candidate));
        *event = own.first().map_or(*event, |label| label.0 as usize);
        listed.rows.push((at, candidate));
    }
    listed
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

/// Checks one interval's draws against the rules, and gives how many were filled in and missing.
fn check_draws(
    case: &Case,
    interval: &Interval,
    drawn: &[(usize, Query)],
    negatives: &str,
    k: usize,
) -> (usize, usize) {
    let positives = sorted(interval.queries.iter().flat_map(|query| query.positives.clone()));
    assert_eq!(sorted(drawn.iter().flat_map(|(_, query)| query.positives.clone())), positives);
    let (train_end, rows) = case.protocol.periods(&case.events);
    let pairs = |events: &[Event]| case.protocol.expand(events).iter().map(pair).collect::<BTreeSet<Pair>>();
    let (seen, evaluated): (BTreeSet<Pair>, _) =
        (interval.before.iter().map(pair).collect(), pairs(&case.events[rows.clone()]));
    let may_use = |dst: &i64| !case.protocol.inductive || evaluated.iter().any(|pair| pair.1 == *dst);
    let (mut filled, mut shortfall) = (0, 0);
    for (event, query) in drawn {
        let own: BTreeSet<Pair> = query.negatives.iter().copied().collect();
        assert_eq!(own.len(), query.negatives.len(), "a negative was drawn twice");
        shortfall += k * query.positives.len() - own.len();
        if negatives.starts_with("random") || negatives.starts_with("mixed") {
            let time = case.events[*event].2;
            let exhaustive = &interval
                .queries
                .iter()
                .find(|whole| whole.positives.contains(&query.positives[0]) && whole_time(case, interval, whole, time))
                .unwrap()
                .negatives;
            let allowed: BTreeSet<Pair> = exhaustive.iter().copied().filter(|pair| may_use(&pair.1)).collect();
            let allowed_seen = allowed.intersection(&seen).count();
            assert!(own.is_subset(&allowed));
            if negatives.starts_with("mixed") {
                let want_seen = allowed_seen.min(k / 2);
                assert_eq!(
                    (own.intersection(&seen).count(), own.difference(&seen).count()),
                    (want_seen, (allowed.len() - allowed_seen).min(k - want_seen))
                );
            } else {
                assert_eq!(own.len(), allowed.len().min(k));
            }
            continue;
        }
        let times = interval.events[0].2..=interval.events[interval.events.len() - 1].2;
        let busy = pairs(&case.events.iter().copied().filter(|event| times.contains(&event.2)).collect::<Vec<_>>());
        let pool = match negatives {
            _ if negatives.contains("pool=train") => &pairs(&case.events[..train_end]) - &evaluated,
            _ if negatives.starts_with("inductive") => &(&seen - &busy) - &pairs(&case.events[..rows.start]),
            _ => &seen - &busy,
        };
        let sources: BTreeSet<i64> = if case.protocol.all_destinations { pairs(&case.events) } else { seen.clone() }
            .iter()
            .map(|pair| pair.0)
            .collect();
        let grid = sources
            .iter()
            .flat_map(|&src| interval.destinations.iter().filter(|dst| may_use(dst)).map(move |&dst| (src, dst)));
        let fills: BTreeSet<Pair> = grid
            .filter(|fill| {
                (case.protocol.keep_self || fill.0 != fill.1)
                    && interval.events.iter().all(|event| pair(event) != *fill)
            })
            .collect();
        assert!(if pool.len() >= k * positives.len() {
            own.is_subset(&pool)
        } else {
            pool.is_subset(&own) && (&own - &pool).is_subset(&fills)
        });
        assert_eq!(own.len(), (k * positives.len()).min(pool.union(&fills).count()));
        filled += own.difference(&pool).count();
    }
    (filled, shortfall)
}

/// Under `--filter instant`, one pair can have a list for each of its times.
fn whole_time(case: &Case, interval: &Interval, whole: &Query, time: i64) -> bool {
    let linked: BTreeSet<Pair> =
        case.protocol.expand(&case.events).iter().filter(|event| event.2 == time).map(pair).collect();
    let src = whole.positives[0].0;
    let expected = interval
        .destinations
        .iter()
        .map(|&dst| (src, dst))
        .filter(|pair| !linked.contains(pair) && (case.protocol.keep_self || pair.1 != src));
    case.protocol.filter != "instant" || expected.eq(whole.negatives.iter().copied())
}

#[test]
fn draws_follow_the_rules_and_their_metrics_equal_brute_force() {
    for seed in 0..250 {
        let case = Case::new(seed, 220, [3, 8, 40][seed as usize % 3]);
        let k = pick(&mut rng(seed), &[1, 2, 5, 30]);
        let kinds = ["random:", "mixed:", "inductive:", "historical:", "historical:pool=train,"];
        let negatives = format!("{}k={k}", kinds[seed as usize % if case.protocol.inductive { 3 } else { 5 }]);
        let place = format!("seed {seed}, {} negatives={negatives}", case.settings);
        println!("{place}");
        let listed = list(&case, &negatives);
        let checked = case
            .intervals
            .iter()
            .zip(&listed.queries)
            .map(|(interval, drawn)| check_draws(&case, interval, drawn, &negatives, k));
        let (filled, shortfall) = checked.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));

        // Other kinds in the same pass must not disturb these draws.
        let settings = format!(
            "{} negatives={negatives} negatives=exhaustive negatives=random:k=3 workers={}",
            case.settings,
            1 + seed % 4
        );
        let report = run(&case.events, &(settings + &model_settings(&MODELS)));
        for (model, got) in MODELS.iter().zip(report.results.iter().step_by(3)) {
            let scored = case.intervals.iter().zip(&listed.queries).map(|(interval, drawn)| {
                let queries: Vec<Query> = drawn.iter().map(|(_, query)| query.clone()).collect();
                Scored::new(
                    &queries,
                    interval,
                    seed % if case.protocol.inductive { 3 } else { 5 } < 2,
                    brute::scorer(model, interval),
                )
            });
            assert_includes(
                &json(got),
                &brute::result(&case.intervals, &scored.collect::<Vec<_>>(), true),
                &format!("{place}: {model}"),
            );
            assert_eq!((got.summary.filled, got.summary.shortfall), (filled as u64, shortfall as u64), "{place}");
        }
    }
}

#[test]
fn draws_are_uniform() {
    // Source 0 has seen 1 to 10, and 11 to 40 are on offer. Every test event is 0 to 1.
    let past = (1..=40).map(|dst| (if dst <= 10 { 0 } else { 99 }, dst, 0));
    let events: Vec<Event> = past.chain((1..=3000).map(|time| (0, 1, time))).collect();
    for (negatives, chances) in
        [("random:k=3", [3.0 / 39.0; 2]), ("mixed:k=4", [2.0 / 9.0, 2.0 / 30.0]), ("historical:k=3", [3.0 / 39.0; 2])]
    {
        let mut counts = [0.0f64; 41];
        let count = |rows: RecordBatch| {
            column(&rows, "dst").into_iter().for_each(|dst| counts[dst as usize] += 1.0);
            Ok(())
        };
        candidates(&events, &format!("test-from=1 batch=1 negatives={negatives}")).for_each(count).unwrap();
        for (dst, count) in counts.iter().enumerate().skip(2) {
            let expected = 3000.0 * chances[usize::from(dst > 10)];
            assert!(
                (count - expected).abs() < 4.0 * expected.sqrt(),
                "{negatives}: {dst} was drawn {count} times, not about {expected}"
            );
        }
    }
}

#[test]
fn sampling_ends_on_a_complete_graph_and_on_one_destination() {
    let complete: Vec<Event> = (0..4).flat_map(|time| (0..16).map(move |pair| (pair / 4, pair % 4, time))).collect();
    let star: Vec<Event> = (0..4).flat_map(|time| (1..17).map(move |src| (src, 0, time))).collect();
    for events in [complete, star] {
        let report = run(
            &events,
            "test-from=3 model=edgebank negatives=random:k=9 negatives=mixed:k=9 negatives=historical:k=9 negatives=inductive:k=9",
        );
        for result in report.results {
            let all = &result.summary.metrics.all;
            assert_eq!(
                (all.positives, all.negatives, result.summary.shortfall, all.auc),
                (16, 0, 144, None),
                "{}",
                result.negatives
            );
        }
    }
}

#[test]
fn each_sampler_and_each_seed_changes_the_result() {
    let kinds = ["exhaustive", "random", "random:k=2", "mixed:k=2", "historical", "historical:pool=train", "inductive"];
    let settings: String = kinds.iter().map(|kind| format!(" negatives={kind}")).collect();
    let results = [1, 2]
        .map(|seed| run_file(SAMPLE.as_ref(), &format!("model=popularity seed={seed}{settings}")).unwrap().results);
    let aucs: BTreeSet<u64> =
        results.iter().flatten().map(|result| result.summary.metrics.all.auc.unwrap().to_bits()).collect();
    assert_eq!(aucs.len(), 2 * kinds.len() - 1);
}

fn scores_table(rows: impl IntoIterator<Item = (i64, f64)>) -> RecordBatch {
    let (candidates, scores): (Vec<i64>, Vec<f64>) = rows.into_iter().unzip();
    RecordBatch::try_from_iter([
        ("candidate", integers(candidates)),
        ("score", Arc::new(Float64Array::from(scores)) as ArrayRef),
    ])
    .unwrap()
}

#[test]
fn scores_from_outside_give_the_report_of_eval() {
    for seed in 0..90 {
        let case = Case::new(seed, 200, 15);
        let negatives = ["exhaustive", "exhaustive", "mixed:k=5", "inductive:k=2"][seed as usize % 4];
        let scorers: Vec<_> = case.intervals.iter().map(|interval| brute::scorer("recency", interval)).collect();
        let mut rows: Vec<_> = (0..)
            .zip(list(&case, negatives).rows)
            .map(|(candidate, (interval, pair))| (candidate, scorers[interval](pair)))
            .collect();
        rows.shuffle(&mut rng(seed));
        let scores = case.folder.parquet("recency.parquet", &scores_table(rows));
        let got = Scoring::new(&scores, &case.folder.path("candidates.parquet")).detail(Detail::Ranks).run().unwrap();
        let mut want =
            evaluation(batch(&case.events), &format!("{} negatives={negatives} model=recency", case.settings))
                .detail(Detail::Ranks)
                .run()
                .unwrap();
        want.plan.model.clear();
        assert_eq!(json(&got), json(&want), "seed {seed}");
        let [got, want] = [got, want].map(|report| {
            let table = report.rank_tables().next().unwrap();
            sorted((0..table.num_rows()).map(|row| format!("{:?}", table.slice(row, 1).columns())))
        });
        assert_eq!(got, want, "seed {seed}");
    }
}

#[test]
fn candidates_and_score_work_in_every_format_and_refuse_bad_scores() {
    let folder = Folder::new();
    let mut reports = Vec::new();
    for name in ["c.parquet", "c.arrow", "c.csv"] {
        assert_mentions(
            succeed(command(&format!("candidates {SAMPLE} -n random:k=2 --out")).arg(folder.path(name))),
            &["10,653 candidates"],
        );
        let score = |lines: String| {
            let mut command = command("score --json --candidates");
            command.arg(folder.path(name)).arg(folder.file("scores.csv", format!("Candidate,Score\n{lines}")));
            command
        };
        let lines = |candidates: std::ops::Range<i64>| {
            candidates.map(|candidate| format!("{candidate},{}\n", (1 << 60) + candidate % 7)).collect::<String>()
        };
        reports.push(succeed(&mut score(lines(0..10_653))));
        assert_mentions(fail(&mut score(lines(2..10_653)), 1), &["2 of the 10653", "candidate 0"]);
        assert_mentions(fail(&mut score(lines(0..10_653) + "17,0\n"), 1), &["candidate 17", "more than once"]);
        assert_mentions(fail(&mut score(lines(0..10_654)), 1), &["line 10655", "no candidate 10653"]);
        assert_mentions(fail(&mut score(lines(1..10_653) + "0,NaN\n"), 1), &["line 10654", "column Score", "NaN"]);
    }
    assert!(reports.iter().all(|report| *report == reports[0] && report.contains("\"tied\":0.0")));

    let before = folder.names();
    assert_mentions(
        fail(command(&format!("candidates {SAMPLE} --max-rows 1000 --out")).arg(folder.path("d.csv")), 2),
        &["2,376,621", "--max-rows"],
    );
    assert_mentions(
        fail(command(&format!("candidates {SAMPLE} -m recency --out")).arg(folder.path("d.csv")), 2),
        &["--model"],
    );
    let formula = folder.file("c.csv", "src,dst,time\na,=cmd(),1\na,b,2\nb,=cmd(),3\n");
    assert_mentions(
        fail(command("candidates --out").arg(folder.path("d.csv")).arg(formula), 1),
        &["=cmd()", ".parquet"],
    );
    assert_eq!(folder.names(), before);
}

#[test]
fn candidates_are_listed_from_data_of_several_pieces() {
    let events: Vec<Event> = (0..300_000).map(|time| (time / 2, time % 50, time)).collect();
    let written = candidates(&events, "negatives=random").for_each(|_| Ok(())).unwrap();
    assert_eq!((written.positives, written.candidates), (45_000, 90_000));
}

#[test]
fn out_writes_each_interval_and_each_rank() {
    let folder = Folder::new();
    let printed = succeed(command(&format!("eval {SAMPLE} -m recency --json --out")).arg(folder.path("run")));
    assert_eq!(std::fs::read_to_string(folder.path("run/result.json")).unwrap(), printed);
    let summary = &serde_json::from_str::<serde_json::Value>(&printed).unwrap()["results"][0]["summary"]["all"];
    let (intervals, ranks) =
        (read_parquet(&folder.path("run/intervals.parquet")), read_parquet(&folder.path("run/ranks.parquet")));
    assert_eq!(column(&intervals, "negatives").iter().step_by(3).sum::<i64>(), summary["negatives"]);
    let ranks = ranks["rank"].as_primitive::<arrow_array::types::Float64Type>().values();
    assert_includes(
        summary,
        &serde_json::json!({"positives": ranks.len(), "mrr": ranks.iter().map(|rank| 1.0 / rank).sum::<f64>() / ranks.len() as f64}),
        "ranks",
    );
}

#[test]
fn negatives_files_of_unequal_lists_equal_brute_force() {
    for seed in 0..150 {
        let case = Case::new(seed, 200, 15);
        if !case.protocol.by_events || case.protocol.undirected {
            continue;
        }
        let (rng, whole_pairs) = (&mut rng(seed), seed % 2 == 0);
        let (mut lines, mut queries) = (Vec::new(), vec![Vec::new(); case.intervals.len()]);
        for (interval, queries) in case.intervals.iter().zip(&mut queries) {
            for (row, event) in (interval.first_row..).zip(&interval.events) {
                let drawn = (0..rng.random_range(1..9)).map(|_| (pick(rng, &case.events).0, pick(rng, &case.events).1));
                let drawn: Vec<Pair> = drawn.map(|(src, dst)| (if whole_pairs { src } else { event.0 }, dst)).collect();
                lines.extend(drawn.iter().map(|(src, dst)| (row, format!("{row},{src},{dst}\n"))));
                if interval.queries.iter().any(|query| query.positives.contains(&pair(event))) {
                    let shift = if case.protocol.bipartite { OTHER_SIDE } else { 0 };
                    queries.push((
                        row,
                        Query {
                            positives: vec![pair(event)],
                            negatives: drawn.iter().map(|&(src, dst)| (src, dst + shift)).collect(),
                        },
                    ));
                }
            }
        }
        lines.shuffle(rng);
        let without = |left_out: &[usize]| {
            let text: String =
                lines.iter().filter(|line| !left_out.contains(&line.0)).map(|line| line.1.as_str()).collect();
            let path = case.folder.file("negatives.csv", format!("event,src,dst\n{text}"));
            evaluation(
                batch(&case.events),
                &format!("{} model=popularity workers=3 negatives=file:path={}", case.settings, path.display()),
            )
            .run()
        };
        let scored = case.intervals.iter().zip(&queries).map(|(interval, queries)| {
            Scored::new(
                &queries.iter().map(|(_, query)| query.clone()).collect::<Vec<_>>(),
                interval,
                !whole_pairs,
                brute::scorer("popularity", interval),
            )
        });
        assert_includes(
            &json(&without(&[]).unwrap().results[0]),
            &brute::result(&case.intervals, &scored.collect::<Vec<_>>(), true),
            &format!("seed {seed}"),
        );
        let rows = Vec::from_iter(queries.iter().flatten().map(|(row, _)| *row));
        for left_out in (1..=2).filter(|&count| count <= rows.len()).map(|count| &rows[rows.len() - count..]) {
            let (count, first) = (format!("for {} positive", left_out.len()), left_out.iter().min().unwrap());
            assert_mentions(without(left_out).unwrap_err(), &["negatives.csv", &count, &format!("event {first} ")]);
        }
    }
}
