"""Brokers on loopback, filled over bare sockets so that the benchmark needs no client library."""

import json
import os
import signal
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from client import Client
from system import LOOPBACK, PATIENCE_SECONDS, Child, Command, output_of, require, unused_ports

# A source's settings, as the API takes them.
Source = dict[str, str]

AWS = {"AWS_ACCESS_KEY_ID": "AKIAEXAMPLE", "AWS_SECRET_ACCESS_KEY": "none", "AWS_EC2_METADATA_DISABLED": "true"}


def _connect(port: int) -> socket.socket:
    return socket.create_connection((LOOPBACK, port), timeout=PATIENCE_SECONDS)


@contextmanager
def _server(command: Command, port: int, home: Path, **variables: str) -> Iterator[None]:
    def is_open() -> bool:
        with _connect(port):
            return True

    with Child(command, signal.SIGTERM, cwd=home, env={**os.environ, **variables}) as server:
        server.wait_until_ready(is_open)
        yield


def _exchange(connection: socket.socket, sent: bytes, awaited: bytes) -> None:
    connection.sendall(sent)
    answer = b""
    while awaited not in answer:
        more = connection.recv(65536)
        require(more, f"the broker hung up after {answer[-300:]!r}")
        answer += more


@contextmanager
def redis(home: Path, bodies: Sequence[bytes], kind: str) -> Iterator[Source]:
    """`kind` is `stream` or `list`."""
    [port] = unused_ports(1)
    start = [b"XADD", b"jobs", b"*", b"body"] if kind == "stream" else [b"LPUSH", b"jobs"]
    with (home / "commands").open("wb") as commands:
        for body in bodies:
            words = [*start, body]
            commands.write(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
    with _server(["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", ""], port, home):
        output_of(["sh", "-c", f"redis-cli -h {LOOPBACK} -p {port} --pipe < commands"], cwd=home)
        body_field = {"body_field": "body"} if kind == "stream" else {}
        yield {"provider": "redis", "url": f"redis://{LOOPBACK}:{port}", kind: "jobs", **body_field}


@contextmanager
def nats(home: Path, bodies: Sequence[bytes]) -> Iterator[Source]:
    [port] = unused_ports(1)
    config = json.dumps({"name": "JOBS", "subjects": ["jobs"]}).encode()
    create = b"PUB $JS.API.STREAM.CREATE.JOBS answers %d\r\n%s\r\n" % (len(config), config)
    with _server(["nats-server", "-a", LOOPBACK, "-p", str(port), "-js", "-sd", home], port, home):
        with _connect(port) as connection:
            _exchange(connection, b'CONNECT {"verbose":false}\r\nSUB answers 1\r\n' + create, b"stream_create_response")
            for start in range(0, len(bodies), 1000):
                *most, last = bodies[start : start + 1000]
                sent = b"".join(b"PUB jobs %d\r\n%s\r\n" % (len(body), body) for body in most)
                _exchange(connection, sent + b"PUB jobs answers %d\r\n%s\r\nPONG\r\n" % (len(last), last), b'"seq"')
        yield {"provider": "nats", "url": f"nats://{LOOPBACK}:{port}", "stream": "JOBS"}


def _frame(kind: int, channel: int, payload: bytes) -> bytes:
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def _publish_amqp(port: int, bodies: Sequence[bytes]) -> None:
    with _connect(port) as connection:

        def call(channel: int, method: tuple[int, int], arguments: bytes, answer: tuple[int, int]) -> None:
            _exchange(
                connection, _frame(1, channel, struct.pack(">HH", *method) + arguments), struct.pack(">HH", *answer)
            )

        _exchange(connection, b"AMQP\0\0\x09\x01", b"en_US")
        call(0, (10, 11), b"\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US", (10, 30))  # start-ok, tune
        connection.sendall(_frame(1, 0, struct.pack(">HHHIH", 10, 31, 1, 131072, 0)))  # tune-ok
        call(0, (10, 40), b"\x01/\0\0", (10, 41))  # connection.open
        call(1, (20, 10), b"\0", (20, 11))  # channel.open
        call(1, (50, 10), b"\0\0\x04jobs\x02\0\0\0\0", (50, 11))  # queue.declare, durable
        publish = _frame(1, 1, struct.pack(">HH", 60, 40) + b"\0\0\0\x04jobs\0")
        for number, body in enumerate(bodies):
            # Persistent, and with a message id.
            header = struct.pack(">HHQHBB", 60, 0, len(body), 0x1080, 2, 10) + b"%010d" % number
            connection.sendall(publish + _frame(2, 1, header) + _frame(3, 1, body))
        call(1, (50, 10), b"\0\0\x04jobs\x01\0\0\0\0", (50, 11))  # the same, passive: it waits for the queue


@contextmanager
def rabbitmq(home: Path, bodies: Sequence[bytes]) -> Iterator[Source]:
    port, epmd, distribution = unused_ports(3)
    variables = {
        "HOME": str(home),
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": str(epmd),
        "ERL_FLAGS": "+sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_NODE_IP_ADDRESS": LOOPBACK,
        "RABBITMQ_NODE_PORT": str(port),
        "RABBITMQ_DIST_PORT": str(distribution),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "logs"),
    }
    with (
        _server(["epmd", "-address", LOOPBACK, "-port", str(epmd)], epmd, home),
        _server(["/usr/lib/rabbitmq/bin/rabbitmq-server"], port, home, **variables),
    ):
        _publish_amqp(port, bodies)
        yield {"provider": "amqp", "url": f"amqp://guest:guest@{LOOPBACK}:{port}", "queue": "jobs"}


@contextmanager
def moto(home: Path, bodies: Sequence[bytes]) -> Iterator[Source]:
    [port] = unused_ports(1)
    url = f"http://{LOOPBACK}:{port}/123456789012/jobs"
    signature = "AWS4-HMAC-SHA256 Credential=AKIAEXAMPLE/20270101/eu-west-1/sqs/aws4_request, SignedHeaders=host"
    headers = {"Content-Type": "application/x-amz-json-1.0", "Authorization": signature}
    with _server(["moto_server", "--host", LOOPBACK, "--port", str(port)], port, home, **AWS):
        Client(port, {**headers, "X-Amz-Target": "AmazonSQS.CreateQueue"}).post("/", {"QueueName": "jobs"})
        sender = Client(port, {**headers, "X-Amz-Target": "AmazonSQS.SendMessageBatch"})
        for start in range(0, len(bodies), 10):
            batch = enumerate(bodies[start : start + 10])
            entries = [{"Id": str(index), "MessageBody": body.decode()} for index, body in batch]
            sender.post("/", {"QueueUrl": url, "Entries": entries})
        yield {"provider": "sqs", "url": url, "region": "eu-west-1"}
