"""A real Dask scheduler and workers, each in a process of its own, all on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
ROOT = Path(__file__).parents[3]


def free_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


class LocalCluster:
    def __enter__(self):
        self._scratch, self._processes = tempfile.TemporaryDirectory(), []
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", str(port))
        try:
            self.client = Client(self.address, timeout=120, set_as_default=False)
        except BaseException:
            self._end()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.client.close()
        finally:
            self._end()

    def add(self, count, *flags, **environment):
        """Start single-threaded workers, and wait until they have joined."""
        flags = ["--no-nanny", "--nthreads", "1", "--memory-limit", "0", *flags]
        new = [self._start("worker", self.address, *flags, **environment) for _ in range(count)]
        self.until(lambda: {worker.pid for worker in new} <= self._pids())
        return new

    def kill(self, worker):
        worker.kill()
        worker.wait()
        self.until(lambda: worker.pid not in self._pids())

    def _pids(self):
        found = self.client.run(os.getpid, on_error="return").values()
        return {pid for pid in found if isinstance(pid, int)}

    def until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline, "the cluster did not get there"
            time.sleep(0.05)

    def _start(self, role, *arguments, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.endswith("_API_KEY")}
        own = {"PYTHONPATH": str(ROOT), "TMPDIR": self._scratch.name, **environment}
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
        with open(Path(self._scratch.name, "log"), "ab") as log:
            process = subprocess.Popen(
                command, env=inherited | own, cwd=self._scratch.name, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def _end(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self._scratch.cleanup()
