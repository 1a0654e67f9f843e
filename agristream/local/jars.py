"""Apache Kafka's own jars: fetched once by their Maven coordinates, and checked on every start."""

import hashlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agristream.terminal import progress
from schemas.errors import ServiceError

PINS = Path(__file__).with_name("jars.txt")  # written by infra/pin_kafka.py


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def classpath(cache: Path, repository: str | None, pins: Path = PINS) -> list[Path]:
    wanted = dict(line.split() for line in pins.read_text().splitlines())
    paths = {jar: cache / "jars" / "{1}-{2}.jar".format(*jar.split(":")) for jar in wanted}
    missing = [
        jar for jar, path in paths.items() if not path.exists() or sha256(path) != wanted[jar]
    ]
    if missing:
        (cache / "jars").mkdir(parents=True, exist_ok=True)
        with progress("Fetching Apache Kafka", len(missing)) as bar, ThreadPoolExecutor(4) as pool:
            for _ in pool.map(
                lambda jar: _fetch(jar, wanted[jar], paths[jar], repository), missing
            ):
                bar.advance()
    return list(paths.values())


def _fetch(jar: str, checksum: str, path: Path, repository: str | None) -> None:
    from jgo.maven import MavenContext  # needed once

    group, name, version = jar.split(":")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        remotes = {"mirror": repository.rstrip("/")} if repository else None
        maven = MavenContext(repo_cache=Path(folder), remote_repos=remotes, timeout=60)
        try:
            fetched = maven.project(group, name).at_version(version).artifact().resolve()
        except (OSError, RuntimeError) as error:
            raise ServiceError(
                f"cannot fetch {jar} ({type(error).__name__}): name a Maven mirror in "
                "AGRISTREAM_MAVEN_URL, or an existing broker in AGRISTREAM_KAFKA"
            ) from error
        if sha256(fetched) != checksum:
            raise ServiceError(f"{jar} does not have its pinned SHA-256, so it was not used")
        fetched.replace(path)
