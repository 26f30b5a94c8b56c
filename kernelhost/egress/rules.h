/* The rules of --allow-host, as pure functions. */
#pragma once

#include <netinet/in.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

#define HOST_MAX 253

struct endpoint {
    char host[HOST_MAX + 1]; /* lower case, without brackets or a final dot */
    unsigned port;           /* 0 if none was given */
};

/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
bool endpoint_parse(struct bytes text, struct endpoint *endpoint);

/* A rule is an endpoint whose host may start with "*.". Without a port it means 80 and 443. */
int egress_check_rule(const char *rule, struct error *err);

/* Here every address is IPv6, and IPv4 is mapped into it. */
bool address_parse(const char *text, struct in6_addr *address);
struct in6_addr address_of_ipv4(struct in_addr address);

/* False for loopback, private, link-local, metadata and other special addresses, in any form. */
bool address_is_public(const struct in6_addr *address);

bool egress_allows_endpoint(const struct strings *rules, const struct endpoint *endpoint);

/* For an address that an allowed host resolved to: it is public, or a rule lists it literally. */
bool egress_allows_address(const struct strings *rules, const struct in6_addr *address,
                           unsigned port);
