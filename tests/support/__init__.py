"""Real servers and light clients for the end-to-end tests and the benchmarks. All stay on loopback."""

from support.aws import aws_environment, sqs_client
from support.client import Connection, Endpoint, Herd, Response, encode_request, herd, statuses
from support.message import Headers
from support.origin import Gate, Origin, Reply, Request
from support.postgres import Database, PgBouncer, Postgres
from support.process import Process, free_port
from support.redis import Redis
from support.stockade import Launcher, Stockade
from support.tls import Certificate, make_certificate
from support.waiting import PATIENCE, in_background, wait_until

__all__ = [
    "PATIENCE", "Certificate", "Connection", "Database", "Endpoint", "Gate", "Headers", "Herd", "Launcher",
    "Origin", "PgBouncer", "Postgres", "Process", "Redis", "Reply", "Request", "Response", "Stockade",
    "aws_environment", "encode_request", "free_port", "herd", "in_background", "make_certificate",
    "sqs_client", "statuses", "wait_until",
]
