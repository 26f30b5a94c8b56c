/* The session as JSON, for its clients and for its jail. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

/* The content of describe_reply and usage_reply. */
void describe_session(struct supervisor *s, struct buffer *out);

/* Its `usage`, whose CPU time is that of all its jails. */
void describe_usage(struct supervisor *s, struct buffer *out);

/* Sends `configure`, secrets included. */
void describe_to_jail(struct supervisor *s);

/* The names of the quotas that are only enforced by polling, as an array. */
void describe_best_effort(const struct supervisor *s, struct buffer *out);
