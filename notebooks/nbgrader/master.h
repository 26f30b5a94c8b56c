/*
 * A master: the instructor's copy of one notebook, and the only source of tests and points. It has
 * the hidden tests and mark schemes, but stubs in place of the solutions.
 */
#pragma once

#include "notebooks/nbgrader/region.h"
#include "notebooks/nbgrader/role.h"

struct master_cell {
    const struct cell *cell; /* the master notebook's */
    struct role role;
    struct buffer released; /* the source as students got it */
    struct buffer withheld; /* the lines that they did not get */
    char *title;            /* for people; NULL for a plain cell */
};

/* What an assignment of otter's has besides (notebooks/otter/otter.h). */
struct otter_parts {
    struct notebook *release;
    struct notebook *solution; /* NULL if there is none */
    struct buffer prologue;    /* code to run before every cell */
};

struct master {
    char *name; /* without .ipynb */
    struct notebook *notebook;
    struct master_cell *cells; /* one for each of the notebook's */
    size_t count;
    struct otter_parts *otter; /* NULL for nbgrader's */
};

#define AUTO_MASTER AUTO(master_free)

/* What marks the secrets of a source, and what stands in for a solution. NULL takes the usual. */
struct stubs {
    const char *code;
    const char *text;
    const char *begin_solution, *end_solution;
    const char *begin_tests, *end_tests;
    const char *begin_scheme, *end_scheme;
};

struct region stubs_solution(struct stubs stubs);
struct region stubs_hidden_tests(struct stubs stubs);

/* The stub for code in this notebook's language, or NULL if there is none. */
const char *stubs_code(struct stubs stubs, const struct notebook *notebook);

/* Both take the notebook, even when they fail. For master_new, it has no solutions left. */
struct master *master_from_source(const char *name, struct notebook *notebook, struct stubs stubs,
                                  struct error *err);
struct master *master_new(const char *name, struct notebook *notebook, struct error *err);
void master_free(struct master **master);

/* `id` is a grade_id as role_claimed_id gives it. NULL if the master has no such cell. */
const struct master_cell *master_find(const struct master *master, struct bytes id);

/* Refuses a master with AUTOTEST lines, which as plain comments would pass any answer. */
int master_check_expanded(const struct master *master, struct error *err);

/* Refuses a master whose release would have a secret in it, because a mark was mistyped. */
int master_check_marks(const struct master *master, struct stubs stubs, struct error *err);

/* How many lines students got of a cell before the first that they did not. */
size_t master_public_lines(const struct master_cell *entry);

/*
 * Takes the word of an actual release on what students were given. It differs from ours if nbgrader
 * was set to other stubs or delimiters, or if the source has changed since.
 */
void master_trust_release(struct master *master, const struct master *release);

/* The students' version, which the caller frees. */
struct notebook *master_release(const struct master *master);
