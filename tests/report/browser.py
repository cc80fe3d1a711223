"""Headless Chromium, kept off the network."""

import os
import shutil
import subprocess
import tempfile

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars"
)


def chromium(page, *flags):
    """Open a file, and return what the browser prints."""
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [CHROMIUM, *_FLAGS.split(), *as_root, f"--user-data-dir={profile}", *flags]
        done = subprocess.run(
            [*command, page.resolve().as_uri()], capture_output=True, check=True, timeout=120
        )
    return done.stdout.decode()
