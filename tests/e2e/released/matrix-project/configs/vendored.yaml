description: Take the number from a CMake project and a prebuilt archive.
