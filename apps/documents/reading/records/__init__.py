"""Files that already hold text: documents, tables and messages."""
