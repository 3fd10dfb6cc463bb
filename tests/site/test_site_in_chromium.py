"""The site in a real browser, opened from disk."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from made_site import BROKEN, CARD, NEW, OLD, WRONG, make_results, shipped, stack, store

from opfarm.commands import main
from opfarm.outcome import Outcome

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")]

CASE_VIEW = f"case?id={WRONG}&stack={NEW.id}"
VIEWS = ["overview", "matrix", CASE_VIEW, f"compare?from={OLD.id}&to={NEW.id}", "machines"]
Visit = Callable[..., Any]


@pytest.fixture(scope="module")
def farm(tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("a farm")
    main(["publish", f"--results={make_results(root / 'results')}", f"--out={root / 'any' / '路径 #1'}"])
    return root


@pytest.fixture(scope="module")
def browser() -> Iterator[Any]:
    with playwright.sync_playwright() as driver:
        expect.set_options(timeout=20_000)
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(farm: Path, browser: Any) -> Iterator[Visit]:
    """No test may meet an error, a request for another host, or markup from a run."""
    troubles: list[object] = []
    page = browser.new_page(locale="en-US")
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or troubles.append(request.url))

    def go(view: str) -> Any:
        page.evaluate("performance.clearMarks()")
        page.goto(f"{(farm / 'any' / '路径 #1' / 'index.html').as_uri()}#/{view}")
        page.wait_for_function("() => performance.getEntriesByName('painted').length")
        assert not page.locator("main img:not([src^=badges]), main b b").count()
        return page

    yield go
    assert not page.evaluate("window.ran") and not troubles
    page.close()


def test_overview(visit: Visit) -> None:
    page = visit("overview")
    expect(page.locator(".upgrade")).to_contain_text("1 regression")
    expect(page.locator(".stack.stale")).to_have_count(4)
    broken = page.locator(".stack", has_text=BROKEN.framework_version)
    expect(broken).to_contain_text("libhccl.so is missing =1+1 </script>")
    expect(broken.locator(".bar")).to_have_count(0)
    expect(page.locator("main")).to_contain_text("A damaged run file was left out")
    expect(page.locator(".planned", has_text="torch2.13.0-cuda")).to_be_visible()
    page.get_by_text("1 broke").click()
    page.get_by_role("link", name=WRONG).click()
    expect(page.locator("h1")).to_have_text(WRONG)


def test_filters_live_in_the_address(visit: Visit) -> None:
    page = visit("matrix")
    ops, columns = page.locator("[role=rowheader]:visible"), page.locator(".column:visible")
    for name, value, expected, count in [
        ("device", "cuda", ["abs"], 1),
        ("chip", CARD.chip, ["abs"], 1),
        ("framework", "torch", ["abs", "silu"], 3),
        ("workload", "baichuan2-7b", ["silu"], 4),
        ("outcome", "findings", ["silu"], 4),
    ]:
        page.select_option(f"[name={name}]", value)
        expect(ops).to_have_text(expected)
        expect(columns).to_have_count(count)
        page.select_option(f"[name={name}]", "")
    for name, value in ("dtype", "float32"), ("mode", "backward"):
        expect(page.locator(".cell.wrong")).to_have_text("✕ 1")
        page.select_option(f"[name={name}]", value)
        expect(page.locator(".cell.wrong")).to_have_count(0)
        page.select_option(f"[name={name}]", "")
    page.fill("[name=q]", "ABS float16")
    page.reload()
    expect(ops).to_have_text(["abs"])
    expect(visit("matrix?dtype=float8").locator("[role=status]")).to_have_text("No case fits these filters.")


def test_from_a_cell_to_its_case_by_keyboard(visit: Visit) -> None:
    page = visit("matrix")
    page.focus("[name=outcome]")
    for key in "Tab", "ArrowDown", "ArrowRight", "Enter":
        page.keyboard.press(key)
    expect(page.locator("dialog li").first).to_contain_text("fail")
    page.keyboard.press("Escape")
    expect(page.locator(".cell.wrong")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_be_visible()
    page.reload()
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(WRONG)
    page.go_back()
    expect(page.locator("dialog")).to_be_visible()


def test_case(visit: Visit) -> None:
    page = visit(CASE_VIEW)
    expect(page.locator(".cause")).to_contain_text("<img src=x")
    for words in "50\u00d7", "Last good version2.1.2", "Failing since2026-03-04":
        expect(page.locator(".facts")).to_contain_text(words)
    expect(page.locator("figure .dot")).to_have_count(4)
    compile(page.locator(".copyable pre").first.inner_text(), "repro.py", "exec")
    expect(visit("case?id=no/such/case/here").locator("main")).to_contain_text("has no")


def test_compare_answers_as_check_does(visit: Visit, farm: Path, capsys: pytest.CaptureFixture[str]) -> None:
    for old, new, workload in (OLD, NEW, ""), (NEW, OLD, "baichuan2-7b"), (OLD, BROKEN, ""), (CARD, OLD, ""):
        capsys.readouterr()
        main(["check", old.id, new.id, f"--workload={workload}", f"--results={farm / 'results'}", "--json"])
        report = json.loads(capsys.readouterr().out)
        page = visit(f"compare?from={old.id}&to={new.id}&workload={workload}")
        assert report["summary"].startswith(page.locator(".verdict").text_content()[1:].lower())
        remarks = [remark["text"][:60] for kind in ("breakages", "gaps", "notes") for remark in report[kind]]
        assert [text[:60] for text in page.locator(".wrapped").all_text_contents()] == remarks
    page = visit(VIEWS[3])
    page.get_by_label("Swap").click()
    expect(page.locator(".verdict")).to_contain_text("Not enough evidence")
    assert f"from={NEW.id}" in page.url


def test_chinese_is_kept_from_view_to_view(visit: Visit) -> None:
    page = visit("matrix?q=silu")
    page.get_by_role("button", name="中文").click()
    expect(page.get_by_label("搜索")).to_have_value("silu")
    page.get_by_role("link", name="对比").click()
    expect(page.locator(".verdict")).to_contain_text("1 处回退")
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")


def test_a_dark_phone(visit: Visit) -> None:
    page = visit("machines")
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for view in VIEWS:
        assert visit(view).evaluate("document.documentElement.scrollWidth") <= 360, view
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 26)"


def test_limits_near_misses_and_doubled_peaks(browser: Any, tmp_path: Path) -> None:
    old, new = (stack(version, device="npu", chip="310P") for version in ("2.1.0", "2.10.0"))
    limit = {"outcome": Outcome.UNSUPPORTED, "reason": "limit", "detail": "this stack has no bfloat16"}
    near, far = (f"abs/{sample}/float32/forward" for sample in ("aligned", "odd-tail"))
    wrong = {
        case: {"outcome": Outcome.FAIL, "error": error, "allowance": 1.0} for case, error in [(near, 1.1), (far, 90.0)]
    }
    for of, peak, changed in (old, 100, {}), (new, 250, wrong):
        rows = shipped(of, ["abs", "silu"], changed | {"silu/odd-tail/float32/forward": {"peak_mib": peak}})
        store(tmp_path / "results", of, [r._replace(**limit) if r.case.dtype == "bfloat16" else r for r in rows])
    main(["publish", f"--results={tmp_path / 'results'}", f"--out={tmp_path / 'site'}"])
    page = browser.new_page(locale="en-US")

    def go(view: str) -> Any:
        page.goto(f"{(tmp_path / 'site/index.html').as_uri()}#/{view}")
        return page

    expect(go("overview").locator(".stack").first).to_contain_text("this stack has no bfloat16 (")
    expect(go(f"matrix?q=silu&stack={old.id}").locator(".cell.good.partial:visible")).to_have_count(1)
    for asked in "dtype=bfloat16", "workload=baichuan2-7b":
        expect(go(f"matrix?q=silu&stack={old.id}&{asked}").locator(".cell.absent:visible")).to_contain_text("L")
    expect(go(f"matrix?op=abs&on={new.id}").locator("dialog li a").first).to_have_text(far.removeprefix("abs/"))
    expect(go(f"compare?from={old.id}&to={new.id}").locator("main")).to_contain_text("100 MiB → 250 MiB")
    assert "beyond its limits" in (tmp_path / f"site/badges/{old.id}.svg").read_text()
    page.close()
