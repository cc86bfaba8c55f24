"""A test double of adbd, the device's end of adb, for the real adb server to connect to.

A packet is six little-endian words (command, two arguments, the payload's length, its sum, and the
command inverted) and then the payload. The one service is `shell,v2,raw:COMMAND`, whose stream
is cut into frames of a one-byte kind and a four-byte length. Commands run on this machine.
"""

import contextlib
import itertools
import os
import signal
import socket
import struct
import subprocess
import threading

VERSION = 0x01000001
MOST_PAYLOAD = 256 << 10
STDIN, STDOUT, STDERR, EXIT, CLOSE_STDIN = range(5)


def start_thread(body, *args):
    def quietly():
        with contextlib.suppress(OSError):
            body(*args)

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread


class Shell:
    """One open stream, and the process behind it."""

    def __init__(self, device, ids, command):
        self.device, self.ids = device, ids
        self.pending = b""
        self.may_write = threading.Semaphore()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", command],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=device.env,
            cwd="/",
            start_new_session=True,
        )
        start_thread(self.run)

    def write(self, kind, data):
        """Each write must be acknowledged before the next."""
        self.may_write.acquire()
        self.device.send(b"WRTE", *self.ids, struct.pack("<BI", kind, len(data)) + data)

    def relay(self, pipe, kind):
        while data := os.read(pipe.fileno(), 1 << 16):
            self.write(kind, data)

    def run(self):
        errors = start_thread(self.relay, self.process.stderr, STDERR)
        self.relay(self.process.stdout, STDOUT)
        errors.join()
        status = self.process.wait()
        self.write(EXIT, bytes([status if status >= 0 else 128 - status]))
        self.device.send(b"CLSE", *self.ids)

    def receive(self, data):
        self.pending += data
        while len(self.pending) >= 5:
            kind, length = struct.unpack_from("<BI", self.pending)
            if len(self.pending) < 5 + length:
                return
            frame, self.pending = self.pending[5 : 5 + length], self.pending[5 + length :]
            with contextlib.suppress(OSError, ValueError):
                if kind == STDIN:
                    self.process.stdin.write(frame)
                    self.process.stdin.flush()
                elif kind == CLOSE_STDIN:
                    self.process.stdin.close()

    def hang_up(self):
        """As adbd does: the streams close, and the first process alone gets a SIGHUP."""
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.process.send_signal(signal.SIGHUP)


class AdbDevice:
    """Listens on loopback for one connection. Unless `authorised`, it asks for a key for ever."""

    def __init__(self, env, authorised=True):
        self.env, self.authorised = env, authorised
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.serial = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.link = None
        self.lock = threading.Lock()
        self.shells = {}
        self.ids = itertools.count(1)
        start_thread(self.serve)

    def send(self, command, first, second, payload=b""):
        word = int.from_bytes(command, "little")
        head = struct.pack(
            "<6I", word, first, second, len(payload), sum(payload), word ^ 0xFFFFFFFF
        )
        with self.lock:
            self.link.sendall(head + payload)

    def serve(self):
        self.link, _ = self.listener.accept()
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.link.makefile("rb") as incoming:
            while len(head := incoming.read(24)) == 24:
                command, theirs, ours, length = struct.unpack_from("<4s3I", head)
                self.handle(command, theirs, ours, incoming.read(length))

    def handle(self, command, theirs, ours, payload):
        token, public_key = 1, 3
        if command == b"CNXN" and self.authorised:
            self.send(
                b"CNXN", VERSION, MOST_PAYLOAD, b"device::ro.product.model=double;features=shell_v2"
            )
        elif command == b"CNXN" or (command == b"AUTH" and theirs != public_key):
            self.send(b"AUTH", token, 0, os.urandom(20))
        elif command == b"OPEN":
            self.open(theirs, payload.rstrip(b"\0").decode())
        elif shell := self.shells.get(ours):
            if command == b"OKAY":
                shell.may_write.release()
            elif command == b"WRTE":
                shell.receive(payload)
                self.send(b"OKAY", ours, theirs)
            elif command == b"CLSE":
                self.shells.pop(ours).hang_up()

    def open(self, theirs, request):
        service, _, command = request.partition(":")
        if not {"shell", "v2", "raw"} <= set(service.split(",")):
            self.send(b"CLSE", 0, theirs)
            return
        ours = next(self.ids)
        self.send(b"OKAY", ours, theirs)
        self.shells[ours] = Shell(self, (ours, theirs), command)

    def unplug(self):
        self.listener.close()
        if self.link:
            with contextlib.suppress(OSError):
                self.link.shutdown(socket.SHUT_RDWR)
            self.link.close()
        for shell in list(self.shells.values()):
            shell.hang_up()
