import os
from typing import Any
from urllib.parse import urlsplit


def aws_environment() -> dict[str, str]:
    """Dummy keys, and no way to reach the user's own files or a metadata service."""
    return {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_PAGER": "",
    }


def isolate_environment() -> None:
    """Keeps this process and its children from the user's AWS account, databases and proxies."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "PG", "DATABASE_URL")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(aws_environment())


def sqs_client(endpoint: object, key: str = "test", secret: str = "test", **options: Any) -> Any:
    """A boto3 client that never retries, and leaves checking parameters to the server."""
    import boto3  # Slow to import, and most tests do without.
    from botocore.config import Config

    assert urlsplit(str(endpoint)).hostname in ("127.0.0.1", "localhost", "::1"), "tests stay on loopback"
    config = Config(retries={"max_attempts": 0}, parameter_validation=False, max_pool_connections=64)
    return boto3.client("sqs", endpoint_url=str(endpoint), aws_access_key_id=key,
                        aws_secret_access_key=secret, **{"config": config, **options})
