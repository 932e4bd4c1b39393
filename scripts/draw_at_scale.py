"""Times the site's pages in Chromium, on made-up results. Argument: the number of commits.

The default, 110, is ten times the committed history. Exits 1 if a page takes a second or more.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright
from publish_at_scale import CASES, generate, publish

VIEWS = ("", "summarylist", "regressions", "compare")
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def draw(browser: Browser, address: str) -> tuple[float, float]:
    """Seconds from navigation to the first full frame: elapsed, and of the page's own CPU."""
    page = browser.new_page()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(address)
    elapsed = page.evaluate(f"{PAINTED}.then(() => performance.now() / 1000)")
    metrics = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
    if not page.locator("#view .name").count():
        sys.exit(f"{address} shows no case.")
    page.close()
    return elapsed, metrics["ThreadTime"]


if __name__ == "__main__":
    count, slowest = int(sys.argv[1]) if sys.argv[1:] else 110, 0.0
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        generate(Path(scratch), count)
        publish(Path(scratch))
        site = Path(scratch, "html", "index.html").as_uri()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"| {count} commits of {len(CASES)} cases | elapsed | CPU |\n|---|---|---|")
        for view in VIEWS:
            runs = [draw(browser, f"{site}#/{view}") for _ in range(5)]
            elapsed, cpu = map(statistics.median, zip(*runs, strict=True))
            print(f"| `#/{view}` | {elapsed:.2f} s | {cpu:.2f} s |", flush=True)
            slowest = max(slowest, elapsed)
    sys.exit(slowest >= 1)
