/* The requests that the supervisor answers in the kernel's place. */
#pragma once

#include "kernelhost/supervisor/request.h"

/* Ends the request and returns true, if it is one of them. */
bool local_reply(struct request *request);

/*
 * The content of a kernel_info_reply: the last kernel's, or else enough for a client to connect and
 * be told in its first cell what is wrong.
 */
void local_add_kernel_info(const struct supervisor *s, struct buffer *content, const char *banner);
