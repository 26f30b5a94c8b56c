/*
 * Work on a session's files, as a short job of its tenant's. It waits for a restore to end, even
 * one that a crash cut short: else it would see a mixture, and what it wrote would be erased.
 */
#pragma once

#include "base/thread_pool.h"
#include "kernelhost/gateway/sessions/session.h"

/* If that restore cannot be finished, `refusal` says why and `done` is called without `work`. */
void file_work_start(struct gateway_session *session, job_step *work, job_step *done, void *job,
                     struct error *refusal);
