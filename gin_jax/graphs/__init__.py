"""Collections of graphs as flat arrays, their node features, and a reader for each format. No JAX."""
