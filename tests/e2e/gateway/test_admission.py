import pytest

from e2e.gateway.helpers import cached, get_with, shield_config
from support import herd, statuses


def limited(stockade, origin, per="client", burst=3, gateway=""):
    origin.on("*", cached())
    return stockade(shield_config(origin, rest=f'[gateway]\n{gateway}\n[admission]\nrate = "1/h"\n'
                                               f'burst = {burst}\nper = "{per}"'))


def test_a_burst_is_admitted_and_the_rest_are_told_when_to_return(stockade, origin):
    server = limited(stockade, origin, "all", burst=100)
    answers = herd(server.gateway, ["/"] * 2_000)
    assert statuses(answers) == {200: 100, 429: 1_900}
    refused = [answer for answer in answers if answer.status == 429]
    waits = {int(answer.headers["Retry-After"]) for answer in refused}
    assert min(waits) > 3_500 and len(waits) > 10
    assert refused[0].headers["RateLimit-Policy"] == '"gateway";q=100;w=360000'
    assert refused[0].headers["RateLimit"].startswith('"gateway";r=0;t=3')
    assert server.stats()["rejected"] == 1_900


def test_each_address_has_a_bucket(stockade, origin):
    server = limited(stockade, origin)
    for source in "127.0.0.2", "127.0.0.3":
        with server.gateway.connect(source) as client:
            assert [client.request("POST", "/", body="x").status for _ in range(5)] == [200] * 3 + [429] * 2


def test_each_header_value_has_a_bucket(stockade, origin):
    server = limited(stockade, origin, "header.X-Tenant")
    requests = [get_with("x-tenant", name) for name in "ab" * 5] + ["/"] * 5
    assert statuses(herd(server.gateway, requests)) == {200: 9, 429: 6}


@pytest.mark.parametrize("trusted, forwarded, admitted", [
    ("", "10.0.0.{}", 3),
    ('"127.0.0.0/8"', "10.0.0.{}", 10),
    ('"127.0.0.1", "10.9.9.9"', "10.0.0.{}, 192.0.2.1, 10.9.9.9", 3),
    ('"127.0.0.1"', "2001:db8::{}", 3),
    ('"127.0.0.1"', "2001:db8:0:{}::1", 10),
])
def test_r8_only_trusted_proxies_name_the_client(stockade, origin, trusted, forwarded, admitted):
    server = limited(stockade, origin, gateway=f"trusted_proxies = [{trusted}]")
    answers = herd(server.gateway, [get_with("X-Forwarded-For", forwarded.format(n)) for n in range(10)])
    assert statuses(answers)[200] == admitted


def test_each_spelling_of_a_forwarded_address_names_the_same_client(stockade, origin):
    server = limited(stockade, origin, burst=1, gateway='trusted_proxies = ["127.0.0.1", "10.9.9.9"]')
    spellings = {
        "192.0.2.{}": ["{}:4711", '"{}"', '"{}:4711"', "::ffff:{}", "::ffff:{}:4711", "[::ffff:{}]", "{},",
                       "{}, , 10.9.9.9", "{} 10.9.9.9", "{},10.9.9.9:80", "unknown, {}", "for={};proto=https"],
        "2001:db8:0:{}:1:2:3:4": ["[{}]", "[{}]:4711", '"[{}]:4711"', "{}:4711", "{}%eth0", "[{}%3]:4711"],
        "64:ff9b::c633:{}": ["{}", "[{}]"],
    }
    cases = [(address, spelling) for address, each in spellings.items() for spelling in each]
    for number, (template, spelling) in enumerate(cases, 1):
        address = template.format(number)
        assert server.gateway.get("/", {"X-Forwarded-For": spelling.format(address)}).status == 200, spelling
        assert server.gateway.get("/", {"X-Forwarded-For": address}).status == 429, spelling


def test_the_table_of_clients_is_bounded(stockade, origin):
    server = stockade(shield_config(origin, 'ttl = "1m"\nignore_headers = ["x-id"]\n'
                                            'admission = { rate = "1/h", per = "header.x-id", max_clients = 50 }'))
    assert statuses(herd(server.gateway, [get_with("X-Id", n) for n in range(500)])) == {200: 500}
    assert 25 <= server.stats()["buckets"] <= 50


KEYED = """
    [gateway.keys]
    staff = "staff-token-123"
    guest = "guest-token-456"
    [[routes]]
    path = "/admin/*"
    backend = "app"
    keys = "staff"
    admission = { rate = "1/h", burst = 2, per = "key" }
"""


def test_a_route_takes_only_its_keys_and_the_origin_never_sees_them(stockade, origin):
    server = stockade(shield_config(origin, rest=KEYED))
    tokens = ["", "wrong", "guest-token-456"] + ["staff-token-123"] * 3
    answers = [server.gateway.get("/admin/x", {"Authorization": f"bearer {token}"}) for token in tokens]
    assert [answer.status for answer in answers] == [401, 401, 403, 200, 200, 429]
    assert answers[0].headers["WWW-Authenticate"] == "Bearer"
    assert not any("Authorization" in request.headers for request in origin.requests)


def test_no_spelling_of_a_path_gets_around_its_keys(stockade, origin):
    server = stockade(shield_config(origin, rest=KEYED))
    for path in ["/admin", "/ADMIN/x", "/%61dmin/x", "//admin/x", "/admin%2Fx", "/admin;a/x", "/%61dmin/%zz",
                 "/\\admin", "/admin#x", "http://localhost/admin/x"]:
        assert server.gateway.get(path).status == 401, path
    for path in ["/a/../admin/x", "/a/%2e%2E/admin", "/a/..;/admin", "/a%2F..%2Fadmin", "/./admin"]:
        assert server.gateway.get(path).status == 400, path
    staff = {"Authorization": "Bearer staff-token-123"}
    assert [server.gateway.get(path, staff).status for path in ("/admin", "/ADMIN", "//admin")] == [200, 200, 429]
    assert server.gateway.get("/administrator").status == 200


@pytest.mark.parametrize("extra, accepted", [("", False), ("public = true", True), ('keys = "a"', True)])
def test_a_sql_route_beyond_loopback_needs_keys_or_to_be_public(stockade, tmp_path, extra, accepted):
    (tmp_path / "open.toml").write_text(f"""
        [gateway]
        listen = "0.0.0.0:8080"
        keys = {{ a = "a-long-token" }}
        [backends.db]
        url = "sqlite:a.db"
        [[routes]]
        path = "/"
        backend = "db"
        sql = "select 1"
        {extra}
    """)
    done = stockade.run("check", "--offline", "-c", "open.toml")
    assert (done.returncode == 0) == accepted
    assert accepted or "public = true" in done.stdout + done.stderr


def test_a_guarded_route_behind_a_catch_all_is_an_error(stockade, origin):
    done = stockade.check(shield_config(origin) + KEYED)
    assert done.returncode != 0 and "would guard nothing" in done.stdout + done.stderr
