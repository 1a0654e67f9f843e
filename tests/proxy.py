"""Stands between a worker and PostgreSQL, to strike at an exact point of their conversation."""

import select
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from psycopg.conninfo import conninfo_to_dict, make_conninfo

BATCH = b"UPDATE offsets SET next_offset"  # the last statement before a batch commits


@dataclass
class Trap:
    """Springs once, on a `request` that follows `after`; or, given `reply`, on such an answer."""

    request: bytes
    after: bytes = b""
    reply: bytes | None = None
    action: object = lambda: None
    then: str = "cut"  # or "pass", or "half" to leave the server's side open
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, url):
        self._server = ("127.0.0.1", int(conninfo_to_dict(url)["port"]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = make_conninfo(url, port=self._listener.getsockname()[1])
        self._trap, self._down, self._sockets, self._lock = None, False, [], threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def set(self, trap):
        self._trap = trap
        return trap.sprung

    def go_down(self):
        self._down = True
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def come_up(self):
        self._down = False

    def close(self):
        self._sockets.append(self._listener)
        self.go_down()

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            self._sockets += [client, server]
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            before = request = b""
            answered = False
            while not self._down:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(2**20)):
                    return
                if source is client and answered:
                    before, request = request, b""
                answered = source is server
                request += b"" if answered else data
                then = self._spring(before, request, data if answered else None)
                if then == "half":
                    client.shutdown(socket.SHUT_RDWR)
                    server.recv(2**20)
                if then != "pass":
                    return
                (client if answered else server).sendall(data)

    def _spring(self, before, request, reply):
        with self._lock:
            trap = self._trap
            if not (trap and trap.after in before and trap.request in request):
                return "pass"
            if trap.reply is not None and trap.reply not in (reply or b""):
                return "pass"
            self._trap = None
        trap.action()
        trap.sprung.set()
        return trap.then
