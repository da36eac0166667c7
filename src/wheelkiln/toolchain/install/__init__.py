"""Downloads toolchains and the SDKs of frameworks into the cache."""
