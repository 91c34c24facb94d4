"""A Kafka consumer that flushes and then commits, so that a crash neither loses nor repeats a row.

It runs on the mock cluster inside confluent-kafka, on loopback, and has not been run against a real broker.
"""

import json
import logging
import tempfile
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer

import stream_metrics as sm

QUIET = {"enable.metrics.push": False, "log_level": 3}


def consume(consumer, monitor):
    """Record one batch of messages, and return once it is safe in the store."""
    messages = consumer.consume(num_messages=500, timeout=0.2)
    for message in messages:
        if message.error():
            raise KafkaException(message.error())
        try:
            event = json.loads(message.value())
            if "label" in event:
                monitor.record_label(event["id"], event["label"])
            else:  # The message's own time, so that a replay has the time that the first had.
                monitor.record_prediction(event["id"], event["flagged"], at=message.timestamp()[1] / 1000)
        except (KeyError, TypeError, ValueError) as error:  # It would fail again at every restart.
            logging.warning("Passed over the message at offset %s: %r", message.offset(), error)
    monitor.flush()
    return len(messages)


def run(servers, path, messages, crash=False):
    settings = {"bootstrap.servers": servers, "group.id": "monitor", "auto.offset.reset": "earliest"}
    quick_rebalance = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 200}
    consumer = Consumer(settings | {"enable.auto.commit": False} | quick_rebalance | QUIET)
    consumer.subscribe(["events"])
    try:
        with sm.Monitor(path, sm.ConfusionMatrix()) as monitor:
            while messages > 0:
                if taken := consume(consumer, monitor):
                    if crash:  # After the flush and before the commit, so these messages will come again.
                        return
                    consumer.commit(asynchronous=False)
                messages -= taken
    finally:
        consumer.close()


producer = Producer({"test.mock.num.brokers": 1} | QUIET)
[broker] = producer.list_topics(timeout=30).brokers.values()
for id in range(1000):
    # An id's messages share a key, and so a partition, which keeps its corrections in order.
    producer.produce("events", json.dumps({"id": id, "flagged": id % 10 == 0}), key=str(id))
    producer.produce("events", json.dumps({"id": id, "label": id % 5 == 0}), key=str(id))
producer.flush()

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "events.db")
    for crash in (True, False):
        run(f"{broker.host}:{broker.port}", path, messages=2000, crash=crash)
        print("After the crash:" if crash else "After the restart:", sm.Monitor(path).coverage())
    assert sm.Monitor(path).snapshot().counts() == (100, 0, 100, 800)
