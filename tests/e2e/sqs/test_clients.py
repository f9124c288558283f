"""Unmodified AWS clients, signing their requests."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.sqs.helpers import Queue
from support import PATIENCE, Process, sqs_client, wait_until
from support.process import ROOT


@pytest.fixture
def signed(stockade):
    return stockade('[queues.jobs]\n[[sqs.keys]]\nid = "test"\nsecret = "test"')


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_javascript_sdk_runs_every_action(signed):
    assert run("node", Path(__file__).with_name("every_action.js"), signed.sqs).strip() == "23 actions"


def test_the_aws_command_line(signed):
    def aws(*words):
        return json.loads(run("/usr/bin/aws", "--endpoint-url", signed.sqs, "--output", "json", "sqs", *words))

    url = aws("create-queue", "--queue-name", "from-cli")["QueueUrl"]
    aws("send-message", "--queue-url", url, "--message-body", "a <b> & c")
    assert aws("receive-message", "--queue-url", url)["Messages"][0]["Body"] == "a <b> & c"


def test_the_example_consumer_deletes_only_what_it_handled(signed, tmp_path):
    queue = Queue(sqs_client(signed.sqs), "jobs")
    queue.send_all(['{"n": 1}', "not JSON"])
    command = [sys.executable, str(ROOT / "examples/consumer.py"), "jobs", "--endpoint", str(signed.sqs)]
    with Process(command, tmp_path / "consumer.log") as consumer:
        wait_until(lambda: queue.counts() == (0, 1, 0))
        assert "{'n': 1}" in consumer.log()
