/*
 * Grading one submission, and who does which part of it:
 *
 *     kernelhost grade     keeps its user's rights. Copies files, orders sessions, writes results
 *       | requests         (below), and parses nothing of a student's but the timestamp
 *     worker, one a job    unprivileged, and holds no folder of the course. Parses the notebook,
 *       | session          runs and scores it, renders the feedback
 *     supervisor, jail     gets the workspace and one cell at a time
 */
#pragma once

#include "base/random.h"
#include "kernelhost/grading/course/result.h"
#include "sandbox/temporary.h"

enum job_kind {
    JOB_STUDENT,
    JOB_SOLUTION, /* the instructor's own notebooks */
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
    int (*output_files)[OUTPUT_COUNT]; /* for each sheet, files in memory, or -1 */
    int workspace;                     /* as the last notebook left it, or -1 */
};

#define AUTO_JOB AUTO(job_free)

/* Takes the result. */
struct job *job_new(enum job_kind kind, struct result *result);
void job_free(struct job **job);

/* All that a worker can ask for, over a packet socket. */
struct request {
    enum {
        REQUEST_SESSION, /* answered by a struct error, with a socket attached unless it failed */
        REQUEST_OUTPUT,  /* comes with the file */
        REQUEST_FINISH,  /* comes with a file that holds the record */
    } kind;
    uint32_t sheet;
    enum output_file output;
};

/* In a process forked for the job. */
_Noreturn void worker_main(struct job *job, int socket, struct account account);
