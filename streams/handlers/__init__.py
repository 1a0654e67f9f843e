"""One handler for each event topic. It takes a batch, inside a transaction that it does not end."""
