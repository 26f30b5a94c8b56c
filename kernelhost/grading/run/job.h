/*
 * Grading one submission, and who does which part of it:
 *
 *     kernelhost grade     keeps its user's rights. Copies files, orders sessions, writes results
 *       | requests         (below), and parses nothing of a student's but the timestamp
 *     worker, one a job    unprivileged and confined, and holds no folder of the course. Parses the
 *       |         |        notebook, runs and scores it, renders the feedback
 *     student's  referee's the student's jail gets their files and cells; the referee's, the tests
 */
#pragma once

#include "base/random.h"
#include "kernelhost/grading/course/result.h"
#include "kernelhost/grading/run/jailed_kernel.h"
#include "sandbox/temporary.h"

enum job_kind {
    JOB_STUDENT,
    JOB_SOLUTION, /* the instructor's own notebooks */
    JOB_TRIAL,    /* the same, for the referee to learn from */
    JOB_BLANK,    /* the release as it is */
    JOB_FEEDBACK, /* nothing runs: new pages from the autograded notebooks, after marks changed */
};

enum output_file {
    OUTPUT_NOTEBOOK,
    OUTPUT_FEEDBACK,
    OUTPUT_COUNT,
};

struct job {
    enum job_kind kind;
    struct result *result;          /* the job's own */
    const struct result *reference; /* the solution's, or NULL */
    int folder;                     /* that holds the notebooks, or -1 */
    struct files files;             /* of that folder */
    struct temporary unpacked;      /* that folder, if the hand-in had to be unpacked */

    /* Filled in by the pool. */
    int (*output_files)[OUTPUT_COUNT]; /* for each notebook, files in memory, or -1 */
    int workspace;                     /* as the last notebook left it, or -1 */
};

#define AUTO_JOB AUTO(job_free)

/* Takes the result. */
struct job *job_new(enum job_kind kind, struct result *result);
void job_free(struct job **job);

/* Closes the files that the pool filled in. */
void job_drop_outputs(struct job *job);

/* All that a worker can ask for, over a packet socket. It ends with the run record. */
struct request {
    enum {
        REQUEST_SESSION, /* answered by a struct error, with a socket attached unless it failed */
        REQUEST_OUTPUT,  /* comes with the file */
        REQUEST_SPACE,   /* says that a cell ran out of disk space, which may be the host's fault */
    } kind;
    uint32_t notebook;
    enum party party;
    enum output_file output;
};
