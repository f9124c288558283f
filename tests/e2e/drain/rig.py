"""A drain whose queue is either its server's own or a second Stockade's."""

import json
import textwrap

from support import wait_until


class Rig:
    def __init__(self, stockade, remote):
        self.stockade = stockade
        self.remote = remote

    def start(self, backend_url, drain, queue="events", queue_settings="", backend="", more="", backlog=(),
              **options):
        """`backlog` is in the queue before the drain first runs."""
        self.queue = queue
        self.dead_queue = "dead.fifo" if queue.endswith(".fifo") else "dead"
        queues = f'[queues."{queue}"]\ndead_letter = "{self.dead_queue}"\n{queue_settings}\n'
        self.holder = self.stockade(queues, **({} if self.remote else options))
        self.send(backlog)
        source = f"{self.holder.sqs.url}/000000000000/{queue}" if self.remote else queue
        self.config = "\n".join([
            "" if self.remote else queues, f'[backends.sink]\nurl = "{backend_url}"', backend,
            f'[[drains]]\nqueue = "{source}"\nbackend = "sink"', textwrap.dedent(drain), textwrap.dedent(more)])
        self.server = self.stockade(self.config, **options) if self.remote else self.holder.restart(self.config)
        return self

    def send(self, messages, group=None):
        """A message is its text, or a value to write as JSON. `group` names the key that holds its group."""
        entries = [{"body": each if isinstance(each, str) else json.dumps(each),
                    "group": str(each[group]) if group else "g" if self.queue.endswith(".fifo") else None}
                   for each in messages]
        for start in range(0, len(entries), 5000):
            answer = self.holder.admin.post(f"/api/queues/send?queue={self.queue}", json=entries[start:][:5000])
            assert answer.json()["refused"] == [], answer

    def depth(self, queue=None):
        about = self.about(queue)
        return about["available"] + about["in_flight"] + about["delayed"]

    def about(self, queue=None):
        return self.holder.admin.get(f"/api/queues?queue={queue or self.queue}").json()["queues"][0]

    def wait_until_drained(self, **options):
        wait_until(lambda: self.depth() == 0, "the queue to empty", **options)

    def peek(self, queue=None):
        return self.holder.admin.get(f"/api/queues/peek?queue={queue or self.queue}&limit=1000").json()["messages"]

    def dead_letters(self):
        """Each one's cause, by its body."""
        return {message["body"]: message["cause"] for message in self.peek(self.dead_queue)}

    def stats(self):
        return self.server.stats()["drains"][self.queue]

    def wait_for_problem(self, text):
        wait_until(lambda: text in self.stats().get("problem", ""), f"a problem with {text!r}")

    def wait_for_probes(self, count):
        """Until the sink has been tried that many more times."""
        goal = self.stats()["batch_seconds"]["count"] + count
        wait_until(lambda: self.stats()["batch_seconds"]["count"] >= goal, f"{count} probes")

    def wait_until_well(self):
        wait_until(lambda: "problem" not in self.stats(), "the drain to be well")


def numbered(numbers):
    return [{"id": number} for number in numbers]


def ids(database, table="events"):
    return [row[0] for row in database.execute(f"select id from {table} order by id")]


def waiting_for_locks(database):
    return database.value("select count(*) from pg_stat_activity "
                          "where wait_event_type = 'Lock' and datname = current_database()")
