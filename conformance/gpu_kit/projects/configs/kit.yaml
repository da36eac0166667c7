description: What all wheels of the kit have in common.
uses: [cuda]
toolchain: cuda-13.0
abi3: "3.11"
cuda.capabilities: [sm_80, sm_90, ptx_80]
