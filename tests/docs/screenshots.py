"""Takes the manual's pictures of the portal, with Chromium. `scripts/screenshots` runs it."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.docs.pages import DOCS
from tests.fixtures.browser import QUIET

WIDTH = 1280


@contextmanager
def demo_portal():
    """Gives the Address, User and Password that the demo prints."""
    command = [sys.executable, "-u", "-m", "ftran", "demo", "--portal"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = {}
            for line in demo.stdout:
                name, _, value = line.partition(":")
                printed[name.strip()] = value.strip()
                if "Password" in printed:
                    break
            yield printed
        finally:
            demo.send_signal(signal.SIGTERM)
            demo.communicate()


def save(page, name, height):
    page.set_viewport_size({"width": WIDTH, "height": height})
    page.mouse.move(0, 0)
    page.screenshot(path=DOCS / "images" / f"{name}.png")


def main():
    with demo_portal() as demo, sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.goto(demo["Address"])
        page.get_by_label("User name").fill(demo["User"])
        page.get_by_label("Password").fill(demo["Password"])
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="Audit history").first.click()
        page.wait_for_load_state()
        save(page, "audit-history", 532)
        page.get_by_role("link", name="Fix the rows").first.click()
        page.wait_for_load_state()
        save(page, "fix-rows", 690)


if __name__ == "__main__":
    main()
