/* `kernelhost kernel --server`: a local kernel's sockets in front of a session on a server. */
#pragma once

#include "protocol/zeromq_ports.h"

struct remote_options {
    const char *server; /* a URL */
    const char
        *session; /* optional; without one, the session is the kernel's own and goes with it */
    const char *profile; /* optional */
};

/*
 * Gives up root, and serves until a shutdown_request, SIGTERM or SIGHUP. Jupyter only ever restarts
 * a kernel that exits, so a bad URL or token is not a failure here: cells are answered with it.
 */
int remote_kernel_run(struct zeromq_binding *binding, const struct remote_options *options,
                      bool *restarting, struct error *err);
