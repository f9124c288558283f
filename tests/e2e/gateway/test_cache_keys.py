"""What the cache key leaves out of real browsers' requests, and what it never leaves out."""

import gzip
import itertools
import re
from collections import Counter

import pytest

from e2e.gateway.helpers import cached, get_with, joined_herd, shield_config, wait_for_stat
from support import Herd, Reply, herd, statuses, wait_until
from support.visitors import encode_visit


def echo_request(request):
    return f"{request.target} {request.headers.get('Cookie', '')}"


def echo_sent_bytes(sent):
    match = re.search(r"GET (\S+) .*\r\nCookie: ([^\r]*)", sent.decode(), re.DOTALL)
    return f"{match[1]} {match[2]}"


def get_text(server, target, **headers):
    return server.gateway.get(target, {name.replace("_", "-"): value for name, value in headers.items()}).text


@pytest.mark.parametrize("route, headers, max_fetch_count", [
    ("", {"Cache-Control": "max-age=60"}, 2),
    ("", {"Cache-Control": "public, max-age=60", "Vary": "Accept-Encoding, Cookie"}, 4),
    ('ttl = "1m"', {}, 3)])
def test_varied_browsers_share_a_few_fetches_and_see_no_value_of_another(stockade, origin, route, headers,
                                                                         max_fetch_count):
    server = stockade(shield_config(origin, route))
    gate = origin.gate(then=lambda request: Reply(echo_request(request), headers=headers))
    responses = joined_herd(server, gate, [encode_visit(index, "/page?id=7") for index in range(2_000)])
    assert statuses(responses) == {200: 2_000}
    assert origin.count() <= max_fetch_count
    for index, response in enumerate(responses):
        assert "id=7" in response.text and set(re.findall(r"v\d+v", response.text)) <= {f"v{index}v"}


def test_a_private_page_gets_each_request_unchanged_and_once(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=lambda request: cached(echo_request(request), "private"))
    requests = [encode_visit(index) for index in range(60)]
    expected = [echo_sent_bytes(request) for request in requests]
    assert [response.text for response in joined_herd(server, gate, requests)] == expected
    assert Counter(map(echo_request, origin.requests)) == Counter(expected)


def test_signed_in_users_get_private_pages_without_stopping_the_collapse(stockade, origin):
    def respond(request):
        is_signed_in = "sessionid" in request.headers.get("Cookie", "")
        return cached(echo_request(request), "private" if is_signed_in else "max-age=60", Vary="Cookie")

    server = stockade(shield_config(origin))
    gate = origin.gate(then=respond)
    users = [encode_visit(index, cookie=f"sessionid={index}") for index in range(20)]
    with Herd(server.gateway, users[:1]) as first_user:
        gate.wait_for_arrivals(1)
        with Herd(server.gateway, users[1:] + [encode_visit(index) for index in range(20, 500)]) as others:
            wait_for_stat(server, "requests", 500)
            gate.open()
            responses = first_user.responses() + others.responses()
    responses_to_users = responses[:20] + herd(server.gateway, users)
    assert [response.text for response in responses_to_users] == [echo_sent_bytes(user) for user in users] * 2
    assert not any("sessionid" in response.text for response in responses[20:])
    assert origin.count() - 40 <= 3


def test_a_redirect_keeps_each_clients_query(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=lambda request: cached(status=301, Location=request.target.replace("/old", "/new")))
    queries = ["", *(f"?utm_source={index % 5}" for index in range(50))]
    responses = joined_herd(server, gate, [f"/old{query}" for query in queries])
    assert [response.headers["Location"] for response in responses] == [f"/new{query}" for query in queries]
    assert server.gateway.get("/old?gclid=late").headers["Location"] == "/new?gclid=late"
    assert origin.count() <= 8


@pytest.mark.parametrize("normalized_reply", [cached("new token", Set_Cookie="csrftoken=new"), cached(status=403)])
def test_an_origin_that_needs_an_ignored_cookie_still_gets_it(stockade, origin, normalized_reply):
    origin.on("*", lambda request: cached(request.headers["Cookie"]) if "Cookie" in request.headers
              else normalized_reply)
    server = stockade(shield_config(origin))
    cookies = [f"csrftoken={index}" for index in range(10)]
    assert [get_text(server, "/", Cookie=cookie) for cookie in cookies] == cookies
    assert normalized_reply.status == 403 or origin.count() <= 12


@pytest.mark.parametrize("normalized_reply", [cached(status=404), Reply("", 400), Reply("", 422), Reply("", 500)])
def test_an_origin_that_needs_an_ignored_parameter_still_gets_it(stockade, origin, normalized_reply):
    origin.on("*", lambda request: cached(request.target) if "gclid" in request.target else normalized_reply)
    server = stockade(shield_config(origin))
    targets = [f"/click?gclid={index}" for index in range(20)]
    assert [get_text(server, target) for target in targets] == targets
    assert origin.count() <= 26


def test_one_500_to_a_normalized_request_releases_no_herd(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=lambda _: Reply("", 500) if origin.count() == 2 else cached())
    assert statuses(joined_herd(server, gate, [encode_visit(index) for index in range(200)])) == {200: 200}
    assert origin.count() <= 5


def test_a_page_that_must_be_revalidated_gets_each_lone_request_unchanged(stockade, origin):
    origin.on("*", lambda request: cached(echo_request(request), "no-cache", ETag=f'"{origin.count()}"'))
    server = stockade(shield_config(origin))
    get_text(server, "/")
    for index in range(4):
        assert get_text(server, f"/?gclid={index}", Cookie=f"_ga={index}") == f"/?gclid={index} _ga={index}"
    assert origin.count() == 5


def test_varied_browsers_share_a_revalidation(stockade, origin):
    def respond(request):
        body, status = ("", 304) if "If-None-Match" in request.headers else ("page", 200)
        return cached(body, "public, max-age=0", status, ETag='"1"')

    server = stockade(shield_config(origin))
    responses = joined_herd(server, origin.gate(then=respond), [encode_visit(index) for index in range(200)])
    assert [response.text for response in responses] == ["page"] * 200
    assert origin.count() <= 8


def test_browsers_store_a_response_that_is_fresh_for_no_time_but_allowed_on_error(stockade, origin):
    origin.on("*", cached("page", "max-age=0, stale-if-error=600"))
    server = stockade(shield_config(origin))
    for index in range(2):
        get_text(server, "/", Cookie=f"_ga={index}")
    origin.on("*", Reply("", 503))
    assert get_text(server, "/", Cookie="_ga=2") == "page"


@pytest.mark.parametrize("name", ["cookieconsent_status", "cookielawinfo-checkbox-analytics", "usprivacy",
                                  "CookieConsent", "OptanonConsent"])
def test_a_consent_cookie_selects_its_own_response(stockade, origin, name):
    origin.on("*", lambda request: cached(request.headers.get("Cookie", "banner"), Vary="Cookie"))
    server = stockade(shield_config(origin))
    assert [get_text(server, "/"), get_text(server, "/", Cookie=f"{name}=no")] == ["banner", f"{name}=no"]


@pytest.mark.parametrize("name", ["_gat2", "_gallery_session", "_GA", "ga", "sessionid"])
def test_a_cookie_that_only_resembles_an_ignored_one_stays_in_the_key(stockade, origin, name):
    origin.on("*", lambda request: cached(request.headers["Cookie"]))
    server = stockade(shield_config(origin))
    cookies = [f"{name}={index % 2}" for index in range(4)]
    assert [get_text(server, "/", Cookie=cookie) for cookie in cookies] == cookies
    assert origin.count() == 2


def test_a_route_replaces_the_built_in_lists(stockade, origin):
    origin.on("*", lambda request: cached(echo_request(request)))
    server = stockade(shield_config(origin, 'ignore_query = ["ref"]\nignore_cookies = []'))
    get_text(server, "/")
    assert get_text(server, "/?ref=a") == "/ "
    assert [get_text(server, f"/?utm_source={index}") for index in range(3)][-1] == "/?utm_source=2 "
    assert [get_text(server, "/", Cookie=f"_ga={index}") for index in range(3)][-1] == "/ _ga=2"


def test_a_request_with_a_bypass_cookie_neither_reads_nor_fills_the_cache(stockade, origin):
    origin.on("*", lambda request: cached(echo_request(request), "public, max-age=60"))
    server = stockade(shield_config(origin, 'bypass_cookies = ["wordpress_logged_in_*"]'))
    cookie = "_ga=1; wordpress_logged_in_ab=me"
    assert [get_text(server, "/", Cookie=cookie), get_text(server, "/")] == [f"/ {cookie}", "/ "]
    assert (get_text(server, "/", Cookie=cookie), origin.count()) == (f"/ {cookie}", 3)


def test_a_write_to_a_url_with_tracking_parameters_purges_its_normalized_key(stockade, origin):
    origin.on("*", lambda _: cached(str(origin.count())))
    server = stockade(shield_config(origin))
    assert [get_text(server, "/form?a=1"), get_text(server, "/form?utm_source=x&a=1")] == ["1", "1"]
    server.gateway.post("/form?utm_source=x&a=1")
    assert get_text(server, "/form?a=1") == "3"


@pytest.mark.parametrize("route, key", [
    ('ignore_headers = ["Cookie"]', "ignore_cookies"),
    ('ignore_headers = ["x-auth-token"]', "may identify a user"),
    ('ignore_query = ["a*b*"]', "at most one"), ('bypass_cookies = ["a=b"]', "expected a name")])
def test_a_list_that_could_not_work_is_a_configuration_error(stockade, origin, route, key):
    result = stockade.check(shield_config(origin, route))
    assert result.returncode != 0 and key in result.stderr


@pytest.mark.parametrize("header", ["X-Auth-Token", "X-User-Id", "X_TENANT", "Cf-Access-Jwt-Assertion", "apikey"])
def test_users_who_differ_in_a_credential_header_get_their_own_responses(stockade, origin, header):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=lambda request: cached(request.headers[header]))
    users = [f"user{index}" for index in range(10)]
    requests = [get_with(header, user) for user in users]
    with Herd(server.gateway, requests) as clients:
        wait_for_stat(server, "requests", 10)
        gate.open()
        assert [response.text for response in clients.responses()] == users
    assert [response.text for response in herd(server.gateway, requests)] == users
    assert origin.count() == 10


def test_a_public_response_under_a_ttl_keeps_tenants_apart(stockade, origin):
    origin.on("*", lambda request: cached(request.headers["X-Tenant"], "public"))
    server = stockade(shield_config(origin, 'ttl = "1m"'))
    tenants = ["a", "b"] * 2
    assert [get_text(server, "/", X_Tenant=tenant, Cookie=f"session={index}")
            for index, tenant in enumerate(tenants)] == tenants
    assert origin.count() == 2


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
@pytest.mark.parametrize("headers", [{}, {"Vary": "Accept-Encoding"}])
def test_no_client_gets_a_content_coding_that_it_did_not_accept(stockade, origin, coding, headers):
    def respond(request):
        if coding in request.headers.get("Accept-Encoding", "").split(", "):
            return cached(gzip.compress(b"page"), Content_Encoding=coding, **headers)
        return cached("page", **headers)

    origin.on("*", respond)
    server = stockade(shield_config(origin))
    other_coding = {"gzip": "deflate", "deflate": "gzip"}[coding]
    for index, accepted in enumerate([None, "identity", other_coding, f"{coding};q=0, {other_coding}"]):
        for _ in range(2):
            assert server.gateway.get(f"/{index}", {"Accept-Encoding": "gzip, deflate"}).body != b"page"
        assert server.gateway.get(f"/{index}", {"Accept-Encoding": accepted} if accepted else {}).body == b"page"
    assert origin.count() == 8


def test_users_who_long_poll_one_url_all_reach_the_origin_before_its_event(stockade, origin):
    server = stockade(shield_config(origin))
    event = origin.gate(then=cached("event", "no-store"))
    with Herd(server.gateway, [get_with("Cookie", f"session={index}") for index in range(5)]) as users:
        event.wait_for_arrivals(5)
        event.open()
        assert [response.text for response in users.responses()] == ["event"] * 5


def test_anonymous_clients_still_collapse_behind_a_slow_signed_in_request(stockade, origin):
    server = stockade(shield_config(origin))
    user_gate = origin.gate(then=cached(control="private"))
    with Herd(server.gateway, [get_with("Cookie", "session=1")]):
        user_gate.wait_for_arrivals(1)
        origin.on("*", cached())
        assert statuses(herd(server.gateway, [encode_visit(index) for index in range(100)])) == {200: 100}
        user_gate.open()
    assert origin.count() == 3


def test_long_polls_with_unique_queries_never_wait_on_one_another(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate()
    targets = [f"/socket.io/?EIO=4&transport=polling&t=a&sid={index}" for index in range(5)]
    with Herd(server.gateway, targets) as tabs:
        gate.wait_for_arrivals(5)
        assert server.stats()["waiters"] == 0
        gate.open()
        assert statuses(tabs.responses()) == {200: 5}


def test_one_time_keys_that_wait_for_a_permit_evict_no_hot_key(stockade, origin):
    origin.on("*", cached("x" * 4_000))
    server = stockade(shield_config(origin, backend='max_concurrency = 2\nmax_wait = "60s"',
                                    rest='[gateway]\ncache_size = "1MiB"'))
    hot_paths = [f"/hot{index}" for index in range(50)]
    with server.gateway.connect() as client:
        for path in hot_paths * 3:
            client.request("GET", path)
    scan_paths = (f"/scan{index}" for index in itertools.count())
    for _ in range(24):
        assert statuses(herd(server.gateway, itertools.islice(scan_paths, 64))) == {200: 64}
    wait_until(lambda: server.stats()["cache_evictions"] > 1_000, "the scan to be evicted")
    herd(server.gateway, hot_paths)
    assert origin.count() == 50 + 24 * 64
