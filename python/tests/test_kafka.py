"""`edgetide stream` against a broker."""

import contextlib
import json
import random
import signal
import ssl
import subprocess
import sys
import time
import urllib.request

import edgetide
import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka import Producer
from conftest import Broker, free_port
from front import Front

EVERY = 20
PLAN = {"every": EVERY, "negatives": ["exhaustive", "random:k=3", "historical"]}
FLAGS = f"--every {EVERY} -n exhaustive -n random:k=3 -n historical"


def events(count, seed=0, delay=0):
    """(src, dst, time, partition) in order of arrival, each delayed by up to `delay`."""
    rng = random.Random(seed)
    made = [(rng.randrange(20), int(rng.paretovariate(0.7)) % 50, at // 3, rng.randrange(4)) for at in range(count)]
    return sorted(made, key=lambda event: event[2] + rng.uniform(0, delay))


def as_json(sent):
    return [(partition, json.dumps({"src": src, "dst": dst, "time": at})) for src, dst, at, partition in sent]


def as_table(sent):
    return pa.table({name: [event[at] for event in sent] for at, name in enumerate(["src", "dst", "time"])})


def replay(sent, until):
    """The lines of the intervals that end by `until`. Equal times go by partition, and then by offset."""
    report = edgetide.evaluate(as_table(sorted(sent, key=lambda event: event[2:])), test_from=0, **PLAN).to_dict()
    shared = {"format": 1, "time_unit": None, "late": 0}
    lines = [
        shared | {"model": result["model"], "negatives": result["negatives"]} | interval
        for result in report["results"]
        for interval in result["intervals"]
    ]
    return sorted((line for line in lines if line["end"] <= until), key=lambda line: line["start"])


def eventually(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Streams:
    """Runs the command in one folder."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, arguments, before="", **pipes):
        command = ["sh", "-c", f'{before} exec "$@"', "sh", sys.executable, "-m", "edgetide", "stream"]
        self.started.append(subprocess.Popen(command + arguments.split(), cwd=self.folder, text=True, **pipes))
        return self.started[-1]

    def run(self, arguments, status=0, before=""):
        process = self.start(arguments, before, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        printed, said = process.communicate(timeout=120)
        assert process.returncode == status, said
        return [json.loads(line) for line in printed.splitlines()], said

    def lines(self, name="out.jsonl"):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@pytest.fixture
def streams(tmp_path):
    running = Streams(tmp_path)
    yield running
    for process in running.started:
        process.kill()
        process.wait()


def test_four_partitions_shuffled_within_the_lateness_equal_the_replay(broker, streams):
    topic, results, sent = broker.topic(4), broker.topic(1), events(6000, delay=30)
    nested = [(p, json.dumps({"by": {"id": s}, "on": {"id": d}, "at": t}, indent=1)) for s, d, t, p in sent]
    broker.send(topic, nested)
    columns, sinks = "--src by.id --dst on.id --time at", f"--out - --out {broker.url(results)}"
    lines, _ = streams.run(f"{broker.url(topic)} {FLAGS} {columns} --lateness 30 --drain {sinks} --kafka group.id=mine")
    assert len(lines) > 800 and lines == replay(sent, 1999 - 30)
    keys, values = zip(*broker.read(results), strict=True)
    assert [json.loads(value) for value in values] == lines
    assert [json.loads(key) for key in keys] == [
        {k: line[k] for k in ("model", "negatives", "start")} for line in lines
    ]
    assert broker.committed(topic, 4, "mine") == [sum(event[3] == at for event in sent) for at in range(4)]


def test_messages_of_arrow_equal_the_replay(broker, streams):
    topic, sent = broker.topic(4), events(3000)
    for first in range(0, 3000, 500):
        for partition in range(4):
            table = as_table([event for event in sent[first : first + 500] if event[3] == partition])
            payload = pa.BufferOutputStream()
            with (pa.ipc.new_stream if partition else pa.ipc.new_file)(payload, table.schema) as writer:
                writer.write(table)
            whole = payload.getvalue().to_pybytes()
            broker.send(topic, [(partition, whole[:-90])] * (first == 500) + [(partition, whole)])
    lines, said = streams.run(f"{broker.url(topic)} {FLAGS} --drain --on-bad-record skip")
    assert lines == replay(sent, 999) and "4 bad records" in said


def test_kills_an_outage_and_a_full_disk_change_nothing(broker, streams):
    topic, results, sent, rng = broker.topic(4), broker.topic(1), events(10_000, 1, delay=60), random.Random(0)
    messages = as_json(sent)
    messages[50::400] = [(partition, payload[:12]) for partition, payload in messages[50::400]]
    common = f"{broker.url(topic)} {FLAGS} --lateness 30 --on-bad-record skip"
    sinks = f"--out out.jsonl --out {broker.url(results)} --predictions top.jsonl --top 1 --bad-records bad.jsonl"
    command, sizes = f"{common} {sinks} --checkpoint state --checkpoint-every 50ms", set()
    for kill in range(50):
        process = streams.start(f"{command} --workers {1 + kill % 3}", stderr=subprocess.DEVNULL)
        broker.send(topic, messages[200 * kill : 200 * (kill + 1)])
        if kill == 25:
            eventually(lambda: streams.lines() and streams.lines()[-1]["end"] > 1660)
            broker.process.send_signal(signal.SIGSTOP)
            time.sleep(12)
            broker.process.send_signal(signal.SIGCONT)
        time.sleep(rng.uniform(0, 1))
        assert process.poll() is None
        process.kill()
        process.wait()
        sizes.add(len(streams.lines()))
        if kill == 30:
            broker.process.send_signal(signal.SIGSTOP)
            waiting = streams.start(f"{command} --drain", stderr=subprocess.PIPE)
            assert any("waiting for it" in line for line in waiting.stderr)
            broker.process.send_signal(signal.SIGCONT)
            assert waiting.wait(60) == 0
        if kill == 40:
            assert "File too large" in streams.run(f"{command} --drain", 1, "ulimit -f 1;")[1]
    streams.run(f"{command} --drain")
    assert len(sizes) > 5

    streams.run(f"{common} --drain --out out2.jsonl --predictions top2.jsonl --top 1 --bad-records bad2.jsonl")
    assert streams.lines() == streams.lines("out2.jsonl") and streams.lines()[-1]["late"] > 0
    assert streams.lines("top.jsonl") == streams.lines("top2.jsonl")
    bad, unbroken = (sorted(streams.lines(name), key=str) for name in ("bad.jsonl", "bad2.jsonl"))
    assert bad == unbroken and len(bad) == 25
    sent_out = set(broker.read(results))
    assert len(dict(sent_out)) == len(sent_out)
    assert sorted((json.loads(value) for _, value in sent_out), key=str) == sorted(streams.lines(), key=str)


def test_a_truncated_message_fails_with_its_offset_and_can_then_be_skipped(broker, streams):
    topic, sent = broker.topic(1), [(*event[:3], 0) for event in events(600)]
    messages = as_json(sent)
    broker.send(topic, [*messages[:300], (0, '{"src": 1, "d'), (0, None), *messages[300:]])
    command = f"{broker.url(topic)} {FLAGS} --drain --checkpoint state --out out.jsonl"
    assert "partition 0: offset 300" in streams.run(command, 1)[1]
    assert streams.lines() == replay(sent, 99)
    [kept] = [json.loads(line) for line in streams.run(f"{command} --on-bad-record skip")[1].split("\n") if "{" in line]
    assert (kept["partition"], kept["offset"], kept["record"]) == (0, 300, '{"src": 1, "d')
    assert streams.lines() == replay(sent, 199)


def test_an_empty_partition_beside_a_lagging_one_closes_nothing_early(broker, streams):
    topic, port = broker.topic(3), free_port()
    sent = [(*event[:3], at % 2) for at, event in enumerate(events(1800))]
    early, held = [e for e in sent if e[3] == 0 or e[2] < 100], [e for e in sent if e[3] == 1 and e[2] >= 100]
    broker.send(topic, as_json(early))
    command = f"{broker.url(topic)} {FLAGS} --idle 3s --out out.jsonl --checkpoint state --prometheus {port}"
    process = streams.start(command)
    # The lagging partition keeps trickling, so only the empty one goes idle.
    while not streams.lines():
        broker.send(topic, as_json([held.pop(0)]))
        time.sleep(0.5)
    assert streams.lines()[-1]["end"] <= held[0][2]
    page = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'edgetide_lag_records{partition="2"} 0' in page
    broker.send(topic, as_json(held))
    eventually(lambda: streams.lines() == replay(sent, 599))
    process.kill()
    process.wait()

    # The idle partition wakes up behind the others. A restart must close the intervals as before.
    broker.send(topic, as_json([(1, 2, 5, 2)]))
    assert "1 late" in streams.run(f"{broker.url(topic)} {FLAGS} --out out.jsonl --checkpoint state --drain")[1]
    assert streams.lines() == replay(sent, 599)


def test_a_stream_starts_where_it_is_told_to_and_keeps_that_place(broker, streams):
    topic, sent = broker.topic(1), [(*event[:3], 0) for event in events(900)]
    # This broker tells a topic's end rightly only after a batch of one.
    broker.send(topic, as_json(sent[:299]))
    broker.send(topic, as_json(sent[299:300]))
    latest = f"{broker.url(topic)} {FLAGS} --from latest --checkpoint state --drain"
    assert streams.run(latest)[0] == []
    broker.send(topic, as_json(sent[300:]))
    assert streams.run(latest)[0] == replay(sent[300:], 299)


def test_expired_offsets_are_an_error(streams):
    # librdkafka's own mock cluster keeps only the last few megabytes of a partition.
    producer = Producer({"test.mock.num.brokers": 1})
    [mock] = producer.list_topics(timeout=30).brokers.values()
    command = f"kafka://{mock.host}:{mock.port}/short --every 5 --drain --checkpoint state"
    for status, padding in (0, 0), (1, 500_000):
        for at in range(30):
            producer.produce("short", json.dumps({"src": 1, "dst": 2, "time": at}) + " " * padding, partition=0)
            producer.flush(30)
        said = streams.run(command, status)[1]
    assert "partition 0 is needed from offset 30" in said and "expired" in said


def test_secrets_are_never_printed_or_stored(broker, streams, tmp_path):
    topic = broker.topic(1)
    broker.send(topic, as_json([(*event[:3], 0) for event in events(100)]))
    (tmp_path / "client.properties").write_text("# Ours\nsasl.username = me\nsasl.password = hunter2\n")
    command = f"{broker.url(topic)} --every 5 --drain --kafka-config client.properties"
    said = streams.run(f"{command} --checkpoint state --kafka ssl.key.password=hunter3")[1]
    for wrong, status in ("sasl.pasword=hunter4", 2), ("hunter5", 2), ("security.protocol=sasl_ssl", 1):
        said += streams.run(f"{command} --kafka sasl.mechanism=SCRAM-SHA-256 --kafka {wrong}", status)[1]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    assert "sasl.pasword" in said and "TLS" in said and "hunter" not in said and b"hunter" not in stored


def test_tls_is_spoken_when_the_properties_ask_for_it(streams, tmp_path):
    subject = "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    make = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem {subject}"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    trust = {"security.protocol": "ssl", "ssl.ca.location": str(tmp_path / "cert.pem")}
    with Broker(Front(tls=context), trust) as secured:
        topic, sent = secured.topic(1), [(*event[:3], 0) for event in events(300)]
        secured.send(topic, as_json(sent))
        properties = " ".join(f"--kafka {key}={value}" for key, value in trust.items())
        assert streams.run(f"{secured.url(topic)} {FLAGS} --drain {properties}")[0] == replay(sent, 99)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_sources_and_sinks_log_in_and_a_wrong_password_is_named(streams, tmp_path, mechanism):
    login = {"security.protocol": "sasl_plaintext", "sasl.mechanism": mechanism, "sasl.username": "me"}
    with Broker(Front(account=("me", "a =b#c")), login | {"sasl.password": "a =b#c"}) as secured:
        topic, results, sent = secured.topic(1), secured.topic(1), [(*event[:3], 0) for event in events(300)]
        secured.send(topic, as_json(sent))
        lines = "".join(f"{key}={value}\n" for key, value in login.items())
        (tmp_path / "client.properties").write_text(f"{lines}sasl.password=a =b#c\n")
        command = f"{secured.url(topic)} {FLAGS} --drain --kafka-config client.properties"
        streams.run(f"{command} --out {secured.url(results)}")
        assert [json.loads(value) for _, value in secured.read(results)] == replay(sent, 99)
        said = streams.run(f"{command} --kafka sasl.password=hunter2", 1)[1]
        assert "Invalid username or password" in said and "hunter" not in said


def test_a_stream_starts_at_the_first_messages_of_a_date(streams):
    # 2024-01-01 00:00 UTC. The last partition has no message that late.
    new_year, sent = 1_704_067_200_000, [(*event[:3], at % 2) for at, event in enumerate(events(900))]
    front = Front(timestamps=[[new_year - 1] * 150 + [new_year] * 300] * 2 + [[new_year - 1]])
    with Broker(front) as dated:
        topic = dated.topic(3)
        dated.send(topic, as_json([*sent[:300], (1, 2, 150, 2)]), timestamp=new_year - 1)
        dated.send(topic, as_json(sent[300:]), timestamp=new_year)
        for date in "2024-01-01", "2024-01-01T01:00:00+01:00":
            assert streams.run(f"{dated.url(topic)} {FLAGS} --from {date} --drain")[0] == replay(sent[300:], 299)


def test_a_partition_far_ahead_is_paused_until_the_others_go_idle(broker, streams):
    topic, port, count = broker.topic(8), free_port(), 3_000_000
    rows = np.arange(count)
    table = pa.table({"src": rows % 97, "dst": rows * 7 % 101, "time": rows // 1000})
    for batch in table.to_batches(25_000):
        payload = pa.BufferOutputStream()
        with pa.ipc.new_stream(payload, table.schema) as writer:
            writer.write(batch)
        broker.send(topic, [(0, payload.getvalue().to_pybytes())])
    streams.start(f"{broker.url(topic)} --every 100 -m frequency --idle 4s --out out.jsonl --prometheus {port}")
    waiting = []
    while not streams.lines():
        with contextlib.suppress(OSError):
            page = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
            waiting.append(int(page.split("\nedgetide_waiting_events ")[1].split()[0]))
        time.sleep(0.1)
    assert 0 < max(waiting) < count * 0.7
    [result] = edgetide.evaluate(table, "frequency", every=100, test_from=0).to_dict()["results"]
    eventually(lambda: [line["all"] for line in streams.lines()] == [one["all"] for one in result["intervals"][:-1]])
