format: 1
packages: [src/demo]
exclude: ["*.notes"]

libraries:
  numbers:
    sources: [csrc/number.c]

extensions:
  demo._core:
    sources: [csrc/module.c]
    deps: [numbers]
    when:
      cuda:
        sources: [csrc/*.cu]
      not cuda:
        forbid_deps: [cuda]

defaults:
  abi3: "3.11"
  manylinux: auto
  defines: {NUMBER: 1}

variants:
  tuned:
    uses: [tuning]
    name_suffix: -tuned
    size_limit: 1M

contents:
  require: ["demo/_core*"]

verify:
  command: [python, -c, "import demo; assert demo.answer() == 42"]
