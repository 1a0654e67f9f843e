"""What each command does. `agristream.cli` imports these only when one is run."""
