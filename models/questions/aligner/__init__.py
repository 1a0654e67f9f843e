"""The network that sets the terms of two questions side by side, and says if they ask the same."""
