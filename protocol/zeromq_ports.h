/*
 * A kernel's five listening sockets, bound with plain system calls. So a port that is taken fails
 * at once, and a privileged process can bind for an unprivileged one that will do the reading.
 */
#pragma once

#include "protocol/connection.h"
#include "protocol/signing.h"

struct zeromq_binding {
    struct connection connection;
    int listeners[PORT_COUNT];
    struct history *history;
    int history_file;   /* or -1 */
    char *history_path; /* NULL where it is in memory only */
};

/*
 * Jupyter restarts a kernel as a new process with the same key, so the replay history is kept in a
 * file beside the connection file.
 */
struct zeromq_binding *binding_from_file(const char *connection_file, struct error *err);

/* On free loopback ports, with fresh HMAC and CURVE keys. */
struct zeromq_binding *binding_fresh(struct error *err);

/* In a process that was sent the connection and the descriptors. */
int binding_map_history(struct zeromq_binding *binding, struct error *err);

/* In a process that has started the one that will serve: lets go of the ports. */
void binding_close(struct zeromq_binding *binding);

/* Removes the ipc socket files and, unless the kernel is restarting, the history. */
void binding_remove_files(const struct zeromq_binding *binding, bool restarting);

void binding_free(struct zeromq_binding **binding);
