/* Which files of a workspace a cell changed. */
#pragma once

#include "base/buffer.h"
#include "sandbox/meter.h"

struct file_changes;

/* `meter` may be NULL, and may be closed first. `workspace` is a directory descriptor. */
struct file_changes *file_changes_begin(struct meter *meter, int workspace);
void file_changes_free(struct file_changes **changes);

/* Appends the members `files` and `files_cut` of a reply's metadata, each after a comma. */
void file_changes_add(struct buffer *out, const struct file_changes *changes);
