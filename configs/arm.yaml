description: Build for 64-bit ARM, cross-compiling on another processor.
cpu: aarch64
