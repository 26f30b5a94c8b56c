#include "base/library.h"

#include <dlfcn.h>

int library_load(const char *soname, struct error *err)
{
    if (dlopen(soname, RTLD_NOW))
        return 0;
    return error_set(err, "%s; install the package that holds %s", dlerror(), soname);
}

void *library_symbol(const char *soname, const char *name)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_NOLOAD);
    void *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol)
        abort(); /* the soname is a promise that it is there */
    return symbol;
}
