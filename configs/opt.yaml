description: Optimise, strip, and drop unused code.
mode: opt
