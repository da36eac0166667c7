description: Build for 64-bit ARM, cross-compiling on another architecture.
cpu: aarch64
