"""The front door: command line, settings, local services and the demo."""
