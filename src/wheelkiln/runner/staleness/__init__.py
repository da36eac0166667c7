"""Decides which steps must run: those whose command, tools or files read have changed."""
