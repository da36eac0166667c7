/* Holds the CUDA containers that were moved out of other libraries, its users.

   A user calls its own function here when it is loaded, before any of its constructors. That
   function points the user's wrappers at the containers, and the constructors then register them
   with CUDA's runtime as ever.

   containers.py puts the assembly that includes the containers before this text, and the macro
   WRAPPERS. After it comes a USER for each library. */

#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAGIC = 0x466243b1 };

struct wrapper {
    int magic, version;
    const void *container, *parts;
};

/* Nothing registers these. Tools such as cuobjdump find the containers by them. */
static struct wrapper own[] __attribute__((section(".nvFatBinSegment"), aligned(8))) = {WRAPPERS};

struct move {
    ElfW(Addr) wrapper; /* from where its library is loaded */
    int container;      /* an index into `own` */
};

/* If the library has the code at *address, replaces that with where the library is loaded. */
static int find_base(struct dl_phdr_info *library, size_t size, void *data) {
    ElfW(Addr) *address = data;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        ElfW(Addr) start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && *address - start < segment->p_memsz) {
            *address = library->dlpi_addr;
            return 1;
        }
    }
    return 0;
}

static void point_wrappers(void *caller, const struct move *moves, size_t count) {
    ElfW(Addr) base = (ElfW(Addr))caller;
    int is_found = dl_iterate_phdr(find_base, &base);
    for (size_t i = 0; i < count; i++) {
        struct wrapper *wrapper = (struct wrapper *)(base + moves[i].wrapper);
        if (!is_found || wrapper->magic != MAGIC) {
            /* Nothing can make the load fail from here, and the runtime would be handed zeros. */
            fprintf(stderr, "A library does not match its GPU code in %s. Install it again.\n", NAME);
            abort();
        }
        wrapper->container = own[moves[i].container].container;
    }
}

#define USER(function, ...)                                                              \
    __attribute__((visibility("default"))) void function(void) {                         \
        static const struct move moves[] = {__VA_ARGS__};                                \
        point_wrappers(__builtin_return_address(0), moves, sizeof moves / sizeof *moves); \
    }
