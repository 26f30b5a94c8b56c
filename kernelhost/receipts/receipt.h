/*
 * Receipts: the signed record of a session, made from its journal. One says only what is known of
 * the time when the cells ran, and lists under `gaps` what is not. docs/reference/governance.md has
 * the form.
 */
#pragma once

#include <stdatomic.h>

#include "kernelhost/profile/plan/resolved_profile.h"
#include "kernelhost/receipts/lineage.h"
#include "kernelhost/receipts/signing_key.h"
#include "kernelhost/session/limits.h"

/* What a profile was at some time. Either part is NULL, or JSON's null, if it is not known. */
struct setting {
    json_t *inventory; /* as from inventory_of */
    json_t *controls;  /* as from controls_describe */
    double since;      /* the wall time when it became so */
};

/* Fills in a zeroed setting, which the caller then owns. */
typedef int setting_reader(void *context, const struct profile *profile, double time,
                           struct setting *setting, struct error *err);

/* Everything is borrowed. */
struct receipt_subject {
    const struct profile *profile;
    struct limits limits;
    uint64_t datasets; /* a bit for each of the profile's that the session had */
    setting_reader *read_setting;
    void *context;
    struct lineage lineage;
    int workspace;                /* a directory descriptor, or -1 */
    const char *workspace_path;   /* only where it is a folder of the user's */
    double started;               /* likewise: clock_wall() before the session began */
    const char *tenant, *session; /* may be NULL */
    const atomic_bool *abandoned; /* may be NULL; once it is true, the work fails soon */
};

/* Appends the signed document. It reads the workspace and the datasets, so keep it off a loop. */
int receipt_write(const struct signing_key *signing_key, const struct receipt_subject *subject,
                  struct buffer *out, struct error *err);
