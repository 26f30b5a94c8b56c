/*
 * A workspace's files, sorted by path. As stored, each entry is three strings that end in NUL,
 * since a name may be any bytes: its kind and numbers, its path, and its content.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

#define FILE_LIST_MAX 500000

enum entry_kind {
    ENTRY_FOLDER = 'd',
    ENTRY_FILE = 'f',      /* its content is the name of its copy */
    ENTRY_SYMLINK = 'l',   /* its content is where it points */
    ENTRY_HARD_LINK = 'h', /* its content is the path of the same file */
    ENTRY_UNSAVED = '?',   /* a restore leaves alone whatever is there */
};

struct file_entry {
    enum entry_kind kind;
    unsigned mode;
    struct timespec modified;
    char *path, *content;

    /* How the file is known to be unchanged. */
    uint64_t inode, size;
    struct timespec changed;
};

struct file_list {
    struct file_entry *entries;
    size_t count;
};

#define AUTO_FILE_LIST AUTO(file_list_free)

void file_list_free(struct file_list *list);
void file_list_sort(struct file_list *list);
struct file_entry *file_list_find(const struct file_list *list, const char *path);

void file_list_encode(struct buffer *out, const struct file_list *list);
int file_list_decode(struct bytes text, struct file_list *list, struct error *err);

void file_entry_stamp(struct file_entry *entry, const struct stat *status);
bool file_entry_is_unchanged(const struct file_entry *entry, const struct stat *status);
