"""Joins the packages below into whole jobs. The command line, sessions and backend call these."""
