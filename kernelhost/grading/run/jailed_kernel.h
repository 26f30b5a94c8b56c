/* One of a submission's two sessions, as its worker drives it. */
#pragma once

#include "kernelhost/session/blocking_client.h"
#include "notebooks/nbgrader/score.h"

#define GRADING_PACKAGE "kernelhost_engine.grading" /* in guest/python/ */

#define GRADING_MODULE(name) "__import__('" GRADING_PACKAGE "." name "', fromlist=['_'])"
#define SILENTLY(text) ((struct execution){text, .silent = true})

enum party {
    PARTY_STUDENT,
    PARTY_REFEREE,
};

/* What the two have in common. */
struct venue {
    /* Returns a socket to a new session, whose workspace is as the notebook first found it. */
    int (*open_session)(void *context, enum party party, struct error *err);
    void *context;
    double deadline;

    /* Set once the host has failed. Nothing that happened after that may become a score. */
    bool broken;
    struct error fault;
};

/* Starts zeroed but for the first two members. */
struct jailed_kernel {
    struct venue *venue;
    enum party party;
    struct client *client; /* NULL between sessions */
    int socket;            /* a second handle on the client's, to see the session end */
};

/* What came of one request. */
struct step {
    enum outcome ending;
    bool fatal; /* the session is not to be used again */
    struct message *reply;
    struct buffer said; /* what the request's expression came to, if that was a monitor.Word */
    bool spoke;
};

#define AUTO_STEP AUTO(step_free)

void step_free(struct step *step);
bool step_asked_to_exit(const struct step *step);

/* Evaluates `expression` first, which may be NULL. If it cannot start, the venue is broken. */
struct step jailed_start(struct jailed_kernel *kernel, const char *expression);

/* Waits until the jail is gone, so that -j bounds the memory in use and the workspace is still. */
void jailed_end(struct jailed_kernel *kernel);

/*
 * Runs the execution's code, and then evaluates `expression` unless that is NULL. No setting of
 * IPython's can change or hide an expression.
 */
struct step jailed_run(struct jailed_kernel *kernel, struct execution execution,
                       const char *expression);

/*
 * The same for code that prompts. `execution` is borrowed until jailed_next has filled in `step`
 * and returned NULL. Before that it returns each prompt, which the caller answers and releases.
 */
void jailed_begin(struct jailed_kernel *kernel, struct execution *execution,
                  const char *expression);
struct message *jailed_next(struct jailed_kernel *kernel, struct step *step);
