"""PostgreSQL: migrations, queries, offsets, the outbox and the model registry."""
