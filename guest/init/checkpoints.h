/*
 * The list of parked engines. Init keeps it because whatever an engine remembers is itself rolled
 * back. Every parked process is init's child.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/packet.h"

#define CHECKPOINTS_MAX 8
#define CHECKPOINT_NAME_MAX 64

struct checkpoint {
    char name[CHECKPOINT_NAME_MAX + 1];
    bool numbered; /* nobody chose its name, so it may make room for a newer one */
    pid_t pid;
    int gauge; /* its smaps_rollup, or -1 */
};

/* Starts zeroed. */
struct checkpoints {
    struct checkpoint saved[CHECKPOINTS_MAX]; /* oldest first */
    size_t count;
    unsigned last_number;

    pid_t rescue;          /* or 0 */
    bool undoes_last_cell; /* it has been kept past its cell, whose value may be refused */
    char *no_rescue;       /* why there is none where one was wanted, or NULL */
    struct descriptors gauges;
};

/* Replaces one of the same name. A NULL name takes the next number. */
struct checkpoint *checkpoints_add(struct checkpoints *all, const char *name, pid_t pid,
                                   struct error *err);

/* A NULL name means the newest. */
struct checkpoint *checkpoints_find(struct checkpoints *all, const char *name, struct error *err);

/* Kills its process. */
void checkpoints_remove(struct checkpoints *all, struct checkpoint *checkpoint);

/* For a process that has died, or is no longer parked. */
void checkpoints_forget(struct checkpoints *all, pid_t pid);

/* The memory that deleting it would free. */
uint64_t checkpoint_size(const struct checkpoint *checkpoint);

/* Appends a JSON array of each one's `name` and `size`. */
void checkpoints_list(const struct checkpoints *all, struct buffer *out);

/* Appends their names as a person would list them. */
void checkpoints_names(const struct checkpoints *all, struct buffer *out);

/* Kills any earlier rescue point. With a `pid` of 0, `reason` may say why there is no new one. */
void checkpoints_set_rescue(struct checkpoints *all, pid_t pid, const char *reason);

/*
 * Takes the smaps_rollup files of the rescue point and of the engine, in that order. Init cannot
 * open them itself: a forked engine is in another Landlock domain.
 */
void checkpoints_take_gauges(struct checkpoints *all, struct descriptors *gauges);

/* Gives up the rescue point if that frees much memory, and returns how much. */
uint64_t checkpoints_relieve(struct checkpoints *all);
