"""The page in a real browser, with its figures read back from what is drawn."""

import json
import shutil
import subprocess
import sys

import edgetide
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

SAMPLE = "datasets/sample.parquet"
MODELS = "edgebank recency frequency popularity heuristic reciprocal common-neighbours adamic-adar transition random"
TWELVE = [*MODELS.split(), "edgebank:window=15%", "resource-allocation"]
HOSTILE = "</title></svg><img src=x onerror=alert(1)><script>alert(2)</script>\\input{a}=1+1"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def show(browser):
    """Opens a file, and fails afterwards if it logged anything, opened a dialog or asked for another address."""
    faults, pages = [], []

    def show(path, width=1280, scheme="light"):
        page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme)
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, faults.append)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield show
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    flags = [f"--model={model}" for model in TWELVE] + [f"-n{kind}" for kind in ("random", "historical", "exhaustive")]
    command = [sys.executable, "-m", "edgetide", "eval", SAMPLE, *flags, "--json", "--report", path]
    results = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["results"]
    return path, {(result["model"], result["negatives"].split(":")[0]): result for result in results}


def tick(label):
    factor = {"k": 1e3, "M": 1e6}.get(label[-1])
    return float(label[:-1]) * factor if factor else float(label)


class Figure:
    """The visible figure of a name. Its coordinates become values by its own ticks."""

    def __init__(self, page, name):
        self.element = page.locator(f'figure[data-name="{name}"]:visible')
        assert self.element.count() == 1, name

    def scale(self, axis, log=False):
        anchor = {"x": "middle", "y": "end"}[axis]
        labels = self.element.locator(f'.axes text[text-anchor="{anchor}"]').evaluate_all(
            f"all => all.map(one => [one.textContent.trim(), +one.getAttribute('{axis}')])"
        )
        values, places = np.array([(tick(text), place) for text, place in labels if text[:1].isdigit()]).T
        line = np.polyfit(places, np.log(values) if log else values, 1)
        return lambda place: np.exp(np.polyval(line, place)) if log else np.polyval(line, place)

    def shapes(self, kind):
        """The points of each group's last shape of this kind, by the group's tip."""
        found = self.element.locator(f"g:has(> title):has(> {kind})").evaluate_all(
            f"""all => all.map(group => [group.querySelector('title').textContent,
                [...[...group.querySelectorAll('{kind}')].pop().points].map(point => [point.x, point.y])])"""
        )
        return {tip.split(": ")[0]: np.array(points) for tip, points in found}


@pytest.mark.parametrize(("negatives", "metric"), [("exhaustive", "ap"), ("exhaustive", "mrr"), ("random", "auc")])
def test_bars_and_lines_show_the_results(show, twelve, negatives, metric):
    page, results = show(twelve[0]), twelve[1]
    page.locator(".tabs > label", has_text=negatives).click()
    page.click(f"label[for={metric}]")
    for pairs in ("all", "unseen"):
        board, over_time = (Figure(page, f"{name} {pairs} {metric}") for name in ("leaderboard", "over-time"))
        bars, lines, x, y = (
            board.shapes("polygon"),
            over_time.shapes("polyline"),
            board.scale("x"),
            over_time.scale("y"),
        )
        scores = [results[model, negatives]["summary"][pairs][metric] for model in bars]
        assert sorted(bars) == sorted(TWELVE) and scores == sorted(scores, reverse=True)
        assert [x(points[1, 0]) for points in bars.values()] == pytest.approx(scores, abs=scores[0] / 200)
        assert f"{scores[0]:.4f}" in board.element.text_content()
        for model, points in lines.items():
            values = [interval[pairs][metric] for interval in results[model, negatives]["intervals"]]
            assert y(points[:, 1]) == pytest.approx(values, abs=y(0) / 200)


def test_curves_classes_and_slopes_show_the_results(show, twelve):
    page, results = show(twelve[0]), twelve[1]
    curves, roc, ranks, slopes = (
        Figure(page, name)
        for name in ("precision-recall all", "roc all", "ranks all", "transductive negatives score ap")
    )
    for model in ("recency", "popularity"):
        summary = results[model, "exhaustive"]["summary"]["all"]
        precision = curves.scale("y")(curves.shapes("polyline")[model][:, 1])
        assert precision.mean() == pytest.approx(summary["ap"], abs=0.003)
        rates = roc.scale("x", log=True)(roc.shapes("polyline")[model][:-1, 0])
        assert 1 - rates.mean() == pytest.approx(summary["auc"], abs=0.01)
        assert ranks.scale("y")(ranks.shapes("polyline")[model][0, 1]) == pytest.approx(summary["hits@1"], abs=0.005)
        scores = [results[model, kind]["summary"]["all"]["ap"] for kind in ("random", "historical", "exhaustive")]
        assert slopes.scale("y")(slopes.shapes("polyline")[model][:, 1]) == pytest.approx(scores, abs=0.005)
    classes, summary = Figure(page, "exhaustive classes"), results["recency", "exhaustive"]["summary"]
    for name, points in classes.shapes("polygon").items():
        pairs, label = name.split()
        assert classes.scale("x", log=True)(points[1, 0]) == pytest.approx(summary[pairs][label], rel=0.03)


def test_the_figures_of_the_data_show_the_profile(show, tmp_path):
    profile = edgetide.profile(SAMPLE, every="1d")
    edgetide.Comparison(profile).save(tmp_path / "profile.html")
    page, figures = show(tmp_path / "profile.html"), profile.to_dict()["profile"]
    tea, tet = Figure(page, "tea"), Figure(page, "tet")
    tops = {name: tea.scale("y")(points[1::4, 1]) for name, points in tea.shapes("polygon").items()}
    for drawn, name in ((tops["repeated"], "repeated"), (tops["new"] - tops["repeated"], "new")):
        assert drawn == pytest.approx([period[name] for period in figures["periods"]], abs=tops["new"].max() / 100)
    highest = tet.scale("y")(tet.shapes("polygon")["only in the test"][:, 1].min())
    assert highest == pytest.approx(figures["pairs"], rel=0.01)
    assert f"{figures['surprise']:.3f}" in page.locator(".facts").inner_text()
    assert page.locator(".fingerprint").inner_text() == profile.to_dict()["data"]["fingerprint"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [360, 1280])
def test_it_fits_the_screen_and_follows_its_colours(show, twelve, width, scheme):
    page = show(twelve[0], width, scheme)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    ink = page.locator("figure:visible .model text").first.evaluate("text => getComputedStyle(text).fill")
    assert ink == page.evaluate("getComputedStyle(document.body).color")
    assert (int(ink[4:].split(",")[0]) > 128) == (scheme == "dark")


def test_a_notebook_shows_the_page_and_names_stay_text(show, tmp_path):
    ids = np.array([HOSTILE, "=cmd()", "b", "c"])[np.random.default_rng(0).integers(0, 4, (2, 400))]

    class Constant:
        def observe(self, events):
            pass

        def score(self, src, dst, context):
            return np.zeros(len(src))

    events = {"src": ids[0], HOSTILE: ids[1], "time": np.arange(400)}
    report = edgetide.evaluate(events, {HOSTILE: Constant()}, dst=HOSTILE, batch=2)
    (tmp_path / "notebook.html").write_text(f"<!doctype html><meta charset=utf-8>{report._repr_html_()}")
    frame = show(tmp_path / "notebook.html").frame_locator("iframe")
    assert frame.locator(".key li").first.inner_text() == HOSTILE
    assert frame.locator("img, script").count() == 0 and frame.locator('figure[data-name="tea"]').count() == 1


def test_python_compares_reports_and_files_as_the_command_does(tmp_path):
    reports = [edgetide.evaluate(SAMPLE, "recency", "random", seed=seed) for seed in range(3)]
    reports[2].save(tmp_path / "third")
    command = [sys.executable, "-m", "edgetide", "eval", SAMPLE, "-mrecency", "-nrandom", "--runs=3"]
    printed = subprocess.run([*command, "--report", tmp_path / "all.html"], check=True, capture_output=True, text=True)
    comparison = edgetide.Comparison(*reports[:2], tmp_path / "third")
    assert str(comparison) == printed.stdout and "±" in printed.stdout
    assert comparison.save_figures(tmp_path / "figures") == len(list((tmp_path / "figures").glob("*.svg"))) > 0
    with pytest.raises(edgetide.Error, match="give one or more"):
        edgetide.Comparison(reports)
