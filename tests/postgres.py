"""A real PostgreSQL on loopback, in a folder of its own, that asks for a password."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

INITDB = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
PASSWORD = "hush-hush-7"


@contextmanager
def postgres():
    """Gives the server's URL, up to the database's name."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)

        def run(program, *arguments):
            command = [Path(INITDB).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        run(
            "initdb",
            "-U",
            "ann",
            "--pwfile=password",
            "-A",
            "md5",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        )
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c timezone=UTC"
        run("pg_ctl", "-o", settings, "-l", "log", "-w", "start")
        try:
            yield f"postgresql://ann:{PASSWORD}@127.0.0.1:{port}/"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
