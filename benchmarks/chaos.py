"""Chats on two workers amid disconnects, stops, SIGKILL, and restarts of Redis and PostgreSQL.

python -m benchmarks.chaos [--turns 1000] [--seed 1]

The seed fixes what each client does and the order of the blows, but not how processes interleave.
"""

import argparse
import itertools
import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Semaphore

import django
import httpx
from django.conf import settings

from chat_stream.protocol import text_of
from tests.deployment.cluster import read_some, standalone, words
from tests.support.provider import Say
from tests.support.servers import until
from tests.support.services import Postgres, Redis
from tests.support.visitor import Visitor

CLIENTS = 8
TURNS_PER_CHAT = 5
PATIENCE = 150
ENDINGS = ("finish", "abort", "error")
HABITS = ["read", "read", "reconnect", "reconnect", "stop", "leave"]


@dataclass
class Turn:
    chat: str
    habit: str
    whole: str
    """All that the model would say."""
    chunks: list = field(default_factory=list)
    ids: list = field(default_factory=list)

    @property
    def seen(self):
        return "".join(chunk["delta"] for chunk in self.chunks if chunk["type"] == "text-delta")

    @property
    def ending(self):
        return self.chunks[-1]["type"] if self.chunks and self.chunks[-1]["type"] in ENDINGS else None


class Client:
    """Like the browser module, it resends a message until it is taken, and resumes from its last event."""

    def __init__(self, provider, workers, name):
        self.provider, self.workers, self.chance = provider, workers, random.Random(name)
        self.name, self.visitor, self.turns = name, Visitor(workers[0].url), []

    def chat(self, count, tickets):
        for number in range(count):
            tickets.acquire()
            self.visitor.chat = f"{self.name}-{number // TURNS_PER_CHAT}"
            self.turns.append(self._turn(random.Random(f"{self.name}-{number}")))

    def _turn(self, chance):
        pieces = words(chance.randint(5, 60), "字😀w")
        script = self.provider.script([Say(*pieces, gap=0.01)])
        turn = Turn(self.visitor.chat, chance.choice(HABITS), "".join(pieces))
        deadline = time.monotonic() + PATIENCE
        while not (turn.ending or (turn.habit == "leave" and turn.chunks)):
            assert time.monotonic() < deadline, f"A turn never ended: {turn}"
            try:
                self._connect(turn, script.marker, chance)
            except httpx.TransportError:
                time.sleep(0.2)
        return turn

    def _connect(self, turn, text, chance):
        url, visitor = chance.choice(self.workers).url, self.visitor
        reply = visitor.resume(turn.ids[-1], url=url) if turn.ids else visitor.send(text, id=text, url=url)
        try:
            if reply.status in (409, 503):
                time.sleep(0.2)
                return
            if turn.habit != "read":
                read_some(reply, chance.randint(1, 20))
            if turn.habit == "stop":
                visitor.stop(url=chance.choice(self.workers).url)
            if turn.habit in ("read", "stop"):
                reply.read()
        finally:
            reply.close()
            turn.chunks += reply.chunks
            turn.ids += reply.ids

    def stuck_chats(self):
        def answers(chat):
            self.visitor.chat = chat
            script = self.provider.script([Say("Still here.")])
            reply = self.visitor.send(script.marker, url=self.chance.choice(self.workers).url)
            return reply.status == 200 and reply.read().text == "Still here."

        return sum(not answers(chat) for chat in sorted({turn.chat for turn in self.turns}))


def restart(stop, start):
    stop()
    time.sleep(0.5)
    start()


def audit(cluster, turns):
    """Count the turns in which the database and a client disagree, in each way that they might."""
    rows = cluster.query("SELECT key, content FROM chat_stream_message WHERE role = 'assistant'")
    stored = {key: text_of(json.loads(content)["parts"]) for key, content in rows}
    faults = Counter()
    for turn in turns:
        text = stored.get(turn.chunks[0]["messageId"], "")
        faults["seen but not stored"] += not text.startswith(turn.seen)
        faults["stored but not sent"] += bool(turn.ending) and len(text) > len(turn.seen)
        faults["garbled or repeated"] += not turn.whole.startswith(text) or turn.ids != sorted(set(turn.ids))
        faults["finished short"] += turn.ending == "finish" and text != turn.whole
    faults["answers too many or too few"] = abs(len(rows) - len(turns))
    return faults


def run(turns, seed, *, kills, lease):
    """Returns what happened and the faults found, both as counts."""
    with Postgres() as postgres, Redis() as redis, standalone(postgres.url, redis) as cluster:
        workers = cluster.workers("daphne", "uvicorn", LEASE_SECONDS=lease, RATE_LIMIT=None)
        clients = [Client(cluster.provider, workers, f"{seed}-{number}") for number in range(CLIENTS)]
        blows = [
            ("Redis restarts", redis.stop, redis.start),
            ("PostgreSQL restarts", postgres.stop, postgres.start),
        ]
        blows += [
            ("kills", each.kill, each.start) for each in itertools.islice(itertools.cycle(workers), kills)
        ]
        random.Random(seed).shuffle(blows)
        happened = Counter()
        # Turns are let out a share at a time, so that each blow lands in the middle of one.
        tickets, share = Semaphore(0), turns // len(blows)
        with ThreadPoolExecutor(CLIENTS) as pool:
            counts = [len(range(number, turns, CLIENTS)) for number in range(CLIENTS)]
            chatting = [pool.submit(each.chat, n, tickets) for each, n in zip(clients, counts, strict=True)]
            try:
                for number, (name, stop, start) in enumerate(blows):
                    tickets.release(share)
                    due = share * (number + 0.5)
                    until(lambda due=due: sum(len(each.turns) for each in clients) >= due, PATIENCE * 2)
                    restart(stop, start)
                    happened[name] += 1
            finally:
                tickets.release(turns)
            for each in chatting:
                each.result()
            # Abandoned answers finish by themselves, or their lease runs out.
            until(lambda: not cluster.count("chat_stream_run WHERE status = 'streaming'"), PATIENCE)
            faults = audit(cluster, [turn for client in clients for turn in client.turns])
            happened.update(dict(cluster.query("SELECT status, count(*) FROM chat_stream_run GROUP BY 1")))
            for worker in workers:
                cluster.until_serving(worker)
            faults["chats that take no more turns"] = sum(pool.map(Client.stuck_chats, clients))
        faults["runs left live"] = cluster.count("chat_stream_run WHERE live_chat_id IS NOT NULL")
        return happened, faults


def main():
    settings.configure()  # This process only needs Django to query the database.
    django.setup()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=4)
    parser.add_argument("--lease", type=float, default=15, help="LEASE_SECONDS")
    options = parser.parse_args()
    happened, faults = run(options.turns, options.seed, kills=options.kills, lease=options.lease)
    for name, count in [*sorted(happened.items()), *faults.items()]:
        print(f"{name:<32}{count:6}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
