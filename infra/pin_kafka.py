"""Rewrite the pinned jars for a Kafka version: `python infra/pin_kafka.py 4.3.2`. Needs `mvn`."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from agristream.local.jars import PINS, sha256

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>agristream</groupId><artifactId>broker</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
<version>{version}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId>
<version>1.7.36</version></dependency>
</dependencies></project>"""
_LISTED = re.compile(r"(\S+?):(\S+?):jar:(\S+?):\w+:(\S+\.jar)")


def main(version: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(_POM.format(version=version))
        options = ["-DoutputFile=jars", "-DoutputAbsoluteArtifactFilename=true"]
        command = ["mvn", "--quiet", "--batch-mode", "--strict-checksums", "dependency:list"]
        subprocess.run([*command, *options], cwd=folder, check=True)
        jars = sorted(_LISTED.findall(Path(folder, "jars").read_text()))
    PINS.write_text("".join(f"{':'.join(jar)} {sha256(Path(path))}\n" for *jar, path in jars))


if __name__ == "__main__":
    main(sys.argv[1])
