version: {file: bitarray/bitarray.h, pattern: 'BITARRAY_VERSION\s+"(\S+)"'}
exclude: ["*.c"]
extensions:
  bitarray._bitarray:
    sources: [bitarray/_bitarray.c]
  bitarray._util:
    sources: [bitarray/_util.c]
