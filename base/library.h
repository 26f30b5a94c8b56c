/*
 * Libraries that few runs need, loaded at first use. Linked in the usual way, each would cost every
 * process of every session milliseconds at its start and a tenth of a megabyte.
 */
#pragma once

#include "base/error.h"

/* It stays loaded. A process that is about to lose sight of the files must load it first. */
int library_load(const char *soname, struct error *err);

/* A function of a loaded library, typed by its header: LIBRARY_CALL(SONAME, name)(arguments). */
#define LIBRARY_CALL(soname, function)                                                             \
    ((__typeof__(&(function)))library_symbol(soname, LIBRARY_QUOTE(function)))
#define LIBRARY_QUOTE(name) #name

void *library_symbol(const char *soname, const char *name);
