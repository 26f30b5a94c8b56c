/*
 * --allow-tcp, as pure functions. Each rule gets an address in the jail's own network, where the
 * supervisor listens on the rule's port. A name is given that address in the jail's /etc/hosts, so
 * a client connects as it would outside, and checks a certificate against the name that it knows.
 */
#pragma once

#include "kernelhost/egress/rules.h"

#define MAX_FORWARDS 24

struct forward {
    struct endpoint target;
    struct in6_addr address; /* in the jail */
    bool needs_name;         /* in /etc/hosts */
};

struct forwards {
    struct forward items[MAX_FORWARDS];
    size_t count;
};

/* A rule is one host and its port. */
int forward_check_rule(const char *rule, struct error *err);

/* Two rules that a client could not tell apart, as localhost and 127.0.0.1, give one forward. */
void forwards_list(const struct strings *rules, struct forwards *forwards);
