"""Periodic retraining: `triggers` says when, `job` is one training, and `loop` joins them."""
