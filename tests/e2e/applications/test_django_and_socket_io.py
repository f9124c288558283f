"""`stockade serve --origin URL` before applications that know nothing of it."""

import gzip
import subprocess
import sys
import threading
from http.cookies import SimpleCookie
from pathlib import Path

import pytest

from support import Endpoint, Process, free_port, herd, in_background, statuses, wait_until
from support.visitors import encode_visit

DIRECTORY = Path(__file__).parent
USERNAMES = ["ann", "bob", "cy", "di", "eve"]
TAB_COUNT = 30


class SignedInUser:
    def __init__(self, site, name):
        self.site, self.name, self.cookies = site, name, SimpleCookie(f"_ga=GA1.1.{name}")
        self.request("GET", "/login/")
        form = f"username={name}&password={name}&csrfmiddlewaretoken={self.cookies['csrftoken'].value}"
        assert self.request("POST", "/login/", form).status == 302

    def request(self, method, target, body=None):
        headers = {"Cookie": "; ".join(f"{name}={morsel.value}" for name, morsel in self.cookies.items())}
        if body:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        response = self.site.request(method, target, headers, body)
        for value in response.headers.get_all("Set-Cookie"):
            self.cookies.load(value)
        return response

    def browse_until(self, finished):
        while True:
            assert self.request("GET", "/account/").text == self.name
            assert self.request("GET", "/news/?utm_source=mail").text.startswith(f"<p>Hello, {self.name}<")
            if finished.wait(0.05):
                return


def start_gunicorn(directory, backends):
    port = free_port()
    environment = {"PYTHONPATH": str(DIRECTORY), "PYTHONDONTWRITEBYTECODE": "1", "USERNAMES": " ".join(USERNAMES)}
    subprocess.run([sys.executable, DIRECTORY / "django_site.py"], cwd=directory, env=environment, check=True)
    command = [sys.executable, "-m", "gunicorn", "--workers=4", "--preload", f"--bind=127.0.0.1:{port}",
               "django_site"]
    backends.enter_context(Process(command, directory / "gunicorn.log", environment)).wait_for_port(port)
    return port


def decode_body(response):
    return gzip.decompress(response.body) if response.headers.get("Content-Encoding") == "gzip" else response.body


@pytest.mark.parametrize("shares_an_origin", [False, True])
def test_a_herd_of_browsers_harms_neither_signed_in_users_nor_long_polls(stockade, backends, tmp_path,
                                                                         shares_an_origin):
    def shield(port):
        return stockade(None, args=["--origin", f"http://127.0.0.1:{port}", "--listen", "127.0.0.1:0",
                                    "--admin", "127.0.0.1:0"])

    django_port, socket_io_port = start_gunicorn(tmp_path, backends), free_port()
    backends.enter_context(Process(["node", DIRECTORY / "socket_io_server.js", socket_io_port, django_port],
                                   tmp_path / "socket_io.log")).wait_for_port(socket_io_port)
    socket_io = Endpoint(f"http://127.0.0.1:{socket_io_port}")
    chat = shield(socket_io_port)
    site = chat if shares_an_origin else shield(django_port)
    users = [SignedInUser(site.gateway, name) for name in USERNAMES]

    tabs_command = ["node", DIRECTORY / "socket_io_tabs.js", chat.gateway.url, TAB_COUNT]
    with Process(tabs_command, tmp_path / "tabs.log") as tabs:
        def wait_for_tabs(event, count):
            tabs.wait_for(lambda: tabs.log().count(event) == count or "failed" in tabs.log(), f"to print {event}")
            assert "failed" not in tabs.log()
            wait_until(lambda: chat.stats()["backends"]["origin"]["in_use"] >= TAB_COUNT, "every tab to poll")

        wait_for_tabs("connected", TAB_COUNT)
        finished = threading.Event()
        browsing = [in_background(user.browse_until, finished) for user in users]
        try:
            visits = in_background(herd, site.gateway, [encode_visit(index, "/news/") for index in range(2000)])
            for broadcast_count in 1, 2:
                socket_io.get("/broadcast")
                wait_for_tabs("echoed", broadcast_count * TAB_COUNT)
                responses = visits.result()
        finally:
            finished.set()
        for each in browsing:
            each.result()
    # Ends the polls, which a shutdown would wait for.
    socket_io.get("/broadcast")

    assert statuses(responses) == {200: 2000}
    assert all(decode_body(response).startswith(b"<p>Hello, guest<") for response in responses)
    assert (tmp_path / "news.log").read_text().count("guest") <= 8
    assert site.stats()["rejected"] == chat.stats()["rejected"] == 0
