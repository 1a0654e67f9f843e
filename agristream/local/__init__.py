"""Apache Kafka and PostgreSQL on this machine, with no Docker, inside a home folder."""
