"""HTTP proxies in front of one origin. Each has one worker thread on one core, and the settings that suit it."""

import shutil
import textwrap
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.loads import SERVER_CORE
from bench.row import Bench, Unavailable
from bench.servers import Server
from support import Certificate, Process, Stockade, free_port

CACHE_MIB = 64


@dataclass(frozen=True)
class Duty:
    """What a proxy is set up to do."""

    origin_port: int
    caches: bool = True
    refuses: bool = False  # Admit one request a second from each client.
    body_bytes: int = 1024
    certificate: Certificate | None = None
    fills_cache: bool = False

    @property
    def large_bodies(self) -> bool:
        return self.body_bytes > 16000


@dataclass(frozen=True)
class Proxy:
    process: Process
    port: int


StartProxy = Callable[[Bench, Duty], AbstractContextManager[Proxy]]


def _write(bench: Bench, name: str, text: str) -> Path:
    file = bench.new_folder() / name
    file.write_text(textwrap.dedent(text) + "\n")
    return file


@contextmanager
def stockade(bench: Bench, duty: Duty, gateway: str = "", more: str = "") -> Iterator[Proxy]:
    """`gateway` adds keys to that section, and `more` adds sections ahead of the catch-all route."""
    if duty.certificate:
        gateway += f'\ntls_certificate = "{duty.certificate.file}"\ntls_key = "{duty.certificate.key_file}"'
    if duty.fills_cache:
        gateway += f'\ncache_size = "{CACHE_MIB}MiB"'
    if duty.refuses:
        more += '\n[admission]\nrate = "1/s"\nburst = 1\nper = "client"'
    config = f"""
        [gateway]
        threads = 1
        {gateway}
        [backends.origin]
        url = "http://127.0.0.1:{duty.origin_port}"
        max_concurrency = 64
        {more}
        [[routes]]
        path = "/*"
        backend = "origin"
    """
    with Stockade(bench.new_folder(), config, prefix=SERVER_CORE) as server:
        yield Proxy(server.process, server.gateway.port)


@contextmanager
def haproxy(bench: Bench, duty: Duty) -> Iterator[Proxy]:
    port, tls = free_port(), ""
    if duty.certificate:
        both = duty.certificate.file.read_text() + duty.certificate.key_file.read_text()
        tls = f"ssl crt {_write(bench, 'both.pem', both)}"
    caching = """
          http-request cache-use objects
          http-response cache-store objects"""
    refusing = """
          stick-table type ip size 100k expire 10s store http_req_rate(1s)
          http-request track-sc0 src
          http-request deny deny_status 429 if { sc_http_req_rate(0) gt 1 }"""
    config = _write(bench, "haproxy.cfg", f"""
        global
          nbthread 1
          maxconn 4000
          tune.bufsize {duty.body_bytes + 65536 if duty.large_bodies else 16384}
        cache objects
          total-max-size {CACHE_MIB}
          max-object-size 4000000
          max-age 3600
        listen proxy
          mode http
          timeout connect 30s
          timeout client 60s
          timeout server 60s
          bind 127.0.0.1:{port} {tls}
          http-reuse always
          {refusing if duty.refuses else caching if duty.caches else ""}
          server origin 127.0.0.1:{duty.origin_port}""")
    with Server(bench, [*SERVER_CORE, "/usr/sbin/haproxy", "-db", "-f", config], port) as server:
        yield Proxy(server, port)


@contextmanager
def nginx(bench: Bench, duty: Duty) -> Iterator[Proxy]:
    port, tls = free_port(), ""
    if duty.certificate:
        tls = f"ssl_certificate {duty.certificate.file}; ssl_certificate_key {duty.certificate.key_file};"
    caching = """
                proxy_cache objects;
                proxy_cache_lock on;
                proxy_cache_lock_age 30s;
                proxy_cache_lock_timeout 30s;
                proxy_cache_valid 500 502 503 504 1s;
                proxy_cache_use_stale updating;"""
    refusing = "limit_req zone=clients; limit_req_status 429;"
    # Its cache manager deletes files more slowly than misses make them.
    if duty.fills_cache and shutil.disk_usage("/dev/shm").free < 1 << 30:
        raise Unavailable("needs 1 GiB in /dev/shm")
    with TemporaryDirectory(dir="/dev/shm") as memory:
        temporary = " ".join(f"{kind}_temp_path {memory}/{kind};"
                             for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = _write(bench, "nginx.conf", f"""
            daemon off;
            user root;  # Ignored unless started by root.
            pid nginx.pid;
            error_log stderr crit;
            worker_processes 1;
            events {{ worker_connections 16000; }}
            http {{
              {temporary}
              access_log off;
              sendfile {"on" if duty.large_bodies else "off"};
              open_file_cache max=1000;
              keepalive_requests 100000000;
              proxy_cache_path {memory}/cache keys_zone=objects:32m max_size={CACHE_MIB}m use_temp_path=off;
              limit_req_zone $binary_remote_addr zone=clients:16m rate=1r/s;
              upstream origin {{
                server 127.0.0.1:{duty.origin_port} max_conns=256;
                keepalive 256;
                keepalive_requests 100000000;
              }}
              server {{
                listen 127.0.0.1:{port} backlog=4096 {"ssl" if tls else ""};
                ssl_protocols TLSv1.3;
                {tls}
                proxy_http_version 1.1;
                proxy_set_header Connection "";
                {refusing if duty.refuses else caching if duty.caches else ""}
                location / {{ proxy_pass http://origin; }}
              }}
            }}""")
        command = [*SERVER_CORE, "/usr/sbin/nginx", "-e", "stderr", "-p", config.parent, "-c", config]
        with Server(bench, command, port) as server:
            yield Proxy(server, port)


@contextmanager
def varnish(bench: Bench, duty: Duty) -> Iterator[Proxy]:
    """It has a thread for each request, all on the one core. With no limiter built in, it refuses everybody."""
    port = free_port()
    config = _write(bench, "proxy.vcl", f"""
        vcl 4.1;
        backend origin {{ .host = "127.0.0.1"; .port = "{duty.origin_port}"; }}
        sub vcl_recv {{ {"return (synth(429));" if duty.refuses else "" if duty.caches else "return (pass);"} }}
        sub vcl_synth {{ return (deliver); }}""")
    parameters = ["thread_pools=1", "thread_pool_min=200", "thread_pool_max=5000", "thread_queue_limit=20000",
                  "listen_depth=4096"]
    command = [*SERVER_CORE, "/usr/sbin/varnishd", "-F", "-j", "none", "-T", "none", "-a", f"127.0.0.1:{port}",
               "-n", config.with_name("work"), "-f", config, "-s", f"malloc,{CACHE_MIB}m",
               *(f"-p{parameter}" for parameter in parameters)]
    with Server(bench, command, port) as server:
        yield Proxy(server, port)
