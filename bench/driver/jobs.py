"""A running MPI job that measures one case at a time, and sleeps in between (see harness.h)."""
import os
import select
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from .libraries import Failure, environment

GRACE_SECONDS = 3


class Job:
    def __init__(self, command: list[str], ranks: int, limit: float) -> None:
        self.limit = limit
        self.unread = b""
        self.folder = tempfile.TemporaryDirectory(prefix="ch3rma-bench.")
        self.errors = Path(self.folder.name, "errors")
        self.pipes: list[int] = []
        for rank in range(ranks):
            os.mkfifo(f"{self.folder.name}/{rank}")
            self.pipes.append(os.open(f"{self.folder.name}/{rank}", os.O_RDWR))
        with self.errors.open("wb") as errors:
            self.process = subprocess.Popen(
                [*command, "--serve", self.folder.name], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                stderr=errors, cwd=self.folder.name, env=environment(), start_new_session=True)

    def await_ready(self) -> None:
        self._line_after("ready")

    def measure(self, case: str) -> float:
        for pipe in self.pipes:
            os.write(pipe, f"{case}\n".encode())
        return float(self._line_after(f"{case}\t"))

    def _line_after(self, start: str) -> str:
        assert self.process.stdout is not None
        deadline = time.monotonic() + self.limit
        while True:
            while b"\n" in self.unread:
                line, self.unread = self.unread.split(b"\n", 1)
                if line.startswith(start.encode()):
                    return line[len(start):].decode()
            if not select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Failure(f"no answer in {self.limit:g} s")
            more = os.read(self.process.stdout.fileno(), 4096)
            if not more:
                said = self.errors.read_text(errors="replace").splitlines()
                raise Failure(next((text[:160] for text in said if text.strip("-= ")), "the job ended"))
            self.unread += more

    def release(self) -> None:
        """Lets the job run to its end."""
        while self.pipes:
            os.close(self.pipes.pop())

    def close(self) -> None:
        """A launcher ends its ranks on SIGTERM, so SIGKILL comes last."""
        self.release()
        for ending in (signal.SIGTERM, signal.SIGKILL):
            try:
                self.process.communicate(timeout=GRACE_SECONDS)
                break
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(self.process.pid, ending)
        self.process.wait()
        self.folder.cleanup()
