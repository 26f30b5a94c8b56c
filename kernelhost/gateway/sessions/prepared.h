/*
 * --prepare: the operator's script runs once, in a session that belongs to nobody, and its image is
 * what every new session of that profile loads first.
 *
 * An image is named by the digest of all that went into it: the script, the datasets, the packages
 * and the environment. That is taken again for each new session, whose calls wait for it. A session
 * keeps the image that it began with, so an older one stays until no session's record names it.
 */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

#define PREPARED_NOTE "prepared"

/* Starts on each profile's first image. */
struct prepared *prepared_open(struct gateway *gateway);

/* The first fails all that wait. The second comes when no session or job is left. */
void prepared_stop(struct prepared *prepared);
void prepared_free(struct prepared **prepared);

/* For a new session. If the script fails, so does the request, and the session is deleted. */
void prepared_give(struct gateway_session *session);

/* [{name, type, summary}] of the profile's newest image, borrowed; NULL if there is none yet. */
const json_t *prepared_variables(const struct gateway *gateway,
                                 const struct resolved_profile *resolved);
