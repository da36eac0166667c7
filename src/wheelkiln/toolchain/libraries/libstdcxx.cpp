// This is compiled into a binary that uses the system's libstdc++, and is built by a newer gcc.
//
// From gcc 13 on, <iostream> and <string> refer to two symbols that an older libstdc++ lacks. Either
// would keep a wheel from Ubuntu 22.04 and Debian 12. With these definitions, neither is imported.

#include <ios>
#include <string>

#if _GLIBCXX_RELEASE >= 13

namespace std {
// Each file with <iostream> names this, to prove that the library sets up std::cout by itself.
__attribute__((visibility("hidden"))) void ios_base_library_init();
void ios_base_library_init() {}
}  // namespace std

// An older library does not, so it is done here, before the binary's other constructors.
static std::ios_base::Init streams __attribute__((init_priority(101)));

#if _GLIBCXX_USE_CXX11_ABI
template void std::string::_M_replace_cold(char*, std::size_t, const char*, std::size_t, std::size_t);
#endif

#endif
