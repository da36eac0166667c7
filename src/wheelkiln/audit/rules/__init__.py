"""This package holds the rules that `check` applies. Each yields findings, and stops nothing."""
