/* The folders that a run's sessions work in, all beneath one root, and what each starts with. */
#pragma once

#include "kernelhost/grading/run/job.h"

/* One job's sessions. An empty id means none. */
struct job_sessions {
    uint32_t notebook;
    struct uuid student, referee;
    struct uuid previous; /* the student's for the notebook before, whose files this one inherits */
};

/* Gives the party a new id, and removes the folders that are no longer needed. */
struct uuid workspaces_renew(int root, struct job_sessions *sessions, uint32_t notebook,
                             enum party party);

/* Copies in what the party's new session starts with. */
int workspaces_fill(int root, const struct job_sessions *sessions, enum party party,
                    const struct job *job, struct error *err);

int workspaces_open(int root, struct uuid session, struct error *err);

/* Removes a session's folder, if it has one, and empties the id. */
void workspaces_discard(int root, struct uuid *session);
