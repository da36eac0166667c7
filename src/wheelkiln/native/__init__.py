"""Plans compiler invocations as data, and runs them with Ninja."""
