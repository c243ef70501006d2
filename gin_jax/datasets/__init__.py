"""Loading data sets: a reader for each format, downloads and the cache. No JAX."""
