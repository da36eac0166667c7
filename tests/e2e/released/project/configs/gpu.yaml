uses: [cuda]
cuda:
  capabilities: [7.5, compute_80]
