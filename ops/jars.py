"""Apache Kafka's own jars, fetched through Maven once and kept in the user's cache folder."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ops.server import LOG_TAIL, LaunchError, require

POM = Path(__file__).with_name("pom.xml")


def kafka_jars() -> Path:
    """The folder of jars. It is named after the pom, so a new version gets a new folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "freshrec"
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.is_dir():
        _fetch(jars)
    return jars


def _fetch(jars: Path) -> None:
    maven = require("mvn", apt="maven", brew="maven")
    print(f"Fetching Apache Kafka into {jars}, once.", file=sys.stderr)
    jars.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        shutil.copy(POM, scratch)
        fetched = Path(scratch, "jars")
        command = [maven, "-B", "-q", "dependency:copy-dependencies", f"-DoutputDirectory={fetched}"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise LaunchError(f"Maven could not fetch Kafka:\n{(done.stdout + done.stderr)[-LOG_TAIL:]}")
        try:
            fetched.rename(jars)  # so that nobody sees a half-filled folder
        except OSError:
            if not jars.is_dir():  # otherwise another launcher got there first
                raise
