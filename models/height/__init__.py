"""Tree height from diameter: a network with a Richards curve as its output."""
