"""The HTTP API. `server` runs `app`, whose `routes` reach Kafka and PostgreSQL by `backend`."""
