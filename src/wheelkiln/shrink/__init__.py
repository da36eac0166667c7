"""The command `shrink`: it makes a finished wheel smaller, with no rebuild."""
