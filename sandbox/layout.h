/*
 * A jail's filesystem, as a list of operations. It is drawn up outside, where the sources can be
 * reached and idmapped, and carried out inside by sandbox/root.h.
 */
#pragma once

#include "sandbox/internal.h"

enum operation_kind {
    OPERATION_BIND,
    OPERATION_SCRATCH, /* a new folder of the one scratch filesystem */
    OPERATION_PROC,
    OPERATION_TERMINALS,
    OPERATION_LINK,
    OPERATION_FILE,
    OPERATION_COVER, /* a file that is mounted over one of Linux's */
};

struct operation {
    enum operation_kind kind;
    const char *target; /* these two are borrowed */
    const char *label;
    int tree;   /* BIND: a detached mount, with its final flags */
    char *text; /* LINK, FILE and COVER, if they own their content */
    struct bytes content;
    mode_t mode;                  /* SCRATCH and FILE */
    const struct strings *pinned; /* BIND; may be NULL */
    bool writable;
    bool remove_only;
    bool is_home;
    bool unmapped;     /* root could not idmap it */
    bool needs_screen; /* nothing else keeps its sockets and FIFOs out of reach */
    bool has_submounts;
    size_t order;
};

struct layout {
    struct operation *operations; /* parents first */
    size_t count;
    uint64_t scratch_size; /* 0 for Linux's default */
};

/* The paths on this machine that every jail is shown. */
void layout_find_system(struct strings *paths);

/*
 * Fills in a zeroed layout, which borrows from the sandbox and the plan. `account` is the host's
 * name for who will live there. A template has no PID namespace, and so gets the host's /proc.
 */
int layout_draw(struct layout *layout, const struct sandbox *sandbox, const struct jail_plan *plan,
                struct account account, bool is_template, struct error *err);
void layout_free(struct layout *layout);

/* A detached mount of a plan's workspace, in which its owner's files are `viewer`'s. */
int layout_view_workspace(const struct sandbox *sandbox, const struct jail_plan *plan,
                          const struct jail_mount *mount, struct account viewer, struct error *err);
