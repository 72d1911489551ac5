"""A relay on loopback that adds what the tests' broker lacks: TLS, SASL, and looking offsets up by time."""

import asyncio
import contextlib
import hashlib
import hmac
import struct
import threading
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from ssl import SSLContext

LIST_OFFSETS, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 2, 17, 18, 36
AUTHENTICATION_FAILED = 58


def plain(message, user, password):
    assert message.decode().split("\0")[1:] == [user, password]
    return b""
    yield


def scram(first, user, password):
    """The server's side of RFC 5802, with SHA-256. It yields its challenge, and returns its last word."""
    bare = first.decode().removeprefix("n,,")
    name, nonce = (part[2:] for part in bare.split(","))
    challenge = f"r={nonce}more,s={b64encode(b'salt').decode()},i=4096"
    last, proof = (yield challenge.encode()).decode().split(",p=")
    salted, signed = hashlib.pbkdf2_hmac("sha256", password.encode(), b"salt", 4096), f"{bare},{challenge},{last}"
    client_key, server_key = (hmac.digest(salted, side, "sha256") for side in (b"Client Key", b"Server Key"))
    signature = hmac.digest(hashlib.sha256(client_key).digest(), signed.encode(), "sha256")
    assert name == user and b64decode(proof) == bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    return b"v=" + b64encode(hmac.digest(server_key, signed.encode(), "sha256"))


def string(text):
    return struct.pack(">h", len(text)) + text


async def frames(reader):
    with contextlib.suppress(asyncio.IncompleteReadError, OSError):
        while True:
            yield await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big"))


def send(writer, frame):
    writer.write(len(frame).to_bytes(4, "big") + frame)


@dataclass
class Front:
    tls: SSLContext | None = None
    # The one user's name and password.
    account: tuple[str, str] | None = None
    # For each partition, its messages' timestamps.
    timestamps: list[list[int]] = field(default_factory=list)

    def serve(self, port):
        """Serves in front of a port, and gives its own."""
        loop = asyncio.new_event_loop()
        started = asyncio.start_server(lambda *client: self.relay(port, *client), "127.0.0.1", 0, ssl=self.tls)
        server = loop.run_until_complete(started)
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return server.sockets[0].getsockname()[1]

    async def relay(self, port, reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
        session = Session(self.account)

        async def answers():
            with contextlib.closing(writer):
                async for frame in frames(inner_reader):
                    send(writer, frame)

        async def requests():
            with contextlib.closing(inner_writer):
                async for frame in frames(reader):
                    key, version, number, client = struct.unpack_from(">hh4sh", frame)
                    body = frame[10 + max(client, 0) :]
                    answer = self.by_time(version, body) if key == LIST_OFFSETS else session.answer(key, version, body)
                    if key not in (API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE) and not session.is_admitted:
                        return
                    send(*((inner_writer, frame) if answer is None else (writer, number + answer)))

        await asyncio.gather(answers(), requests())

    def by_time(self, version, body):
        """Answers a request of one topic, unless it asks for the partitions' ends."""
        assert version >= 6
        # Tags, the replica, the isolation and the count of topics take 7 bytes. The name and a count of partitions follow.
        counted = 8 + body[7]
        asked = [struct.unpack_from(">i4xq", body, counted + 17 * at) for at in range(body[counted - 1] - 1)]
        if asked[0][1] < 0:
            return None
        found = b""
        for partition, time in asked:
            later = [(own, offset) for offset, own in enumerate(self.timestamps[partition]) if own >= time]
            found += struct.pack(">ihqqix", partition, 0, *next(iter(later), (-1, -1)), -1)
        return bytes(5) + body[6:counted] + found + bytes(2)


class Session:
    """One connection's authentication."""

    def __init__(self, account):
        self.account, self.is_admitted, self.mechanism, self.exchange = account, account is None, None, None

    def answer(self, key, version, body):
        if key == SASL_HANDSHAKE:
            self.mechanism = {b"PLAIN": plain, b"SCRAM-SHA-256": scram}[body[2:]]
            return struct.pack(">hi", 0, 1) + body
        if key != SASL_AUTHENTICATE:
            return None
        error, reply = 0, b""
        try:
            message = body[4:] if self.exchange else None
            self.exchange = self.exchange or self.mechanism(body[4:], *self.account)
            reply = self.exchange.send(message)
        except StopIteration as done:
            self.is_admitted, reply = True, done.value
        except AssertionError:
            error = AUTHENTICATION_FAILED
        refusal = string(b"Authentication failed: Invalid username or password" if error else b"")
        return struct.pack(">h", error) + refusal + struct.pack(">i", len(reply)) + reply + bytes(8 * version)
