"""Gives a mock Kafka broker what it lacks: another address than 127.0.0.1, TLS and SASL.

Usage: kafka_front.py HOST PORT PASSWORD [CERTIFICATE KEY]. The broker is at 127.0.0.1 on the same port.
HOST must be nine characters long, so that it can replace that address in the broker's answers.
"""

import asyncio
import base64
import hashlib
import hmac
import ssl
import struct
import sys

API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE, AUTHENTICATION_FAILED = 18, 17, 36, 58
SALT, ROUNDS = b"salt", 4096
host, port, password, *certificate = sys.argv[1:]


class Sasl:
    """The server's side of PLAIN or SCRAM. It takes any user name."""

    def __init__(self, mechanism: str) -> None:
        self.mechanism, self.exchange, self.is_done = mechanism, b"", False

    def answer(self, message: bytes) -> bytes | None:
        if self.mechanism == "PLAIN":
            self.is_done = message.split(b"\0")[2] == password.encode()
            return b"" if self.is_done else None
        if not self.exchange:
            bare = message.split(b",", 2)[2]
            challenge = b"%sx,s=%s,i=%d" % (bare.split(b",")[1], base64.b64encode(SALT), ROUNDS)
            self.exchange = bare + b"," + challenge
            return challenge
        digest = self.mechanism.removeprefix("SCRAM-").replace("-", "").lower()
        unproven, proof = message.split(b",p=")
        signed = self.exchange + b"," + unproven
        salted = hashlib.pbkdf2_hmac(digest, password.encode(), SALT, ROUNDS)
        key = hmac.digest(salted, b"Client Key", digest)
        signature = hmac.digest(hashlib.new(digest, key).digest(), signed, digest)
        self.is_done = base64.b64decode(proof) == bytes(a ^ b for a, b in zip(key, signature))
        verifier = hmac.digest(hmac.digest(salted, b"Server Key", digest), signed, digest)
        return b"v=" + base64.b64encode(verifier) if self.is_done else None


async def read_frame(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    from_broker, to_broker = await asyncio.open_connection("127.0.0.1", port)
    sasl = Sasl("")
    try:
        while True:
            request = await read_frame(reader)
            api, _, correlation, client_length = struct.unpack_from(">hh4sh", request)
            body = request[10 + client_length :]
            if api == SASL_HANDSHAKE:
                sasl = Sasl(body[2:].decode())
                response = correlation + struct.pack(">hi", 0, 1) + body
            elif api == SASL_AUTHENTICATE:
                answer = sasl.answer(body[4:])
                response = correlation + struct.pack(">hh", AUTHENTICATION_FAILED * (answer is None), -1) + sized(answer or b"")
            elif api == API_VERSIONS or sasl.is_done:
                to_broker.write(sized(request))
                response = (await read_frame(from_broker)).replace(b"127.0.0.1", host.encode())
                if api == API_VERSIONS and response[4:6] == b"\0\0":
                    added = struct.pack(">i6h", int.from_bytes(response[6:10]) + 2, SASL_HANDSHAKE, 1, 1, SASL_AUTHENTICATE, 0, 0)
                    response = response[:6] + added + response[10:]
            else:
                return
            writer.write(sized(response))
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()
        to_broker.close()


async def main() -> None:
    context = None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
    server = await asyncio.start_server(serve, host, port, ssl=context)
    print("listening", flush=True)
    await server.serve_forever()


asyncio.run(main())
