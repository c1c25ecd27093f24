"""What Word, RTF and HTML have in common: formatted runs, lists, fields and equations."""
