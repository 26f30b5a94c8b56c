/*
 * Files and paths on the host's own ground. `dir` is a directory descriptor or AT_FDCWD. These
 * follow symbolic links, so anything that a jail can write goes through sandbox/workspace.h.
 */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

/* Append the whole content; more than `limit` bytes is an error (EFBIG). */
int file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err);
int file_read_fd(int fd, size_t limit, struct buffer *out); /* sets errno */

int file_write_fd(int fd, struct bytes content); /* sets errno */

/* A reader sees the old file or the new, and the new is on disk when this returns. */
int file_replace(int dir, const char *path, struct bytes content, mode_t mode, struct error *err);

/* As mkdir -p. */
int file_make_folders(int dir, const char *path, mode_t mode, struct error *err);

/* Appends the names in a folder, without . and .., and sorts the list. */
int file_list(int dir, const char *path, struct strings *names, struct error *err);

bool file_exists(int dir, const char *path);

/* Whether `path` is `folder` or lies beneath it, by spelling alone. */
bool path_within(const char *path, const char *folder);

/* The folder that holds `path`; the caller frees it. */
char *path_parent(const char *path);

/* The last component, borrowed. */
const char *path_name(const char *path);
