/* Which files of a workspace a cell changed, from a look before it and one after. */
#pragma once

#include "base/buffer.h"

struct snapshot;

/* `workspace` is a directory descriptor. */
struct snapshot *snapshot_take(int workspace);
void snapshot_free(struct snapshot **snapshot);

/* Appends the members `files` and `files_cut` of a reply's metadata, each after a comma. */
void snapshot_add_changes(struct buffer *out, const struct snapshot *before, int workspace);
