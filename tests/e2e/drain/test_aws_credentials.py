"""Web identities, and credential sources that fail. Every endpoint is a mock on loopback."""

import json
import select
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import pytest

from e2e.drain.test_remote import KEYS, NO_KEYS, drain_config
from e2e.gateway.helpers import shield_config
from support import Origin, Reply, wait_until

ROLE_ARN = "arn:aws:iam::123456789012:role/consumer"
ROLES_PATH = "/latest/meta-data/iam/security-credentials/"


def format_expiry(seconds_from_now):
    return (datetime.now(UTC) + timedelta(seconds=seconds_from_now)).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture
def queue(backends):
    """An SQS server whose queue is always empty."""
    server = backends.enter_context(Origin())
    server.on("*", Reply("{}"))
    return server


@pytest.fixture
def start_drain(stockade, queue, origin):
    def start(settings="", **variables):
        endpoints = {"AWS_ENDPOINT_URL_STS": f"{origin.url}/sts", "AWS_EC2_METADATA_SERVICE_ENDPOINT": origin.url}
        return stockade(drain_config(f"{queue.url}/123456789012/events", origin, settings),
                        env=NO_KEYS | endpoints | {name: str(value) for name, value in variables.items()})

    return start


def wait_for_session_token(queue, token):
    wait_until(lambda: any(each.headers.get("X-Amz-Security-Token") == token for each in queue.requests), token)


def wait_for_problem(server, text):
    wait_until(lambda: text in server.stats()["drains"]["events"].get("problem", ""), text)


def parse_form(request):
    return dict(parse_qsl(request.body.decode()))


def assume_role(request):
    return Reply(f"""<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
        <AssumeRoleWithWebIdentityResult><Credentials>
          <SessionToken>for-{parse_form(request)["WebIdentityToken"]}</SessionToken>
          <SecretAccessKey>s3cret</SecretAccessKey><Expiration>{format_expiry(4)}</Expiration>
          <AccessKeyId>consumer</AccessKeyId>
        </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>""")


def test_a_web_identity_is_exchanged_and_its_rotated_token_is_used(start_drain, queue, origin, tmp_path):
    origin.on("/sts", assume_role)
    (token_file := tmp_path / "token").write_text("first+jwt")
    start_drain(AWS_WEB_IDENTITY_TOKEN_FILE=token_file, AWS_ROLE_ARN=ROLE_ARN, AWS_ROLE_SESSION_NAME="pod")
    wait_for_session_token(queue, "for-first+jwt")
    assert parse_form(origin.requests[0]) == {
        "Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": ROLE_ARN,
        "RoleSessionName": "pod", "WebIdentityToken": "first+jwt"}
    assert "Credential=consumer/" in queue.requests[0].headers["Authorization"]
    (tmp_path / "rotated").write_text("second")
    (tmp_path / "rotated").replace(token_file)
    wait_for_session_token(queue, "for-second")


def test_a_profile_names_a_web_identity(start_drain, queue, origin, tmp_path):
    origin.on("/sts", assume_role)
    (tmp_path / "token").write_text("jwt")
    (tmp_path / "config").write_text(
        f"[profile pod]\nrole_arn = {ROLE_ARN}\nweb_identity_token_file = {tmp_path}/token")
    start_drain('profile = "pod"', AWS_CONFIG_FILE=tmp_path / "config", AWS_WEB_IDENTITY_TOKEN_FILE="/absent")
    wait_for_session_token(queue, "for-jwt")


def test_a_refused_web_identity_shows_its_cause_and_not_its_token(start_drain, origin, tmp_path):
    token = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJwb2QifQ.c2lnbmF0dXJl"
    (tmp_path / "token").write_text(token)
    origin.on("/sts", Reply("<ErrorResponse><Error><Code>InvalidIdentityToken</Code>"
                            f"<Message>Incorrect audience in {token}</Message></Error></ErrorResponse>", 400))
    server = start_drain(AWS_WEB_IDENTITY_TOKEN_FILE=tmp_path / "token", AWS_ROLE_ARN=ROLE_ARN)
    wait_for_problem(server, "InvalidIdentityToken Incorrect audience")
    assert "eyJ" not in server.log() + json.dumps(server.stats())


def test_a_failing_credential_process_shows_its_error_output_without_secrets(start_drain, tmp_path):
    (tmp_path / "helper.sh").write_text(
        f"echo '{json.dumps(KEYS)}'; echo '{json.dumps(KEYS)}' >&2; "
        "echo 'The SSO session has expired' >&2; exit 3")
    (tmp_path / "config").write_text(f"[default]\ncredential_process = sh {tmp_path}/helper.sh")
    server = start_drain(AWS_CONFIG_FILE=tmp_path / "config")
    wait_for_problem(server, "The SSO session has expired")
    server.wait_for_log("failed with status 3")
    assert "s3cret" not in server.log() + json.dumps(server.stats())


@pytest.mark.parametrize("lifetime_seconds", [-3600, 2], ids=["served_expired", "expire_during_outage"])
def test_expired_instance_credentials_are_used_while_their_service_is_down(start_drain, queue, origin,
                                                                           lifetime_seconds):
    expiries = []

    def issue_once(_):
        origin.on("/latest/api/token", Reply(status=503))
        expiries.append(format_expiry(lifetime_seconds))
        return Reply(json.dumps({**KEYS, "Token": "last", "Expiration": expiries[0]}))

    origin.on(ROLES_PATH, Reply("worker"))
    origin.on(ROLES_PATH + "worker", issue_once)
    start_drain(f'credentials = "instance"\nmetadata_url = "{origin.url}"')
    wait_until(lambda: expiries and format_expiry(0) > expiries[0], "the credentials to expire")
    count = queue.count()
    wait_until(lambda: queue.count() > count + 1, "further calls")
    assert queue.requests[-1].headers["X-Amz-Security-Token"] == "last"


def test_a_reload_does_not_wait_for_instance_credentials_that_hang(stockade, queue, origin):
    gate = origin.gate("/latest/api/token")
    settings = f'credentials = "instance"\nmetadata_url = "{origin.url}"'
    route = '[[routes]]\npath = "/*"\nbackend = "app"'
    server = stockade(drain_config(f"{queue.url}/123456789012/events", origin, settings) + route)
    gate.wait_for_arrivals(1)
    hanging_request = origin.requests[0]
    assert "reloaded" in server.reload(shield_config(origin))
    # A loop that waited for the credentials would respond only after their request had timed out.
    assert [server.gateway.get("/page").status for _ in range(10)] == [200] * 10
    server.stats()
    assert select.select([hanging_request.socket], [], [], 0)[0] == [], "the request for credentials is still open"
    gate.open()
