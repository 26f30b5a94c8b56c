/*
 * Asks a question of a child that has given up root. It is how a process that must keep its
 * privileges has anything read that came from a jail or a student. These fork, so the caller must
 * have one thread.
 */
#pragma once

#include "base/buffer.h"
#include "base/packet.h"
#include "sandbox/privilege.h"

struct unprivileged_task {
    /* What it appends to `answer` reaches the parent even if it then fails. */
    int (*run)(void *context, struct buffer *answer, struct error *err);
    void *context;
    struct account account;
    struct descriptors keep; /* all that stays open, besides the standard three; -1 is skipped */

    /* Optional. Runs in the child while it is still root: to open files, or to confine itself. */
    int (*prepare)(void *context, struct error *err);
};

struct unprivileged_child {
    pid_t pid; /* 0 once it has been reaped */
    int answer;
};

/* The child dies with its parent. */
int unprivileged_start(struct unprivileged_child *child, const struct unprivileged_task *task,
                       struct error *err);

/*
 * Waits for the child, appends its answer of at most `limit` bytes, and fails as the task did. The
 * answer is only as trustworthy as what the child has read.
 */
int unprivileged_finish(struct unprivileged_child *child, size_t limit, struct buffer *answer,
                        struct error *err);

/* Ends and reaps it, unheard. Harmless on a child that is zeroed or finished. */
void unprivileged_kill(struct unprivileged_child *child);

/* Starts and finishes. A process with no root to give up runs the task itself, threads or not. */
int unprivileged_call(const struct unprivileged_task *task, size_t limit, struct buffer *answer,
                      struct error *err);
