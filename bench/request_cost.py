"""Measures a server's CPU for each HTTP request. Generators fill a core before servers do, so rates would not
tell the servers apart."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bench.loads import CLIENT_CORE, SERVER_CORE, http_load
from bench.proxies import CACHE_MIB, Duty, Proxy, StartProxy
from bench.row import Bench, Contender, Measure, Sample
from bench.servers import Server, floor_server
from support import Endpoint, make_certificate

CPU_UNIT = "µs of CPU a request"

BROWSER_HEADERS = {
    "Connection": "keep-alive",
    "sec-ch-ua": '"Chromium";v="130", "Not?A_Brand";v="99"',
    "sec-ch-ua-mobile": "?0",
    "sec-ch-ua-platform": '"Linux"',
    "Upgrade-Insecure-Requests": "1",
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 "
                  "Safari/537.36",
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
    "Sec-Fetch-Site": "same-origin",
    "Sec-Fetch-Mode": "navigate",
    "Sec-Fetch-Dest": "document",
    "Referer": "http://localhost/articles",
    "Accept-Encoding": "gzip, deflate, br, zstd",
    "Accept-Language": "en-GB,en;q=0.9",
}


@dataclass(frozen=True)
class Workload:
    body_bytes: int = 1024
    cacheable: bool = True
    refused: bool = False
    tls: bool = False
    # The share of requests that must reach the origin, which proves that the row measures what it says.
    origin_share: tuple[float, float] = (0, 0.01)
    # Requests that come before any is measured.
    warm_up: int = 2000
    # Options of http_load.
    load: Mapping[str, Any] = field(default_factory=dict)

    def origin(self, bench: Bench, prefix: list[str]) -> Server:
        return floor_server(bench, "respond", prefix, bytes=self.body_bytes,
                            cache_control="public, max-age=3600" if self.cacheable else "no-store")

    def through(self, start: StartProxy) -> Contender:
        def contender(bench: Bench) -> Iterator[Measure]:
            with self.origin(bench, CLIENT_CORE) as origin:
                duty = Duty(origin.port, self.cacheable, self.refused, self.body_bytes,
                            make_certificate(bench.folder) if self.tls else None,
                            fills_cache=self.cacheable and self.origin_share[0] > 0.9)
                with start(bench, duty) as proxy:
                    yield self.measure(bench, proxy, origin)
        return contender

    def floor(self, bench: Bench) -> Iterator[Measure]:
        if self.refused:
            with floor_server(bench, "respond", SERVER_CORE, status=429) as server:
                yield self.measure(bench, Proxy(server, server.port))
        elif self.origin_share[0] == 0:
            with self.origin(bench, SERVER_CORE) as server:
                yield self.measure(bench, Proxy(server, server.port))
        else:
            with (self.origin(bench, CLIENT_CORE) as origin,
                  floor_server(bench, "relay", SERVER_CORE, origin=origin.port) as server):
                yield self.measure(bench, Proxy(server, server.port), origin)

    def with_load(self, **options: Any) -> "Workload":
        return replace(self, load={**self.load, **options})

    def measure(self, bench: Bench, proxy: Proxy, origin: Server | None = None) -> Measure:
        options: dict[str, Any] = {"target": "/articles/42", "expect_bytes": self.body_bytes,
                                   "tls": self.tls, **self.load}
        seeds = itertools.count(1)
        http_load(proxy.port, CLIENT_CORE, count=self.warm_up, seconds=60, **options)

        def served() -> int:
            return int(Endpoint(origin.url).get("/").headers["X-Served"]) if origin else 0

        def one_round() -> Sample:
            served_before = served()
            result = http_load(proxy.port, CLIENT_CORE, watch=proxy.process, seconds=bench.seconds,
                               seed=next(seeds), **options)
            notes = {"requests_a_second": result.rate(429, 0.99) if self.refused else result.rate()}
            least, most = self.origin_share
            if origin:
                share = (served() - served_before - 1) / result.answered
                assert least <= share <= most, f"{share:.1%} of requests reached the origin"
                if most - least > 0.1:
                    notes["percent_missed"] = 100 * share
            return Sample(1e6 * result.watched_cpu / result.answered, **notes)

        return one_round


def ever_new_urls(body_bytes: int = 1024, cacheable: bool = True) -> Workload:
    """The warm-up fills the cache, so that each server is measured while it evicts."""
    workload = Workload(body_bytes, cacheable, origin_share=(0.99, 1.01), warm_up=(CACHE_MIB << 20) // body_bytes)
    return workload.with_load(target="/articles/{key}", order="uniform", keys=10**12)
