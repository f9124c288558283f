import pytest

from e2e.sqs.helpers import JsonClient
from support import Stockade, sqs_client


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Shared by a file's tests, each of which makes its own queues."""
    with Stockade(tmp_path_factory.mktemp("sqs")) as running:
        yield running


@pytest.fixture(scope="module", params=["json", "query"])
def sqs(request, server):
    return JsonClient(server) if request.param == "json" else sqs_client(server.sqs)
