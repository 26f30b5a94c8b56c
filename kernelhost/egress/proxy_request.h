/* The head of a request to the proxy, as a pure function over bytes. */
#pragma once

#include "kernelhost/egress/rules.h"

/*
 * `head` ends with its blank line. For CONNECT nothing is appended to `forward`; for anything else
 * it gets the head that the origin server should see. False if it is no request for a proxy.
 */
bool proxy_request_parse(struct bytes head, struct endpoint *target, struct buffer *forward);
