"""How opfarm copes with a synthetic year of 30 stacks: python benchmarks/year.py SCRATCH [STEP]...

The steps are `make`, `commands`, `publish`, `browser` and `git`; all run by default.
"""

import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from commands import best, in_a_farm
from history import make_farm


def make(scratch: Path) -> None:
    make_farm(scratch, machines=5, nights=365)
    print(f"{len(list(scratch.glob('results/*/*.run')))} runs: {megabytes(scratch / 'results')}")


def megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*') if path.is_file()) / 1e6:.0f} MB"


def commands(scratch: Path) -> None:
    """`night verdict` must be green, so this must follow `make` within a day."""
    for name, run in in_a_farm(scratch):
        if name not in ("publish", "night export"):
            print(f"{name:<23}{best(run)}", flush=True)


def publish(scratch: Path) -> None:
    print(f"{'publish':<23}{dict(in_a_farm(scratch))['publish']()}; a site of {megabytes(scratch / 'site')}")


def browser(scratch: Path) -> None:
    from playwright.sync_api import sync_playwright

    choose = """async value => {
        const start = performance.now(), select = document.querySelector('[name=dtype]');
        select.value = value;
        select.dispatchEvent(new Event('input', {bubbles: true}));
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
        return performance.now() - start;
    }"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = page.context.new_cdp_session(page)
        url = (scratch / "site" / "index.html").as_uri()
        for view, content in ("overview", ".stack"), ("matrix", ".cell"):
            page.goto("about:blank")
            page.goto(f"{url}#/{view}")
            page.wait_for_selector(content)
            painted = "performance.getEntriesByName('painted')[0]?.startTime"
            print(f"{view} painted with its data: {page.wait_for_function(painted).json_value():.0f} ms")
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        times = [page.evaluate(choose, value) for value in ["float16", "", "bfloat16", "float32", ""] * 2]
        busy = next(
            m["value"] for m in session.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration"
        )
        print(f"a filter, until painted: median {statistics.median(times):.0f} ms, at most {max(times):.0f} ms wall")
        print(f"a filter, on the page's thread: {1000 * busy / len(times):.0f} ms CPU")


def git(scratch: Path) -> None:
    """One commit for each night, then an ordinary repack."""
    repository = scratch / "year.git"
    subprocess.run(["git", "init", "-q", "--bare", repository], check=True)
    with subprocess.Popen(["git", "-C", repository, "fast-import", "--quiet"], stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        night = None
        for path in sorted(scratch.glob("results/*/*.run"), key=lambda path: path.name):
            if night != (night := path.name[:8]):
                importer.stdin.write(b"commit refs/heads/main\ncommitter CI <ci@example.org> 0 +0000\ndata 0\n")
            data = path.read_bytes()
            importer.stdin.write(
                b"M 644 inline %b\ndata %d\n%b\n" % (bytes(path.relative_to(scratch)), len(data), data)
            )
    subprocess.run(["git", "-C", repository, "repack", "-adfq"], check=True)
    print(f"git repository: {megabytes(repository)}")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (make, commands, publish, browser, git)}
    if len(sys.argv) < 2 or not steps.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    for name in sys.argv[2:] or steps:
        steps[name](Path(sys.argv[1]).absolute())
