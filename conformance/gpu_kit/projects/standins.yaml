# One wheel for two stand-ins for torch, which the kit brings along.
extensions:
  kit._core:
    sources: [csrc/module.cpp, csrc/host.cpp, csrc/*.cu]
    deps: [torch, cudart]
variants:
  standins:
    uses: [kit]
    matrix: {torch.version: ["1.88", "1.89"]}
    one_wheel: true
