from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
from support.browser import A4, PHONE, browser, cut_off, page  # noqa: F401


@pytest.mark.parametrize("run", ["smoke_run", "awkward_run"])
def test_every_page_loads_offline_links_to_real_files_and_fits_a_phone_and_paper(page, request, run):  # noqa: F811
    folder = request.getfixturevalue(run)
    pages = sorted((folder / "report").glob("*.html"))
    assert len(pages) >= 21
    for file in pages + sorted(folder.glob("*/explorer/*/*.html"))[:1]:
        page.emulate_media(media="screen")
        page.set_viewport_size(PHONE)
        page.goto(file.as_uri())
        assert cut_off(page) == [], file.name
        assert page.evaluate("[...document.images].filter(i => !i.naturalWidth || !i.alt).map(i => i.src)") == []
        for link in map(urlsplit, set(page.evaluate("[...document.links].map(a => a.href)"))):
            if link.scheme == "file":
                target, anchor = Path(unquote(link.path)), link.fragment.partition("?")[0]
                assert target.is_file() and target.relative_to(folder).parts[0] != "private", (file, link)
                assert not anchor or f'id="{anchor}"' in target.read_text(), (file.name, link)
        page.set_viewport_size(A4)
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert cut_off(page) == [], f"{file.name}, printed"
        assert page.locator("summary:visible, button:visible").count() == 0, file.name


def test_a_reader_can_navigate_unfold_code_and_see_maths(page, smoke_run):  # noqa: F811
    page.goto((smoke_run / "report" / "index.html").as_uri())
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.tagName") == "MAIN"
    page.click("nav >> text=Benchmark")
    page.wait_for_url("**/09_benchmark.html")
    page.wait_for_load_state()
    code = page.locator("details.code .source").first
    assert not code.is_visible()
    page.click("#show-code")
    assert code.is_visible()
    assert page.locator("math").first.bounding_box()["width"] > 0
    page.click("#notebook summary")
    assert "--stage benchmark" in page.inner_text("#notebook") and not page.is_visible("#download-notebook")
    assert page.locator("figure.table .links a[download$='.csv']").count() == page.locator("figure.table").count()
    with page.expect_download() as started:
        page.locator("a[href^='data:text/csv']:visible").first.click()
    assert len(pd.read_csv(started.value.path())) > 0 and started.value.suggested_filename != "table.csv"

    page.set_viewport_size(PHONE)
    page.locator("nav ol").wait_for(state="hidden")
    page.click("nav summary")
    assert page.locator("nav ol").is_visible()


def test_any_accuracy_can_be_looked_up_and_is_the_csvs(page, smoke_run):  # noqa: F811
    table = pd.read_csv(smoke_run / "tables" / "performance.csv")
    wanted = table.query("score == 'ensemble' and metric == 'auc' and group == 'EUR'").dropna(subset="estimate")
    page.goto((smoke_run / "report" / "index.html").as_uri())
    page.click("nav >> text=Tables and weights")
    page.click("#performance .open")
    for name, value in {"score": "ensemble", "metric": "AUC", "group": "EUR"}.items():
        page.select_option(f"#performance [name={name}]", value)
    assert f" of {len(table):,} rows" in page.inner_text("#performance .count")
    cells = page.locator("#performance td[data-heading^=Estimate]:not(:empty)").all_inner_texts()
    assert len(cells) > 0
    assert cells == [f"{row.estimate:.3f} ({row.ci_low:.3f} to {row.ci_high:.3f})" for row in wanted.itertuples()]
    assert page.locator(".weights a").count() == len(list((smoke_run / "weights").rglob("*.*")))


def test_the_abstract_fits_two_screens_and_any_headline_number_is_two_clicks_away(page, smoke_run):  # noqa: F811
    headline = pd.read_csv(smoke_run / "tables" / "headline.csv")
    row = headline.query("trait == 'chd' and cohort == 'hospital' and group == 'AFR'").iloc[0]
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto((smoke_run / "report" / "index.html").as_uri())
    assert page.evaluate("document.querySelector('.answer').getBoundingClientRect().bottom") < 2 * 720
    page.click(".answer summary")
    page.get_by_role("cell", name=f"{row.auc:.3f} ({row.auc_low:.3f} to {row.auc_high:.3f})").wait_for()


def test_a_phone_shows_a_figures_panels_one_under_the_other_at_a_legible_size(page, smoke_run):  # noqa: F811
    page.set_viewport_size(PHONE)
    page.goto((smoke_run / "report" / "index.html").as_uri())
    stack, image = page.locator(".answer canvas"), page.locator(".answer img")
    assert stack.is_visible() and not image.is_visible()
    css_pixels = int(image.get_attribute("width")) / image.evaluate("each => each.naturalWidth")
    assert stack.bounding_box()["width"] >= 0.85 * css_pixels * int(stack.get_attribute("width"))
    page.click(".answer summary")
    page.locator(".answer table.cards").wait_for()
    assert cut_off(page) == []
    page.click(".answer .enlarge")
    assert image.is_visible() and not stack.is_visible()


def test_the_navigation_leads_to_a_public_explorer_and_only_names_a_private_one(page, smoke_run, awkward_run):  # noqa: F811
    page.goto((smoke_run / "report" / "index.html").as_uri())
    page.click("nav >> text=Explorer")
    page.wait_for_selector("#scores tr")
    page.goto((awkward_run / "report" / "index.html").as_uri())
    page.click("nav >> text=Explorer")
    assert (awkward_run / page.inner_text("main code")).is_file()
    assert not (awkward_run / "report" / "explorer").exists()
