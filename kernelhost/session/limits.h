/* The part of a profile that a client may lower for its own session. */
#pragma once

#include "base/json_tree.h"
#include "kernelhost/profile/profile.h"

/* Zero means no limit. */
struct limits {
    struct quota quota;
    uint64_t max_output;
    double timeout, idle_timeout, lifetime;
};

struct limits limits_of(const struct profile *profile);
void limits_apply(const struct limits *limits, struct profile *profile);
bool limits_equal(const struct limits *a, const struct limits *b);

/* Lowers each limit that `wanted` has a lower value for, and ignores the rest. */
void limits_restrict(struct limits *limits, const struct limits *wanted);

/* Applies a client's {"memory": "512M", ...}, which may be NULL and must not raise any. */
int limits_lower(struct limits *limits, const json_t *wanted, struct error *err);

/* In bytes and seconds, with null for no limit. */
json_t *limits_describe(const struct limits *limits);

enum measure {
    MEASURE_COUNT,   /* uint64_t */
    MEASURE_SIZE,    /* uint64_t */
    MEASURE_NUMBER,  /* double */
    MEASURE_SECONDS, /* double */
};

/* Stores a JSON number, or text such as "512M" or "15m", as the type noted above. */
int measure_read(enum measure measure, const json_t *value, void *out, struct error *err);
