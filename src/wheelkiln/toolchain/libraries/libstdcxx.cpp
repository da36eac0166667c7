// This is linked into a binary that uses the system's libstdc++, and is built by a newer gcc.
//
// From gcc 13 on, <iostream> and <string> refer to two symbols that an older libstdc++ lacks. Either
// would keep a wheel from Ubuntu 22.04 and Debian 12. With these definitions, neither is imported.
//
// Another backend adds the object to every link, also twice or to one of C alone. So all that it
// defines is weak, and so is all that it needs of libstdc++.

#include <ios>
#include <string>

#if _GLIBCXX_RELEASE >= 13

namespace std {
// Each file with <iostream> names this, to prove that the library sets up std::cout by itself.
__attribute__((weak, visibility("hidden"))) void ios_base_library_init();
void ios_base_library_init() {}
}  // namespace std

// An older library does not, so it is done here, before the binary's other constructors. These are
// the constructor and the destructor of std::ios_base::Init, which has no data.
static void open_streams(void*) __attribute__((weakref("_ZNSt8ios_base4InitC1Ev")));
static void flush_streams(void*) __attribute__((weakref("_ZNSt8ios_base4InitD1Ev")));
static char streams;

__attribute__((constructor(101))) static void on_load() {
  if (open_streams) open_streams(&streams);
}

__attribute__((destructor(101))) static void on_unload() {
  if (flush_streams) flush_streams(&streams);
}

#if _GLIBCXX_USE_CXX11_ABI
template void std::string::_M_replace_cold(char*, std::size_t, const char*, std::size_t, std::size_t);
#endif

#endif
