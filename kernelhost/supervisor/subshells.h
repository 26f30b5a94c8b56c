/*
 * The subshells that the present kernel has. A client goes on addressing those of a kernel that has
 * died, as JupyterLab does for widgets, and the new kernel would ignore it.
 */
#pragma once

#include "kernelhost/supervisor/request.h"

/* The message, readdressed to the main shell if its subshell is unknown. The caller releases it. */
struct message *subshells_address(const struct supervisor *s, struct message *message);

/* Its subshell's id as spelled, or NO_BYTES for the main shell. */
struct bytes subshells_lane(const struct message *message);

/* Learns from the kernel's reply to any request. */
void subshells_follow(const struct request *request, const struct message *reply);
