"""Events in, results out: Faust agents, batch handlers, sending, replay and training jobs."""

WORKER_THREAD = "agristream-worker"  # starts the name of each thread that a worker runs
