"""From a collection of graphs to batches of fixed shape: padded `GraphsTuple`s, or folded batches."""
