#!/usr/bin/python3
"""A consumer with no retry logic of its own.

It deletes each message that it has handled, and leaves the others. The queue does the rest:

    [queues.jobs]
    retry_backoff = "2s"    # spread the retries
    max_receives = 8        # then move the message to jobs-dlq

Run it with boto3 installed and any AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY set: examples/consumer.py jobs
"""

import argparse
import json
import logging

import boto3


def handle(body: str) -> None:
    """Your work goes here. A message can arrive twice, so make it safe to repeat."""
    print(json.loads(body), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints each JSON message of a queue.")
    parser.add_argument("queue")
    parser.add_argument("--endpoint", default="http://127.0.0.1:9324")
    options = parser.parse_args()

    sqs = boto3.client("sqs", endpoint_url=options.endpoint, region_name="us-east-1")
    url = sqs.get_queue_url(QueueName=options.queue)["QueueUrl"]
    while True:
        received = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=20)
        handled = []
        for number, message in enumerate(received.get("Messages", [])):
            try:
                handle(message["Body"])
                handled.append({"Id": str(number), "ReceiptHandle": message["ReceiptHandle"]})
            except Exception:
                logging.exception("message %s will be delivered again", message["MessageId"])
        if handled:
            sqs.delete_message_batch(QueueUrl=url, Entries=handled)


if __name__ == "__main__":
    main()
