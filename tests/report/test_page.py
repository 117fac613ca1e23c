"""The page in headless Chromium, opened from disk. Every test also fails on a console error or a network request."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.requirements import require

AWKWARD = "<script>a #1?.%41"
FLAGS = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def opened(reported):
    require("playwright", "chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page, problems = browser.new_page(viewport={"width": 1200, "height": 1500}, offline=True), []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        for event in ("pageerror", "requestfailed", "dialog"):
            page.on(event, lambda cause: problems.append(cause))
        page.goto((reported / "report.html").as_uri())
        page.wait_for_selector("#viewer-legend i")
        yield page, problems
        browser.close()


@pytest.fixture
def page(opened):
    page, problems = opened
    yield page
    assert problems == []


def names(page):
    return page.locator("#targets tbody td:first-child").all_text_contents()


def hues(page):
    """How many of the 3D view's pixels are orange, yellow and blue."""
    image = Image.open(io.BytesIO(page.locator("#viewer canvas").screenshot()))
    hue, saturation, _ = np.moveaxis(np.array(image.convert("RGB").convert("HSV")), -1, 0)
    return [((saturation > 100) & (low < hue) & (hue < high)).sum() for low, high in ((8, 25), (30, 42), (130, 165))]


def wait_for_plots(page, name):
    page.wait_for_function(
        """name => [...document.images].filter(
            image => image.src.includes(`/${encodeURIComponent(name)}/`) && image.naturalWidth).length === 3""",
        arg=name,
    )


def test_the_structure_is_drawn_by_plddt_or_by_chain(page):
    assert min(hues(page)) > 300
    page.check("input[value=chain]")
    orange, yellow, blue = hues(page)
    assert min(orange, blue) > 300 > yellow
    page.check("input[value=plddt]")


def test_sorting_keeps_empty_cells_last(page):
    by_iptm = ["p_and_y", "q_and_x", "p_and_x", "=cmd()", AWKWARD]
    assert names(page) == [*by_iptm, "monomer", "q_and_y"]
    page.click("#targets th:has-text('ipTM')")
    assert names(page) == [*reversed(by_iptm), "monomer", "q_and_y"]
    page.click("#targets th:has-text('Target')")
    assert names(page)[2:] == ["monomer", "p_and_x", "p_and_y", "q_and_x", "q_and_y"]
    page.click("#targets th:has-text('ipTM')")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("P_AND", {"p_and_x", "p_and_y"}), ("memory", {"q_and_y"}), ("iptm >= 0.5 _x", {"q_and_x"}), ("<scr", {AWKWARD})],
)
def test_filtering(page, text, expected):
    page.fill("#filter", text)
    found = set(names(page))
    page.fill("#filter", "")
    assert found == expected


@pytest.mark.parametrize("name", [AWKWARD, "=cmd()", "monomer"])
def test_a_target_opens_and_its_name_stays_text(page, name):
    page.locator("#targets").get_by_role("link", name=name).click()
    wait_for_plots(page, name)
    assert page.text_content("#target-name") == name
    assert page.is_visible("#interfaces") == (name != "monomer")
    assert "Test GPU" in page.text_content("#run")


def test_the_heat_map_leads_to_a_failure_whose_cause_stays_text(page):
    assert page.locator("#heat-map tr").all_text_contents() == ["yx", "p0.900.30", "q\N{MULTIPLICATION SIGN}0.50"]
    page.click("#heat-map td[title^=q_and_y]")
    assert page.text_content("#target-message") == "@memory </script><img src=x onerror=alert(1)>"
    assert not page.is_visible("#details")


def test_the_banner_marks_other_weights(page):
    assert page.is_visible("#banner")
    assert page.text_content("#banner").startswith("UNTRAINED WEIGHTS. This applies to 1 of")
    assert page.locator("#targets tr:has-text('unofficial') a").all_text_contents() == ["monomer"]
