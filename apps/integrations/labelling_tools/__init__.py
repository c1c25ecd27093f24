"""Imports projects from Label Studio, doccano and brat, and exports one to Label Studio."""
