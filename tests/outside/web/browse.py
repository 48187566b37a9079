"""Uses the web page as a person would: browse.py OPEN_URL GUARDED_URL TOKEN HOSTILE_TEXT."""

import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

# The browser reaches nothing but the servers of this test.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PAGES = {
    "list": "/",
    "overview": "/ui/datasets/air",
    "rows": "/ui/datasets/air/rows",
    "row": "/ui/datasets/air/row?row=0",
    "log": "/ui/datasets/air/log",
    "diff": "/ui/datasets/air/diff?from=air@april",
    "verify": "/ui/datasets/air/verify",
    "sql": "/ui/sql",
    "streams": "/ui/streams",
    "hostile": "/ui/datasets/hostile",
}


def visit(browser: Browser, url: str, faults: list[str]) -> Page:
    """Errors on the console, which include breaches of the page's policy, go to `faults`."""
    page = browser.new_context(base_url=url).new_page()
    page.on("console", lambda it: faults.append(it.text) if it.type == "error" else None)
    page.on("dialog", lambda it: faults.append(f"a script ran: {it.message}"))
    return page


def follow(page: Page, name: str) -> None:
    page.get_by_role("link", name=name, exact=True).first.click()


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def shows(page: Page, words: str) -> None:
    expect(page.locator("main")).to_contain_text(words)


def tour(page: Page) -> None:
    page.goto("/")
    follow(page, "air")
    shows(page, "City air quality")
    expect(page.get_by_role("img", name="Rows over time: from 360 to 395")).to_be_visible()

    follow(page, "Rows")
    follow(page, "Next")
    shows(page, "50 to 99 of 395 rows")
    page.get_by_label("Row", exact=True).fill("394")
    press(page, "Go")
    expect(page.locator("tbody tr")).to_contain_text(["2026-04-17"])
    page.get_by_label("date").fill("2026-01-01")
    page.get_by_label("station").fill("002")
    press(page, "Find")
    expect(page.locator("del")).to_have_text(["12.22", "null"])
    with page.expect_download() as download:
        follow(page, "Download the proof")
    download.value.save_as("row.car")

    follow(page, "History")
    expect(page.locator(".graph .version")).to_have_count(3)
    follow(page, "Diff of Fragment 10")
    expect(page.locator("ins")).to_have_text(["11.80", "new filter"])

    follow(page, "Verify")
    press(page, "Verify")
    expect(page.get_by_role("status")).to_have_text("verified")
    follow(page, "Query")
    page.get_by_label("Query").fill("SELECT count(*) FROM air")
    press(page, "Run")
    expect(page.locator("tbody td")).to_have_text("395")

    follow(page, "Streams")
    page.locator(".entries a").first.click()
    expect(page.locator(".tree li").last).to_contain_text("init")


def by_keyboard(page: Page) -> None:
    page.goto("/ui/datasets/air/rows")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    for _ in range(7):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Row", exact=True)).to_be_focused()
    page.keyboard.type("200\n")
    shows(page, "200 to 249")


def text_stays_text(page: Page, hostile: str) -> None:
    def check() -> None:
        shows(page, hostile)
        expect(page.locator("main :is(img, b, script, a[href]:not([href^='/']))")).to_have_count(0)

    page.goto("/")
    check()
    for tab in ["", "/rows", "/row?row=0", "/log", "/diff?from=hostile@1"]:
        page.goto(f"/ui/datasets/hostile{tab}")
        check()
    follow(page, "Query")
    query = f'SELECT "{hostile}" FROM hostile'
    page.get_by_label("Query").fill(query)
    press(page, "Run")
    expect(page.locator("tbody td")).to_have_text(hostile)
    expect(page.get_by_label("Query")).to_have_value(query)
    check()


def fits_every_screen(page: Page) -> None:
    folder = os.environ.get("CULLET_SCREENSHOTS")
    for width in [1200, 360]:
        page.set_viewport_size({"width": width, "height": 720})
        page.emulate_media(color_scheme="light" if width > 360 else "dark")
        for name, path in PAGES.items():
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (name, width)
            if folder:
                page.screenshot(path=Path(folder) / f"{name}-{width}.png", full_page=True)
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert color == ("rgb(245, 247, 246)" if width > 360 else "rgb(15, 21, 20)"), color


def sign_in(page: Page, token: str) -> None:
    page.goto("/ui/datasets/air/rows?offset=100")
    page.get_by_label("Token").fill("a guess")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
    shows(page, "100 to 149")
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"] and token not in cookie["value"] + page.url + page.content()


def another_site_is_refused(page: Page, url: str) -> None:
    """Its page is on another port of the same host, to which the browser sends cookies too."""
    text = f"""
        <form method=post action={url}/ui/sql><input name=query value='SELECT 1'>
        <button>page</button><button formaction={url}/v1/sql formenctype=text/plain>api</button>
        <button formaction={url}/ui/datasets/air/verify>check</button>
        <button formaction={url}/v1/datasets/air/verify formmethod=get>report</button>
        <button formaction={url}/v1/datasets/air/compact>write</button></form>
        <a href={url}/ui/datasets/air>link</a>"""

    class Site(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        for button in ["page", "api", "check", "report", "write"]:
            page.goto(f"http://127.0.0.1:{site.server_port}")
            with page.expect_navigation() as navigation:
                press(page, button)
            assert navigation.value.status in (401, 403), button
        page.goto(f"http://127.0.0.1:{site.server_port}")
        follow(page, "link")
        shows(page, "City air quality")
        site.shutdown()


def main(open_url: str, guarded_url: str, token: str, hostile: str) -> None:
    chromium = shutil.which("chromium")
    assert chromium, "install Debian's chromium"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        faults: list[str] = []
        page = visit(browser, open_url, faults)
        fits_every_screen(page)
        by_keyboard(page)
        text_stays_text(page, hostile)
        assert not faults, faults
        another_site_is_refused(page, open_url)

        page = visit(browser, guarded_url, faults)
        sign_in(page, token)
        faults.clear()
        tour(page)
        assert not faults, faults
        another_site_is_refused(page, guarded_url)
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()


if __name__ == "__main__":
    main(*sys.argv[1:])
