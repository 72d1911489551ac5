//! The HTML page. It has no script: tabs are radio buttons, and the style sheet does the rest.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rayon::prelude::*;

use super::arrange::{Arranged, DataSet, Protocol};
use super::board::Board;
use super::command::{reproduce, spell};
use super::figures::{self, Figure, Panel};
use super::markup::{Table, printable};
use super::record::{Metric, Settings, settings_of};
use super::tables::{self, Width};
use crate::error::Result;
use crate::report::{Profile, grouped};

const STYLE: &str = include_str!("page.css");
/// Should a name ever get past escaping, it could still run nothing and fetch nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

pub(super) fn page(all: &Arranged) -> Result<String> {
    let sets = all.sets.iter().enumerate().map(|(at, set)| Ok((set.name.clone(), data_set(set, at)?)));
    let (sets, (commands, gaps)) = (sets.collect::<Result<Vec<_>>>()?, reproduce(all));
    let title = if let [only] = &all.sets[..] { only.name.clone() } else { format!("{} data sets", all.sets.len()) };
    let dimming =
        (0..all.models).map(|at| format!("body:has(.key .m{at}:is(:hover,:focus)) .model:not(.m{at}){{opacity:.12}}"));
    let overviews = Metric::ALL.map(|metric| (metric, tables::overviews(all, metric)));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title) " · edgetide" }
                style { (PreEscaped(STYLE)) (PreEscaped(dimming.collect::<String>())) }
            }
            body {
                header { div {
                    h1 { span { "edgetide" } (title) }
                    @if all.models > 0 {
                        div.metrics role="radiogroup" aria-label="Metric" {
                            @for metric in Metric::ALL {
                                input id=(metric.key()) type="radio" name="metric" checked[metric == Metric::Ap];
                                label for=(metric.key()) { (metric.name()) }
                            }
                        }
                    }
                } }
                main {
                    @if !all.notes.is_empty() { ul.notes { @for note in &all.notes { li { (note) } } } }
                    @if overviews.iter().any(|(_, tables)| !tables.is_empty()) {
                        h2 { "Across data sets" }
                        @for (metric, tables) in &overviews { div class=(metric.key()) { @for own in tables { (table(own)) } } }
                    }
                    (tabs("data", &sets, 0))
                    h2 { "Reproduce" }
                    @if !commands.is_empty() { pre #commands { code { (commands.join("\n")) } } }
                    @for gap in gaps { p.aside { (gap) } }
                }
                footer { "Drawn by edgetide " (env!("CARGO_PKG_VERSION")) ". This file is complete, and works offline." }
            }
        }
    };
    Ok(page.into_string())
}

fn tabs(group: &str, panes: &[(String, Markup)], chosen: usize) -> Markup {
    html! {
        @if let [(_, only)] = panes { (only) } @else {
            div.tabs {
                @for (at, (name, pane)) in panes.iter().enumerate() {
                    input id={ (group) "-" (at) } type="radio" name=(group) checked[at == chosen];
                    label for={ (group) "-" (at) } { (name) }
                    div.pane { (pane) }
                }
            }
        }
    }
}

fn data_set(set: &DataSet, number: usize) -> Result<Markup> {
    let boards: Vec<_> = set.boards().collect();
    let panes = boards.iter().map(|(protocol, own)| Ok((set.label(protocol, own), board(set, protocol, own)?)));
    let panes = panes.collect::<Result<Vec<_>>>()?;
    let hardest = set.protocols.first().map_or(0, |protocol| protocol.boards.len().saturating_sub(1));
    let across = figures::across_negatives(set).map(|own| panel(&own, "two")).transpose()?;
    let profiles = set.profiles.iter().map(|own| profile(set, own)).collect::<Result<Vec<_>>>()?;
    let classes = figures::classes(set).map(|own| panel(&own, "three")).transpose()?;
    Ok(html! {
        @if !panes.is_empty() { h2 { "Results" } (tabs(&format!("board-{number}"), &panes, hardest)) }
        @if let Some(across) = across { h2 { "What the negatives change" } (across) }
        @if !profiles.is_empty() || classes.is_some() { h2 { "The data" } }
        @for own in &profiles { (own) }
        @if let Some(classes) = classes { (classes) }
        @if profiles.is_empty() {
            p.aside {
                "New and repeated pairs and their lifetimes need a profile of the events. Give "
                code { "edgetide report" } " the output of " code { "edgetide profile EVENTS --json" } " too."
            }
        }
        (provenance(set))
    })
}

fn board(set: &DataSet, protocol: &Protocol, board: &Board) -> Result<Markup> {
    let panels = figures::of_board(set, protocol, board);
    let drawn = panels.iter().map(|own| panel(own, "three")).collect::<Result<Vec<_>>>()?;
    let [seen, unseen, seen_negatives, unseen_negatives] = board.classes();
    let count = |count: f64| grouped(count.round() as u64);
    Ok(html! {
        p.lead {
            b { (count(seen + unseen)) } " positives against " b { (count(seen_negatives + unseen_negatives)) } " "
            (board.negatives) " negatives in " b { (grouped(board.bounds.len() as u64)) }
            @if board.bounds.len() == 1 { " interval; " } @else { " intervals; " } (protocol.label) "."
            @let cold = board.count(|summary| summary.cold as f64);
            @if cold > 0.0 { " Cold pairs, whose destination was not on offer yet, are left out: " (count(cold)) "." }
        }
        (drawn[0])
        details { summary { "All metrics as a table" } (table(&tables::of_board(set, protocol, board, Width::Wide))) }
        @for panel in &drawn[1..] { (panel) }
        @if drawn.len() == 2 { p.aside { "These results hold no curves or ranks. " code { "edgetide eval" } " records them." } }
    })
}

fn profile(set: &DataSet, profile: &Profile) -> Result<Markup> {
    let panels = figures::of_profile(set, profile).iter().map(|own| panel(own, "one")).collect::<Result<Vec<_>>>()?;
    Ok(html! {
        @if set.protocols.is_empty() && !profile.warnings.is_empty() {
            ul.notes { @for note in &profile.warnings { li { (printable(note)) } } }
        }
        @if let Some(label) = set.label_profile(profile) { p.lead { "Under " (label) ":" } }
        dl.facts { @for [name, value, meaning] in profile.facts() { div { dt { (name) } dd { b { (value) } (meaning) } } } }
        div.two { @for panel in panels { (panel) } }
        @if set.protocols.is_empty() { p.lead { (profile.statistics.exhaustive.cost()) } }
    })
}

fn panel(panel: &Panel, grid: &str) -> Result<Markup> {
    let figure = |own: &Figure| {
        let drawn = own.chart.as_ref().map(|chart| chart.inline(&format!("{}: {}", panel.title, own.title)));
        let drawn = drawn.unwrap_or_else(|reason| Ok(html! { p.missing { (reason) } }))?;
        Ok(
            html! { figure class=[own.metric.map(Metric::key)] data-name=(own.name.join(" ")) { figcaption { (own.title) } (drawn) } },
        )
    };
    let figures = panel.figures.par_iter().map(figure).collect::<Result<Vec<_>>>()?;
    Ok(html! {
        section {
            h3 { (panel.title) }
            p.aside { (panel.text) }
            @if !panel.key.is_empty() {
                ul.key { @for (name, paint) in &panel.key {
                    li class=[paint.class()] tabindex=[paint.class().map(|_| 0)] {
                        i.dashed[paint.is_dashed()] style={ "color:" (paint.css()) } {} (name)
                    }
                } }
            }
            div class=(grid) { @for figure in figures { (figure) } }
        }
    })
}

fn table(table: &Table) -> Markup {
    html! {
        div.scroll { table {
            caption { (table.title) }
            thead { tr { @for (at, name) in table.header.iter().enumerate() { th.text[at < table.text_columns] { (name) } } } }
            tbody { @for row in &table.rows {
                tr.first[!row[0].text.is_empty()] {
                    @for (at, cell) in row.iter().enumerate() { td.text[at < table.text_columns].best[cell.is_best] { (cell.text) } }
                }
            } }
        } }
    }
}

/// What was read, and every setting of each protocol.
fn provenance(set: &DataSet) -> Markup {
    let mut plans: Vec<(&str, Vec<&Settings>)> = Vec::new();
    plans.extend(
        set.protocols.iter().map(|own| (own.label.as_str(), own.records.iter().map(|record| &record.plan).collect())),
    );
    let of_profiles: Vec<_> =
        set.profiles.iter().filter(|_| plans.is_empty()).map(|own| settings_of(&own.plan)).collect();
    plans.extend(of_profiles.iter().map(|plan| ("profile", vec![plan])));
    let versions = set.protocols.iter().flat_map(|own| &own.records).filter_map(|record| record.version.as_deref());
    let versions: std::collections::BTreeSet<_> =
        versions.chain(set.profiles.iter().map(|own| own.version.as_str())).collect();
    html! {
        @if let Some(data) = set.data {
            h2 { "Plan" }
            p.lead {
                (grouped(data.events as u64)) " events from the columns " (data.columns) ", with the fingerprint "
                code.fingerprint { (data.fingerprint) } ". Computed by edgetide " (Vec::from_iter(versions).join(", ")) "."
            }
            @for (label, plans) in plans {
                h3 { (label) }
                dl.plan { @for (name, values) in distinct_values(&plans) { @let text = values.join(", "); div.long[text.len() > 32] { dt { (name) } dd { (text) } } } }
            }
        }
    }
}

fn distinct_values<'a>(plans: &[&'a Settings]) -> std::collections::BTreeMap<&'a str, Vec<String>> {
    let mut all = std::collections::BTreeMap::<_, Vec<String>>::new();
    for (name, value) in plans.iter().copied().flatten() {
        let known = all.entry(name.as_str()).or_default();
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
        let new: Vec<_> = items.map(|item| printable(&spell(item))).filter(|item| !known.contains(item)).collect();
        known.extend(new);
    }
    all
}
