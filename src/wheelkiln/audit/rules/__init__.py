"""The rules that `check` applies. Each yields findings, and stops nothing."""
