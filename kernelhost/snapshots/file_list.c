#include "kernelhost/snapshots/file_list.h"

#include <inttypes.h>
#include <stdio.h>

#define NUMBERS "%c %o %ld.%ld %" PRIu64 " %" PRIu64 " %ld.%ld"

void file_list_free(struct file_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->entries[i].path);
        free(list->entries[i].content);
    }
    free(list->entries);
    *list = (struct file_list){0};
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct file_entry *)a)->path, ((const struct file_entry *)b)->path);
}

void file_list_sort(struct file_list *list)
{
    if (list->count)
        qsort(list->entries, list->count, sizeof *list->entries, by_path);
}

struct file_entry *file_list_find(const struct file_list *list, const char *path)
{
    struct file_entry key = {.path = (char *)path};
    return list->count ? bsearch(&key, list->entries, list->count, sizeof key, by_path) : NULL;
}

void file_list_encode(struct buffer *out, const struct file_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct file_entry *e = &list->entries[i];
        buffer_printf(out, NUMBERS "%c%s%c%s%c", e->kind, e->mode, e->modified.tv_sec,
                      e->modified.tv_nsec, e->inode, e->size, e->changed.tv_sec, e->changed.tv_nsec,
                      0, e->path, 0, e->content ? e->content : "", 0);
    }
}

int file_list_decode(struct bytes text, struct file_list *list, struct error *err)
{
    if (text.size && text.data[text.size - 1] != '\0')
        return error_set(err, "its list of files is damaged");
    for (struct bytes numbers, path, content; bytes_split(&text, '\0', &numbers);) {
        struct file_entry e = {0};
        char kind;
        if (!bytes_split(&text, '\0', &path) || !bytes_split(&text, '\0', &content) ||
            sscanf(numbers.data, NUMBERS, &kind, &e.mode, &e.modified.tv_sec, &e.modified.tv_nsec,
                   &e.inode, &e.size, &e.changed.tv_sec, &e.changed.tv_nsec) != 8)
            return error_set(err, "its list of files is damaged");
        e.kind = (enum entry_kind)kind;
        e.path = bytes_dup(path);
        e.content = bytes_dup(content);
        *APPEND(list->entries, list->count) = e;
    }
    return 0;
}

void file_entry_stamp(struct file_entry *entry, const struct stat *status)
{
    entry->mode = status->st_mode & ACCESSPERMS;
    entry->modified = status->st_mtim;
    entry->changed = status->st_ctim;
    entry->inode = status->st_ino;
    entry->size = (uint64_t)status->st_size;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool file_entry_is_unchanged(const struct file_entry *entry, const struct stat *status)
{
    return entry && entry->kind == ENTRY_FILE && S_ISREG(status->st_mode) &&
           entry->inode == status->st_ino && entry->size == (uint64_t)status->st_size &&
           same_time(entry->modified, status->st_mtim) &&
           same_time(entry->changed, status->st_ctim);
}
