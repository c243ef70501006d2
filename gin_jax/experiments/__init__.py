"""From settings and config files to runs, their result files and tables."""
