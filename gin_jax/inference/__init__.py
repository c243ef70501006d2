"""Trained models: predicting in chunks, attribution and serialization."""
