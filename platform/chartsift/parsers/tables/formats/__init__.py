"""Table formats other than delimited text. Each module has `recognises(source)` and `sheets(source)`."""
