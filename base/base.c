#include "base/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

bool ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text), tail = strlen(suffix);
    return size >= tail && same(text + size - tail, suffix);
}

void free_pointer(void *variable)
{
    void **pointer = variable;
    free(*pointer);
    *pointer = NULL;
}

void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

static void *checked(void *memory)
{
    if (!memory) {
        fputs("kernelhost: out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

void replace_text(char **variable, const char *text)
{
    char *copy = text ? xstrdup(text) : NULL;
    free(*variable);
    *variable = copy;
}

char *xstrndup(const char *text, size_t size)
{
    return checked(strndup(size ? text : "", size));
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(size < 0 ? NULL : text);
}

void *array_grow(void *array, size_t count, size_t size)
{
    /* Capacity is implicit: the power of two at or above the count. */
    if ((count & (count - 1)) == 0)
        array = xreallocarray(array, count ? count * 2 : 1, size);
    memset((char *)array + count * size, 0, size);
    return array;
}
