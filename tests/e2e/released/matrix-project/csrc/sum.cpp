extern "C" long tens(void);
extern "C" long ones(void);

// Only the precompiled header declares std::size_t.
extern "C" long number(void) { return std::size_t{HUNDREDS} * 100 + tens() * 10 + ones(); }
