/*
 * otter-grader's assignments, as masters. Each question becomes one test cell that ends in its
 * score, so that all else treats it as nbgrader's. convert.py does the reading, and answers with:
 *
 *     solution, release     cells: {from: an index, or type; source?; metadata?}. Either may be
 * empty tests                 likewise, a cell for each question metadata              the
 * release's "otter" metadata, with the public cases prologue              code to run before every
 * cell files, grader_files   what a master notebook names for everyone, and for grading alone
 *     warnings, caution     for the teacher; the second is about the release
 */
#pragma once

#include "notebooks/nbgrader/repair.h"

#define OTTER_CONVERTER "notebooks/otter/convert.py"
#define OTTER_ANSWER_TAG "otter_answer_cell"

/* Whether it has otter's blocks or metadata, or imports otter, and no cell has a role. */
bool otter_claims(const struct notebook *notebook);

/* Appends the `cells` and `metadata` members of convert.py's input, and a comma. */
void otter_describe(struct buffer *request, const struct notebook *notebook);

/* From the notebook that was described, and the answer. */
struct master *otter_master(const char *name, const struct notebook *source, struct bytes answer,
                            struct error *err);

/*
 * In place of repair(), since nothing ties a student's cell to a question. Each test goes after the
 * last cell that checks it, or else at the end.
 */
void otter_arrange(const struct master *master, const struct notebook *submitted,
                   struct repaired *repaired, struct notes *notes);
