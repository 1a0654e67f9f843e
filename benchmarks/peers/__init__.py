"""The peers of `make bench`. They run in an environment of their own: `requirements.txt`."""
