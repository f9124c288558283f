"""What it costs a node, and its Valkey, to be part of a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench import proxies
from bench.proxies import Duty, Proxy
from bench.request_cost import CPU_UNIT, Workload, ever_new_urls
from bench.row import SUBJECT, Bench, Contender, Measure, Row, Sample
from support import Redis

ALONE = f"{SUBJECT}, alone"
ADMISSION = '[admission]\nrate = "1000000/s"\nper = "client"\n'
TRUSTING = 'trusted_proxies = ["127.0.0.1"]'


@contextmanager
def node(bench: Bench, duty: Duty, more: str, watch_valkey: bool = False) -> Iterator[Proxy]:
    with Redis(bench.new_folder()) as valkey:
        cluster = f'[cluster]\nmax_nodes = 1\nsecret = "for the benchmark"\nvalkey = "{valkey.url}"\n'
        with proxies.stockade(bench, duty, TRUSTING, cluster + more) as proxy:
            yield Proxy(valkey.process, proxy.port) if watch_valkey else proxy


def with_capacity(valkey: Contender) -> Contender:
    """Notes the rate at which each request's cost would fill Valkey's one core."""
    def contender(bench: Bench) -> Iterator[Measure]:
        with contextmanager(valkey)(bench) as measure:
            def one_round() -> Sample:
                cost = measure().value
                return Sample(cost, requests_a_second_would_fill_its_core=1e6 / cost)

            yield one_round

    return contender


def row(name: str, title: str, workload: Workload, more: str = "", each_costs_valkey: bool = True) -> Row:
    valkey = workload.through(partial(node, more=more, watch_valkey=True))
    contenders = {
        SUBJECT: workload.through(partial(node, more=more)),
        ALONE: workload.through(partial(proxies.stockade, gateway=TRUSTING, more=more)),
        f"{SUBJECT}'s Redis": with_capacity(valkey) if each_costs_valkey else valkey,
    }
    return Row(f"cluster-{name}", title, CPU_UNIT, contenders, lower_is_better=True, max_rounds=3, slow=True)


ROWS = [
    row("hit", "Hit in a cluster, 1 KiB", Workload(), each_costs_valkey=False),
    row("one-bucket", "Hit in a cluster, one busy token bucket", Workload(), ADMISSION, each_costs_valkey=False),
    row("many-buckets", "Hit in a cluster, another client's bucket each time",
        Workload(warm_up=100_000).with_load(headers={"X-Forwarded-For": "{ip}"}, keys=100_000, order="uniform"),
        ADMISSION),
    row("miss", "Miss in a cluster, 1 KiB", ever_new_urls(1024)),
    row("large-miss", "Miss in a cluster, 64 KiB", ever_new_urls(65536)),
]
