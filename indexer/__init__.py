"""Nearest neighbours with FAISS: ids and vectors in, neighbours out."""
