/*
 * The queue of requests, from their arrival to their reply and idle. What the kernel sends
 * is matched to them by its parent's id, which is the only routing there is.
 */
#pragma once

#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/request.h"

void requests_set_up(struct supervisor *s);

/* A shell, control or stdin message from a client. Returns the request if one is now waiting. */
struct request *requests_submit(struct client *client, struct bytes route, struct message *message);

/* A message from the kernel, on a Jupyter channel or in answer to a `guest_` request. */
void requests_receive(struct supervisor *s, struct message *message);

/* Interrupts what is running, or what is about to. */
void requests_interrupt(struct supervisor *s);

/* Ends that cell and no other, by force if need be. False if no such cell waits or runs. */
bool requests_cancel(struct supervisor *s, struct bytes id);

/* Stops or resumes the jail's processes, and with them the cells' clocks. */
void requests_freeze(struct supervisor *s, bool frozen);

/*
 * The kernel is gone: ends the requests that it had, and with `all` those that wait too. Returns
 * whether a cell was told, and so the user.
 */
bool requests_abandon(struct supervisor *s, const struct stop_reason *reason, bool all);

/* `heir` may be NULL. */
void requests_hand_over(struct supervisor *s, struct client *client, struct client *heir);

/* Ends it with an error that gives the reason. */
void requests_fail(struct request *request, const struct stop_reason *reason);
