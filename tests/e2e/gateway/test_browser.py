"""An ordinary application, written with no thought of a cache, behind a route that shares all that it may."""
import asyncio
import hashlib
import os
import threading

import pytest
from aiohttp import web
from selenium.webdriver.common.by import By

from support import Endpoint, free_port, wait_until
from support.browser import open_browser
from e2e.gateway.helpers import shield_config

HOME = """<h1 id="who">{user}</h1><p id="file">{file}</p><p id="chat"></p>
<form action="/upload" method="post" enctype="multipart/form-data">
<input type="file" name="file"><button>Go</button></form>
<script>
const chat = new WebSocket(`ws://${{location.host}}/chat`);
chat.onopen = () => chat.send("hello");
chat.onmessage = (event) => document.getElementById("chat").textContent = event.data;
</script>"""
LOGIN = '<form action="/login" method="post"><input name="user"><button>Go</button></form>'


def make_application():
    sessions, files, routes = {}, {}, web.RouteTableDef()

    def user_of(request):
        return sessions.get(request.cookies.get("session"))

    @routes.get("/")
    async def home(request):
        user = user_of(request)
        page = HOME.format(user=user, file=files.get(user)) if user else LOGIN
        response = web.Response(text=page, content_type="text/html")
        response.enable_compression()
        return response

    @routes.post("/login")
    async def login(request):
        session = os.urandom(8).hex()
        sessions[session] = (await request.post())["user"]
        raise web.HTTPSeeOther("/", headers={"Set-Cookie": f"session={session}"})

    @routes.post("/upload")
    async def upload(request):
        files[user_of(request)] = hashlib.sha1((await request.post())["file"].file.read()).hexdigest()
        raise web.HTTPSeeOther("/")

    @routes.get("/chat")
    async def chat(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(f"{message.data} {user_of(request)}")
        return socket

    application = web.Application(client_max_size=16 << 20)
    application.add_routes(routes)
    return application


@pytest.fixture
def application():
    loop, port = asyncio.new_event_loop(), free_port()
    runner = web.AppRunner(make_application())
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port, shutdown_timeout=0.1).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield Endpoint(f"http://127.0.0.1:{port}")
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def wait_for_text(browser, element, text):
    wait_until(lambda: browser.execute_script(f"return document.getElementById('{element}')?.textContent") == text,
               f"#{element} to say {text}")


def submit(browser, field, value):
    browser.find_element(By.NAME, field).send_keys(value)
    browser.find_element(By.TAG_NAME, "button").click()


def test_two_users_sign_in_upload_and_chat_and_see_only_their_own(stockade, application, tmp_path):
    server = stockade(shield_config(application, 'ttl = "10m"'))
    with open_browser() as first, open_browser() as second:
        users = {"first": first, "second": second}
        for user, browser in users.items():
            browser.get(server.gateway.url)
            submit(browser, "user", user)
            wait_for_text(browser, "who", user)
            wait_for_text(browser, "file", "None")
            (tmp_path / user).write_bytes(os.urandom(3 << 20))
            submit(browser, "file", str(tmp_path / user))
            wait_for_text(browser, "file", hashlib.sha1((tmp_path / user).read_bytes()).hexdigest())
        for user, browser in list(users.items()) * 2:
            browser.get(server.gateway.url)
            wait_for_text(browser, "who", user)
            wait_for_text(browser, "file", hashlib.sha1((tmp_path / user).read_bytes()).hexdigest())
            wait_for_text(browser, "chat", f"hello {user}")
    assert server.stats()["cache_hits"] > 0
