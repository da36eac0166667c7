uses: [opt]
copts: [-O1]
defines: {NUMBER: 42}
