#include "pmpi/libraries.h"

#include "pmpi/interpose.h"
#include "util/status.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct search {
    size_t skipped, wanted;
    const char *path;
};

static int take_wanted(struct dl_phdr_info *library, size_t bytes, void *context)
{
    struct search *search = context;
    (void)bytes;
    if (search->skipped++ == search->wanted)
        search->path = library->dlpi_name;
    return search->path != NULL;
}

/* One at a time, because dlopen inside dl_iterate_phdr can deadlock with another thread's. */
static const char *loaded_library(size_t index)
{
    struct search search = {.wanted = index};
    (void)dl_iterate_phdr(take_wanted, &search);
    return search.path;
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

/* Opening a library would run its constructors if they are still to come, so only those are asked
 * that are named like a part of an MPI. */
void *ch3rma_find_other_definition(const char *symbol, const void *unwanted)
{
    const char *path = NULL;
    for (size_t index = 0; (path = loaded_library(index)) != NULL; index++) {
        void *library =
            strstr(file_name(path), "mpi") != NULL ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (library == NULL)
            continue;
        void *found = dlsym(library, symbol);
        (void)dlclose(library); /* it stays loaded */
        if (found != NULL && found != unwanted)
            return found;
    }
    return NULL;
}

static const char *library_of(const void *address)
{
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fname : "an unknown library";
}

/* Every MPI defines this symbol, and no profiler does. */
void ch3rma_require_one_mpi(void)
{
    static const char symbol[] = "PMPI_Get_library_version";
    Dl_info self;
    void *library = dladdr(symbol, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (library == NULL)
        return;
    const void *ours = dlsym(library, symbol);
    (void)dlclose(library);
    const void *other = ours != NULL ? ch3rma_find_other_definition(symbol, ours) : NULL;
    if (other == NULL)
        return;
    ch3rma_say("this build is for %s, but the program uses %s. Build ch3rma with that MPI's mpicc",
               library_of(ours), library_of(other));
    _exit(EXIT_FAILURE);
}

static int find_driver(struct dl_phdr_info *library, size_t bytes, void *driver)
{
    static const char *const drivers[] = {"libcuda.so", "libhsa-runtime64.so", "libze_loader.so"};
    (void)bytes;
    for (size_t k = 0; k < sizeof drivers / sizeof *drivers; k++) {
        if (strncmp(file_name(library->dlpi_name), drivers[k], strlen(drivers[k])) == 0) {
            *(const char **)driver = drivers[k];
            return true;
        }
    }
    return false;
}

const char *ch3rma_loaded_gpu_driver(void)
{
    const char *driver = NULL;
    (void)dl_iterate_phdr(find_driver, &driver);
    return driver;
}
