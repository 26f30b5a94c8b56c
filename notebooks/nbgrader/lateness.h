/* When work was handed in, and what being late costs. A moment is seconds since 1970, or NAN. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"

/*
 * Reads "2026-10-01 18:00:00.000000 UTC" and what people write instead: "6 Mar 2026, 5 pm", the
 * output of `date`, an offset, or a zone such as Europe/Paris. No time means the day's last second,
 * and no zone UTC. Naming a zone changes TZ for a moment, so the process must have one thread.
 */
int moment_parse(struct bytes text, double *moment, struct error *err);

/* The same, where no zone means `usual_zone` or, for NULL, this machine's. */
int moment_parse_in(struct bytes text, const char *usual_zone, double *moment, struct error *err);

/* In UTC and without a zone, as the gradebook has them; empty for NAN. */
struct timestamp moment_text(double moment, bool always_with_fraction);

struct amount {
    double value;
    bool percent; /* of the maximum; otherwise points */
};

/* Zeroed, it takes nothing off. */
struct late_policy {
    struct amount amount;
    double period; /* the amount is taken for each one begun; 0 takes it once */
    double grace;  /* work no later than this is on time */
    bool capped;
    struct amount cap;
};

/* Sets the amount and the period: "none", "zero", "25%", "2", "10% per day", "5%/12h". */
int late_policy_parse(const char *text, struct late_policy *policy, struct error *err);

/* Sets the cap: "50%", "3", "none". */
int late_cap_parse(const char *text, struct late_policy *policy, struct error *err);

/* The points to take off, before any clamping to the score. */
double late_penalty(const struct late_policy *policy, double seconds_late, double maximum);
