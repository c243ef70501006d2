"""Dividing graphs into folds and subsets without leaks. No JAX."""
