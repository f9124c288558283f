import os
from collections.abc import Iterator
from contextlib import contextmanager

from selenium.webdriver import Chrome, ChromeOptions
from selenium.webdriver.chrome.service import Service

from support.waiting import PATIENCE

_ARGUMENTS = [
    "--headless=new", "--window-size=1280,1000", "--disable-dev-shm-usage", "--disable-gpu",
    "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
    "--no-first-run", "--no-proxy-server",
    # Nothing beyond this machine resolves.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@contextmanager
def open_browser() -> Iterator[Chrome]:
    """Debian's headless Chromium, with a fresh profile: open two to be two users."""
    options = ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    options.arguments.extend(_ARGUMENTS + (["--no-sandbox"] if os.geteuid() == 0 else []))
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Chrome(service=Service("/usr/bin/chromedriver"), options=options) as browser:
        browser.set_page_load_timeout(PATIENCE)
        yield browser
