"""`make bench`: agristream and a peer in turn, on the same machine, servers and input."""
