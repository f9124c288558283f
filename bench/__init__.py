"""Measures Stockade beside its peers. docs/benchmarks.md gives the method, and row.py the way to add a row."""
