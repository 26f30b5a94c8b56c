/*
 * What is in a workspace, how much room it takes, and what has changed in it.
 *
 * A pass over the tree is made a slice at a time, so that a large one never holds up the caller.
 * A tree too large for one slice is then followed through inotify, and costs nothing until it
 * changes. Whatever events cannot tell, such as a moved folder or an overflowed queue, takes
 * another pass; where there are no events to be had, every look does.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

struct file_index;

/* Takes the descriptor. The index lasts until each reference is released. */
struct file_index *file_index_new(int root);
struct file_index *file_index_retain(struct file_index *index);
void file_index_release(struct file_index **index);

struct tree_size {
    bool known; /* whether one pass has finished */
    uint64_t bytes;
    bool too_deep; /* part could not be measured, so `bytes` counts the filesystem's growth */
};

struct tree_size file_index_size(const struct file_index *index);

/*
 * Reads the events that are waiting, and does one slice of a pass if one is due. Passes are spaced
 * by what they cost. A caller that is `in_a_hurry` does none that only checks on the events.
 */
void file_index_advance(struct file_index *index, bool in_a_hurry);

/* Learns of all that has happened, whatever that costs. */
void file_index_catch_up(struct file_index *index);

/* When to advance it next to know all that happened before `moment`, or 0 if it does. */
double file_index_due(const struct file_index *index, double moment);

bool file_index_is_walking(const struct file_index *index);

enum file_change {
    FILE_CREATED,
    FILE_MODIFIED,
    FILE_DELETED,
};

typedef void file_change_visitor(void *context, const char *path, off_t size,
                                 enum file_change change);

/* Brings the index up to date, however long that takes, and returns a mark for the present. */
uint64_t file_index_mark(struct file_index *index);
void file_index_unmark(struct file_index *index);

/* Visits the regular files changed since a mark. False if the tree has more than it can track. */
bool file_index_changes(struct file_index *index, uint64_t mark, file_change_visitor *visit,
                        void *context);
