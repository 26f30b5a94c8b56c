/* Name lookup that does not block. It uses the C library's, and so the host's own settings. */
#pragma once

#include "kernelhost/egress/rules.h"

#define RESOLVER_MAX_ADDRESSES 8

struct resolution {
    int failure; /* as getaddrinfo returns */
    size_t count;
    struct in6_addr addresses[RESOLVER_MAX_ADDRESSES];
};

/* Returns a socket on which one struct resolution arrives, or -1. It may be closed at any time. */
int resolver_start(const struct endpoint *endpoint);
