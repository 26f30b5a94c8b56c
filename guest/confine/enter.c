/* The library through which a template's fork joins its jail. See sandbox/template_process.h. */
#include <stdio.h>

#include "sandbox/confine.h"

__attribute__((visibility("default"))) int kernelhost_enter(const int *fds, size_t count,
                                                            char *reason, size_t reason_size);

int kernelhost_enter(const int *fds, size_t count, char *reason, size_t reason_size)
{
    AUTO(descriptors_close) struct descriptors entry = {.count = MIN(count, PACKET_MAX_FDS)};
    struct error err;
    memcpy(entry.fds, fds, entry.count * sizeof *fds);
    if (confine_enter(&entry, &err) == 0)
        return 0;
    snprintf(reason, reason_size, "%s", err.text);
    return -1;
}
