"""Datasets that a user will want next: ESDRec."""
