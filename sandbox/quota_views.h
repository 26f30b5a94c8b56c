/*
 * The files from which libraries learn the size of the machine, with a jail's quota in its place.
 * One that plans for the host's memory is killed, where it could have spilled to disk.
 */
#pragma once

#include "base/buffer.h"
#include "sandbox/quota.h"

#define MEMINFO_PATH "/proc/meminfo"

/* Takes `text`. A view that `covers` is mounted over a file of Linux's own. */
typedef void view_adder(void *context, const char *path, char *text, bool covers);

/* A quota that the machine itself does not reach needs no view. */
void quota_views_list(struct quota quota, view_adder *add, void *context);

/* The text of /proc/meminfo. Its length never changes, so it can be rewritten in place. */
char *quota_view_meminfo(uint64_t total, uint64_t used);
