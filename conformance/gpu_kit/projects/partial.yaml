# The second of the three units runs on 7.5 alone.
libraries:
  turing:
    sources: [csrc/unit1.cu]
    capabilities: [sm_75]
extensions:
  kit._core:
    sources: [csrc/module.cpp, csrc/host.cpp, csrc/unit0.cu, csrc/unit2.cu]
    deps: [turing, cudart]
variants:
  partial:
    uses: [kit]
    cuda.capabilities: [sm_75, sm_90, ptx_80]
