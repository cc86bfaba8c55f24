"""--report and --trace. The slow tests open the page in Chromium."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest

from harness.faulty import miscompiled
from harness.models import normal, write_model

CHAIN = """
chain (float[16, 32] x) => (float[16, 16] y) {
  first = MatMul (x, w1)
  second = MatMul (first, w2)
  y = MatMul (second, w3)
}
"""
HOSTILE = '</script><img src=x onerror="document.title=1"><!--'


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    weights = {"w1": normal(32, 64), "w2": normal(64, 128), "w3": normal(128, 16)}
    path = write_model(tmp_path_factory.mktemp("chain") / "chain.onnx", CHAIN, **weights)
    model = onnx.load(path)
    model.graph.node[2].name = HOSTILE
    onnx.save(model, path)
    return path


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def test_the_page_holds_each_layers_traffic_and_live_bytes(wherry, chain, tmp_path):
    wherry("inspect", chain, "--report", tmp_path / "page.html")
    layers = data_of(tmp_path / "page.html")["layers"]
    assert [layer["name"] for layer in layers] == ["first", "second", HOSTILE]
    assert [layer["macs"] for layer in layers] == [16 * 32 * 64, 16 * 64 * 128, 16 * 128 * 16]
    assert [layer["live_bytes"] / 4 for layer in layers] == [16 * 64, 16 * (64 + 128), 16 * 128]
    assert [layer["moved_bytes"] / 4 for layer in layers] == [
        16 * depth + depth * width + 16 * width for depth, width in [(32, 64), (64, 128), (128, 16)]
    ]
    assert not re.search(
        r"(src|href)=.?(http|//)|@import|url\(", (tmp_path / "page.html").read_text()
    )


def test_bench_writes_a_page_and_a_trace_of_the_same_run(wherry, chain, tmp_path):
    page, trace = tmp_path / "page.html", tmp_path / "trace.json"
    result = wherry.json(
        "bench", chain, "--seconds", 0, "--profile", "--report", page, "--trace", trace
    )
    times = [layer["median_ms"] for layer in result["layers"]]
    assert [layer["ms"] for layer in data_of(page)["layers"]] == times
    events = json.loads(trace.read_text())["traceEvents"]
    layers, calls = ([e for e in events if (e["ph"], e["tid"]) == ("X", track)] for track in (1, 2))
    assert [event["name"] for event in layers] == ["first", "second", HOSTILE]
    np.testing.assert_allclose([e["ts"] + e["dur"] for e in layers], np.cumsum(times) * 1e3)
    assert len(calls) == result["runs"]
    assert "layers" not in wherry.json("bench", chain, "--seconds", 0, "--trace", trace)


def test_symbolic_sizes_are_drawn_at_the_inputs(wherry, symbolic, tmp_path):
    np.save(tmp_path / "x.npy", normal(7, 24))
    wherry("check", symbolic, "-i", tmp_path / "x.npy", "--report", tmp_path / "page.html")
    data = data_of(tmp_path / "page.html")
    assert (data["macs"], data["typical_sizes"]) == (7 * 24 * 19, False)
    assert all(layer["ok"] and layer["ms"] > 0 for layer in data["layers"])
    wherry("inspect", symbolic, "--report", tmp_path / "page.html")
    assert data_of(tmp_path / "page.html")["typical_sizes"]


def test_a_bad_destination_is_refused_before_any_work(wherry, tmp_path):
    for command in ("bench", "check", "inspect"):
        assert "end the name in .html" in wherry.error(command, "m", "--report", "m.onnx", status=2)
        assert "absent" in wherry.error(command, "m", "--report", tmp_path / "absent/page.html")
    assert "end the name in .json" in wherry.error("bench", "m", "--trace", "m.onnx", status=2)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs `scripts/setup.sh all`")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page that must raise no error and ask for nothing else."""
    tab, trouble = browser.new_context(offline=True).new_page(), []
    tab.on("pageerror", trouble.append)
    tab.on("console", trouble.append)
    tab.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent.url))

    def go(page):
        tab.goto(page.as_uri())
        assert not re.search("NaN|undefined|Infinity", tab.evaluate(DRAWN))
        return tab

    yield go
    tab.close()
    assert trouble == []


DRAWN = "[...document.querySelectorAll('body > :not(script)')].map(e => e.outerHTML).join()"


@pytest.mark.slow
def test_a_browser_draws_the_four_charts_and_the_layer_at_fault(visit, chain, tmp_path):
    weight = normal(64, 128)[3, 5]
    wherry = miscompiled(tmp_path, chain, weight, weight + 50)
    wherry("check", chain, "--report", tmp_path / "page.html", status=1)

    tab = visit(tmp_path / "page.html")
    for chart in ("time", "roofline", "arena", "error"):
        assert tab.locator(f"#{chart} .mark").count() == 3
    heights = [bar.bounding_box()["height"] for bar in tab.locator("#arena .mark").all()]
    np.testing.assert_allclose(np.divide(heights, heights[0]), [1, 3, 2], rtol=0.01)
    limit = tab.locator("#error .limit").bounding_box()["y"]
    above = [dot.bounding_box()["y"] < limit for dot in tab.locator("#error .mark").all()]
    assert above == [False, True, False]
    assert tab.locator("#summary .bad").inner_text() == "second"

    def names():
        return tab.locator("tbody td:nth-child(2)").all_inner_texts()

    assert names() == ["first", "second", HOSTILE]
    assert (tab.title(), tab.locator("img").count()) == ("chain.onnx: Wherry report", 0)
    tab.get_by_role("button", name="arena").click()
    assert names() == ["second", HOSTILE, "first"]
    tab.locator("#arena .mark").first.hover()
    assert tab.locator("tr.lit td:nth-child(2)").inner_text() == "first"


@pytest.mark.slow
def test_a_browser_says_what_was_not_measured(wherry, visit, chain, tmp_path):
    page = tmp_path / "page.html"
    wherry("bench", chain, "-t", "riscv64-linux", "--on", "qemu", "--report", page)
    tab = visit(page)
    assert "emulation mean nothing" in tab.locator("#time").inner_text()
    assert tab.locator("#roofline svg, #error svg").count() == 0
    wherry("bench", chain, "-t", "cortex-m4", "--on", "qemu", "--report", page)
    tab = visit(page)
    assert "An estimate from the timings of a cortex-m4" in tab.locator("#time").inner_text()
    assert tab.get_by_role("button", name="cycles (estimate)").count() == 1
    for body in "y = Identity (x)", "y = Relu (x)":
        model = write_model(tmp_path / "m.onnx", f"g (float[n] x) => (float[n] y) {{ {body} }}")
        for command in ("check", "inspect"):
            wherry(command, model, "--report", page)
            assert "m.onnx" in visit(page).locator("h1").inner_text()


@pytest.fixture
def quantized_page(wherry, chain, tmp_path):
    """The page, and what --json printed with it."""
    (folder := tmp_path / "samples").mkdir()
    for seed in range(8):
        np.save(folder / f"{seed}.npy", normal(16, 32, seed=seed))
    words = ["--calibrate", folder, "-o", tmp_path / "q.onnx", "--report", tmp_path / "page.html"]
    return tmp_path / "page.html", wherry.json("quantize", chain, *words, "--integer-io")


def test_the_page_of_quantize_holds_its_json(quantized_page):
    page, printed = quantized_page
    assert data_of(page).items() >= printed.items()
    assert HOSTILE in [layer["name"] for layer in printed["layers"]]


@pytest.mark.slow
def test_a_browser_draws_what_quantize_loses(visit, quantized_page):
    page, printed = quantized_page
    tab = visit(page)
    for chart, values in (
        ("noise", [layer["snr_db"] for layer in printed["layers"]]),
        ("channels-0", printed["outputs"][0]["channels"]),
    ):
        heights = [bar.bounding_box()["height"] for bar in tab.locator(f"#{chart} .mark").all()]
        np.testing.assert_allclose(
            np.divide(heights, heights[0]), np.divide(values, values[0]), 0.01
        )
    names = tab.locator("#layers td:nth-child(2)").all_inner_texts()
    assert names == [layer["name"] for layer in printed["layers"]]
    assert (tab.title(), tab.locator("img").count()) == ("q.onnx: Wherry report", 0)
