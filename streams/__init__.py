"""Events in, results out: Faust agents, batch handlers, sending, replay and training jobs."""
