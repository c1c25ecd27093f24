"""Record linkage for faxes: where to split one, whose each part is, its date, and whether it came before."""
