"""A real Kafka-protocol broker on loopback. python/test installs it."""

import itertools
import shutil
import socket
import subprocess
import time
import uuid

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Broker:
    def __init__(self, front=None, properties=()):
        program = shutil.which("tansu")
        assert program, "the broker tansu is not on PATH; run these tests with python/test"
        port = free_port()
        self.address = f"127.0.0.1:{front.serve(port) if front else port}"
        urls = f"--listener-url tcp://127.0.0.1:{port} --advertised-listener-url tcp://{self.address}"
        command = [program, *f"broker {urls} --storage-engine memory://tansu/ --silent".split()]
        self.process = subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL)
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        self.config = {"bootstrap.servers": self.address, "log_level": 0, **dict(properties)}
        self.admin, self.producer = AdminClient(self.config), Producer(self.config)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        del self.admin, self.producer

    def topic(self, partitions):
        name = uuid.uuid4().hex
        self.admin.create_topics([NewTopic(name, partitions, 1)])[name].result(30)
        return name

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def send(self, topic, messages, **settings):
        """Sends each (partition, payload), and waits until all are stored."""
        for partition, payload in messages:
            self.producer.produce(topic, payload, partition=partition, **settings)
        assert self.producer.flush(60) == 0

    def read(self, topic):
        """The keys and values in a topic of one partition."""
        consumer = Consumer(self.config | {"group.id": "reader", "enable.partition.eof": True})
        consumer.assign([TopicPartition(topic, 0, 0)])
        messages = list(itertools.takewhile(lambda message: not message.error(), iter(consumer.poll, None)))
        consumer.close()
        return [(message.key(), message.value()) for message in messages]

    def committed(self, topic, partitions, group):
        consumer = Consumer(self.config | {"group.id": group})
        found = consumer.committed([TopicPartition(topic, partition) for partition in range(partitions)], 30)
        consumer.close()
        return [partition.offset for partition in found]


@pytest.fixture(scope="session")
def broker():
    with Broker() as running:
        yield running
