/*
 * The folder of a session that a launcher started. It is named by the session's id:
 *
 *     ID/workspace/   SERVER_WORKSPACE in the jail; with --tenant-folder, a link to that
 *     ID/snapshots/   what a detached session's supervisor has saved
 *     ID/socket       where that supervisor listens
 *     ID/journal      journal.h
 *
 * Whoever ordered the session may keep files of its own in ID/, and is the one who removes it.
 */
#pragma once

#include <sys/un.h>

#include "base/error.h"
#include "kernelhost/profile/profile.h"

#define SESSION_WORKSPACE "workspace"
#define PREPARED_PREFIX "prepared-" /* and a profile's name: beside the sessions, its images */
#define SESSION_SNAPSHOTS "snapshots"
#define SESSION_SOCKET "socket"
#define SESSION_JOURNAL "journal"

/* Of the socket in the folder `id` beneath the descriptor `root`, however long its real path is. */
struct sockaddr_un session_address(int root, const char *id);

/* Connects to a detached session without waiting. ECONNREFUSED or ENOENT if it has ended. */
int session_connect(int root, const char *id, struct error *err);

/* Of a profile with --tenant-folder: one tenant's. The caller frees it. */
char *tenant_folder_path(const struct profile *profile, const char *tenant, struct error *err);

/* The folder that holds every tenant's, with its last slash, or NULL. The caller frees it. */
char *tenant_folder_root(const struct profile *profile);
