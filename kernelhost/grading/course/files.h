/*
 * Listing, hashing and copying the files that go with a notebook. The folders may be a student's or
 * a jail's, so everything goes through sandbox/workspace.h and no link is followed.
 */
#pragma once

#include "base/digest.h"
#include "base/strings.h"
#include "sandbox/privilege.h"

#define FILES_MAX_NOTEBOOKS 100

/* Zero means no limit. Notebooks are counted apart, so that other files cannot crowd them out. */
struct file_limits {
    size_t count;
    uint64_t size;
};

/* Starts zeroed. Paths are sorted, and a folder's ends in a slash. */
struct files {
    struct strings notebooks;
    struct strings others;
    size_t links;    /* left out, with anything else that is not a regular file */
    size_t left_out; /* for the limits */
};

#define AUTO_FILES AUTO(files_free)

/* What editors and interpreters leave behind, such as .ipynb_checkpoints. */
bool files_is_litter(const char *path);
bool files_is_notebook(const char *path);

/* Passes over litter, and the feedback that nbgrader fetches into a student's folder. */
int files_scan(int dir, struct file_limits limits, struct files *files, struct error *err);
void files_free(struct files *files);

/* Copies a listed path, which then belongs to `owner`. Without `replace`, one that exists stays. */
int files_copy(int from, int to, const char *path, bool replace, struct account owner,
               struct error *err);

/* Opens a new or emptied file for writing, on behalf of `owner`. */
int files_create(int dir, const char *path, struct account owner, struct error *err);

/* Copies the whole of one open file to another. Sets errno. */
int files_pour(int from, int to);

/* For digests that tell whether anything changed since the last run. Each adds whole fields. */
void hasher_addf(struct hasher *hasher, const char *format, ...) PRINTF(2, 3);
void hasher_add_files(struct hasher *hasher, int dir, const struct strings *paths);

/* Whether the machine failed, and not a student's file or its name. */
bool files_machine_failed(const struct error *err);
