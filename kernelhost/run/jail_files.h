/*
 * Files for a report, such as a linked image, read only from where the jail itself could read them.
 * The worker asks by the path that a cell would use. Its parent finds the mount, and has the file
 * opened with the rights of that mount's owner, which are the rights that a jail has there.
 */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

struct shown_folder {
    char *target; /* where the jail sees it */
    int fd;
};

/* Starts zeroed. */
struct jail_files {
    char *directory; /* where the kernel starts */
    struct shown_folder *folders;
    size_t count;
};

/* Call it before any cell runs, which could swap a folder for a link. `workspace` may be NULL. */
void jail_files_open(struct jail_files *files, const struct resolved_profile *resolved,
                     const char *workspace);
void jail_files_close(struct jail_files *files);

/* In the parent: answers one request on a packet socket. False once the worker has gone. */
bool jail_files_serve(const struct jail_files *files, int socket);

/* In the worker: appends at most `limit` bytes. */
int jail_files_read(int socket, const char *path, size_t limit, struct buffer *content,
                    struct error *err);
