/* The supervisor's side of kernelhost/session/keeper_protocol.h. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

/* Starts the signs of life. */
void keeper_link_set_up(struct supervisor *s);

/* Its report comes later, from the loop. */
void keeper_link_ask(struct supervisor *s, enum keeper_request request);

/* A process_counter and a policy_starter, with the supervisor as their context. */
struct process_list keeper_link_count(void *s, bool careful);
int keeper_link_start_policy(void *s, const struct descriptors *fds);
