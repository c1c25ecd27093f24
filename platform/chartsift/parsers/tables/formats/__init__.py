"""Table formats, one module each. A module has `recognises(source)` and `sheets(source)`, and is found by itself."""
