"""Crops that are grown on such soil: Wide & Deep."""
