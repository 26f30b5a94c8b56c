/*
 * One student's result: a part for each notebook of the assignment, and in it a score for each cell
 * that is answered or tested. Its shape and its points come from the masters alone.
 */
#pragma once

#include "kernelhost/grading/course/assignment.h"
#include "notebooks/nbgrader/note.h"
#include "notebooks/nbgrader/score.h"

#define RESULT_MAX_TEXT 300

struct cell_score {
    const struct master_cell *cell;
    struct score score;
    struct score nbgrader;        /* what nbgrader's rules would have given a test */
    enum value value;             /* what the test ended in */
    char detail[RESULT_MAX_TEXT]; /* its error, for the teacher alone: it may quote a hidden test */
    char hint[RESULT_MAX_TEXT];   /* the instructor's message for a failed hidden test */
    struct digest answer;         /* of the cell as handed in; for a test or a task, of all cells */

    /* In the solution's result, a test has one of these two if the referee is on. */
    char *plan;                       /* what the referee learned from the solution, as JSON */
    char unrefereed[RESULT_MAX_TEXT]; /* why the test runs in the student's kernel */

    /* From the gradebook; NAN or NULL where it has none. */
    double stored, manual, extra;
    char *comment;
    bool stale; /* the manual score is for an earlier answer */
};

enum notebook_state {
    NOTEBOOK_NOT_GRADED,
    NOTEBOOK_MISSING, /* others were handed in, so this one scores 0 */
    NOTEBOOK_GRADED,
};

struct notebook_result {
    const struct master *master;
    enum notebook_state state;
    struct cell_score *marks;
    size_t count;
    struct notes notes;
    char setup_error[RESULT_MAX_TEXT];      /* the first in a cell that is no answer and no test */
    char nbgrader_failure[RESULT_MAX_TEXT]; /* why nbgrader would have scored nothing here */
    double penalty;
};

struct result {
    const struct assignment *assignment;
    char *student;
    char *first_name, *last_name, *email, *lms_id; /* NULL if unknown */

    bool submitted;
    double timestamp; /* NAN if unknown */
    double extension;
    double slip_days_left;
    bool reviewed; /* a person has settled whatever needed review */

    struct notebook_result *notebooks; /* one for each master */
    char problem[RESULT_MAX_TEXT];     /* why it was not graded */
    enum error_kind fault;             /* set if the machine is to blame, so a rerun tries again */
    struct digest inputs;              /* of all that the scores depend on */
    struct digest presented;           /* of all else that the feedback shows */
    struct digest fingerprint;         /* of the answers; empty if there are too few to compare */
};

#define AUTO_RESULT AUTO(result_destroy)

struct result *result_new(const struct assignment *assignment, const char *student);
void result_destroy(struct result **result);

/* Forgets how the last run went, and keeps what people entered. */
void result_reset(struct result *result);

/* Says why the submission is not graded. The first reason stays. */
void result_refuse(struct result *result, const char *format, ...) PRINTF(2, 3);

/* Fills one of the text fields above with a single line of valid UTF-8. */
void result_set_text(char field[static RESULT_MAX_TEXT], const char *format, ...) PRINTF(2, 3);

struct cell_score *notebook_find_score(const struct notebook_result *scored, const char *id);

/* NAN where only a person can tell. */
double mark_automatic(const struct notebook_result *scored, const struct cell_score *mark);

/* A person's score if there is one, else the automatic one or 0, plus extra credit. */
double mark_points(const struct notebook_result *scored, const struct cell_score *mark);
bool mark_awaits_marking(const struct notebook_result *scored, const struct cell_score *mark);

/* Whether a test scored 0 only for want of evidence, and no person has looked yet. */
bool mark_in_doubt(const struct notebook_result *scored, const struct cell_score *mark);

struct totals {
    double raw, penalty, score, maximum;
    double tests, tests_maximum; /* the automatic scores of tests alone */
    double nbgrader;             /* the same by nbgrader's rules */
    size_t awaiting;             /* marks that a person has yet to give */
};

struct totals notebook_totals(const struct notebook_result *scored);
struct totals result_totals(const struct result *result);

/* Appends a sentence for each reason that a person should look at the notebook. */
void notebook_list_warnings(const struct notebook_result *scored, struct strings *warnings);

enum grade_status {
    GRADE_STATUS_GRADED,
    GRADE_STATUS_NEEDS_REVIEW,
    GRADE_STATUS_NOT_GRADED,
    GRADE_STATUS_NOT_SUBMITTED,
    GRADE_STATUS_COUNT,
};

enum grade_status result_status(const struct result *result);
const char *grade_status_name(enum grade_status status);

static inline bool result_has_score(const struct result *result)
{
    return result_status(result) < GRADE_STATUS_NOT_GRADED;
}

/* Points as people write them: "8", "2.5", "0.3333". */
struct number points_text(double points);

/* The question's id, after its notebook's name if there are several. The caller frees it. */
char *question_name(const struct result *result, const struct notebook_result *scored,
                    const struct cell_score *mark);
