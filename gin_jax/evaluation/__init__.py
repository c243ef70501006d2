"""Cross-validation, model selection, kernel baselines and statistics."""
