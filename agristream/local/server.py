"""A server that commands share: the first in starts it, and the last one out stops it.

All state is in file locks, which the kernel releases however a process ends:

    turn     held by whoever is starting or stopping the server
    users    shared by every command that needs the server
    running  inherited by the server, and by nothing else

The server has a session of its own, so killing a command's process group leaves it to the others.
Beside it waits a watcher (this module, run as a program) in case the last user is killed.
"""

import fcntl
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from schemas.errors import ServiceError

_START_SECONDS = 300  # recovery after a crash can be slow
_STOP_SECONDS = 60
_PORTS = range(20_000, 32_000)  # below those that the kernel gives to outgoing connections


class Server:
    def __init__(self, folder: Path, stop_signal: int) -> None:
        self.folder, self._stop_signal = folder, stop_signal
        self.log = folder / "server.log"
        self._children: list[subprocess.Popen[bytes]] = []

    @contextmanager
    def using(self) -> Iterator[None]:
        try:
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            (self.folder / "turn").touch()
        except OSError as error:
            raise ServiceError(
                f"cannot write to {self.folder} ({error.strerror}): set AGRISTREAM_HOME"
            ) from None
        try:
            with self._holding("users", fcntl.LOCK_SH):
                yield
        finally:
            self.stop_if_unused()

    def ensure(self, start: Callable[[], None], ready: Callable[[], bool]) -> None:
        """Have the server running and ready. `start` prepares it and calls `launch`."""
        with self._holding("turn", fcntl.LOCK_EX):
            if not self.running:
                start()
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if not self.running or time.monotonic() > deadline:
                lines = self.log.read_text(errors="replace").splitlines()
                last = "\n".join([line for line in lines if not line.startswith("\t")][-5:])
                raise ServiceError(f"{self.folder.name} did not start. {self.log} ends:\n{last}")
            time.sleep(0.03)

    def launch(self, command: Sequence[str | Path], **options: Any) -> None:
        detached: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True}
        with self._holding("running", fcntl.LOCK_EX) as running, self.log.open("ab") as log:
            detached |= {"stdout": log, "stderr": log}
            server = subprocess.Popen(command, pass_fds=[running.fileno()], **detached, **options)
            (self.folder / "pid").write_text(str(server.pid))
            # -P keeps the current folder, with whatever `models.py` it holds, off the import path.
            watch = [
                sys.executable,
                "-P",
                "-m",
                __name__,
                str(self.folder),
                str(int(self._stop_signal)),
            ]
            self._children += [server, subprocess.Popen(watch, cwd="/", **detached)]

    @property
    def running(self) -> bool:
        return self._is_held("running", fcntl.LOCK_SH)

    @property
    def pid(self) -> int:
        return int((self.folder / "pid").read_text())

    @property
    def wanted(self) -> bool:
        return self._is_held("users", fcntl.LOCK_EX)

    def port(self, name: str = "port") -> int | None:
        try:
            return int((self.folder / name).read_text())
        except FileNotFoundError, ValueError:
            return None

    def choose_port(self, name: str = "port", other_than: int | None = None) -> int:
        """The one from last time, so that clients find the server again, unless it is taken."""
        for port in (self.port(name), *random.SystemRandom().sample(_PORTS, 100)):
            if port and port != other_than and _is_free(port):
                (self.folder / name).write_text(str(port))
                return port
        raise ServiceError("found no free port on 127.0.0.1")

    def stop_if_unused(self) -> None:
        with suppress(FileNotFoundError), self._holding("turn", fcntl.LOCK_EX):
            if self.wanted:
                return
            for stop in (self._stop_signal, signal.SIGKILL):
                if self.running:
                    with suppress(ProcessLookupError):
                        os.kill(self.pid, stop)
                deadline = time.monotonic() + _STOP_SECONDS
                while self.running and time.monotonic() < deadline:
                    time.sleep(0.01)
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)

    def watch(self) -> None:
        with suppress(FileNotFoundError):
            while self.running:
                with self._holding("users", fcntl.LOCK_EX):
                    pass
                self.stop_if_unused()

    @contextmanager
    def _holding(self, name: str, mode: int) -> Iterator[IO[bytes]]:
        with (self.folder / name).open("ab") as file:
            fcntl.flock(file, mode)
            yield file

    def _is_held(self, name: str, against: int) -> bool:
        try:
            with (self.folder / name).open("rb") as file:
                fcntl.flock(file, against | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError, NotADirectoryError:
            pass
        return False


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    Server(Path(sys.argv[1]), int(sys.argv[2])).watch()
