"""Table formats other than delimited text. Each module has `recognises`, and `sheets` or a workbook's `worksheets`."""
