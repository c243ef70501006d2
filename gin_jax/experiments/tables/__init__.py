"""Many runs as the cells of a table: their directory, their cost, the report and its picture."""
