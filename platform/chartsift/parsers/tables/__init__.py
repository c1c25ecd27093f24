"""CSV, Excel and other tables, and the mapping of their columns."""
