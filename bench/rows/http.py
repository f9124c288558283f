"""The cost of one request, on each path through an HTTP proxy."""

from bench import proxies
from bench.request_cost import BROWSER_HEADERS, CPU_UNIT, Workload, ever_new_urls
from bench.row import SUBJECT, Row

AHEAD_OF_ALL = {"HAProxy": 1.1, "nginx": 1.1, "Varnish": 1.1}
# The floor's writes block, so with more than a socket holds it would serve one client at a time.
FLOOR_BODY_BYTES = 65536


def row(name: str, title: str, workload: Workload, targets: dict[str, float]) -> Row:
    starts: dict[str, proxies.StartProxy] = {
        SUBJECT: proxies.stockade, "HAProxy": proxies.haproxy, "nginx": proxies.nginx, "Varnish": proxies.varnish}
    contenders = {name: workload.through(start) for name, start in starts.items()}
    if workload.tls:
        del contenders["Varnish"]
    elif workload.body_bytes <= FLOOR_BODY_BYTES:
        contenders["Floor: bare epoll"] = workload.floor
    # A short round of slow requests would be mostly its start and its end.
    is_quick = workload.body_bytes <= FLOOR_BODY_BYTES and "reconnect" not in workload.load
    return Row(name, title, CPU_UNIT, contenders, lower_is_better=True, targets=targets,
               repeats=5 if is_quick else 1, short_rounds=True)


ROWS = [
    row("http-hit", "Hit, 1 KiB, browser headers", Workload().with_load(headers=BROWSER_HEADERS),
        {"HAProxy": 1.3, "nginx": 1.5, "Varnish": 2.5}),
    row("http-large-hit", "Hit, 64 KiB", Workload(body_bytes=65536), AHEAD_OF_ALL),
    row("http-refusal", "429", Workload(refused=True), AHEAD_OF_ALL),
    row("http-pass", "Pass-through, 1 KiB", Workload(cacheable=False, origin_share=(1, 1.01)), AHEAD_OF_ALL),
    row("http-private", "Pass-through, 1 KiB, ever new URLs, browser headers",
        ever_new_urls(cacheable=False).with_load(headers=BROWSER_HEADERS), {}),
    row("http-miss", "Miss, 1 KiB", ever_new_urls(), {}),
    row("http-bundle", "Hit, 768 KiB", Workload(body_bytes=768 << 10, warm_up=200), {}),
    row("http-download", "Hit, 3 MiB", Workload(body_bytes=3 << 20, warm_up=200), {}),
    row("http-tls", "Hit, 1 KiB, TLS", Workload(tls=True), {}),
    row("http-handshake", "Hit, 1 KiB, a new TLS connection each",
        Workload(tls=True, warm_up=100).with_load(reconnect=True, connections=8), {}),
    row("http-connect", "Hit, 1 KiB, a new connection each", Workload().with_load(reconnect=True), {}),
]
