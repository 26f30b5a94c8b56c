/*
 * What every file uses: scope-bound cleanup and allocation.
 *
 * The x-allocators end the process when memory runs out. Every size that a peer controls is
 * checked against a named cap first, so a failure here means that the machine itself is out.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define UNUSED __attribute__((unused))

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define AUTO(function) __attribute__((cleanup(function), unused))
#define AUTO_FREE AUTO(free_pointer)
#define AUTO_CLOSE AUTO(close_fd)

/* Moves ownership out of a variable, so that its cleanup does nothing. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix);

/* Both take the variable's address, reset it and keep errno. */
void free_pointer(void *variable);
void close_fd(int *fd);

/* Frees what the variable held, and gives it a copy of the text, which may be NULL. */
void replace_text(char **variable, const char *text);

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xcalloc(size_t count, size_t size);
ALLOCATES void *xreallocarray(void *old, size_t count, size_t size);
ALLOCATES char *xstrdup(const char *text);
ALLOCATES char *xstrndup(const char *text, size_t size);
ALLOCATES char *xasprintf(const char *format, ...) PRINTF(1, 2);

/* Grows a heap array by one zeroed element and returns its address. */
#define APPEND(array, count)                                                                       \
    ((array) = array_grow((array), (count), sizeof(*(array))), &(array)[(count)++])

ALLOCATES void *array_grow(void *array, size_t count, size_t size);
