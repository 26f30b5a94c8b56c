/* Receipts: the signed record of a session, made from its journal. docs/reference/governance.md has
 * the form.
 */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"
#include "kernelhost/receipts/signing_key.h"

/*
 * The digests of the datasets whose bits are set; the caller owns the result. It reads each file
 * that has changed since it was last read, so keep it off an event loop.
 */
json_t *receipt_datasets(const struct signing_key *signing_key, const struct profile *profile,
                         uint64_t datasets, struct error *err);

/* Everything is borrowed. */
struct receipt_subject {
    const struct profile *profile; /* a shallow copy will do, to show a session's lower limits */
    const json_t *inventory;       /* from inventory_of */
    const json_t *datasets;        /* from receipt_datasets */
    int journal;
    int workspace;                /* a directory descriptor, or -1 */
    const char *workspace_path;   /* only where it is a folder of the user's */
    double started;               /* likewise: clock_wall() before the session began */
    const char *tenant, *session; /* may be NULL */
};

/* Appends the signed document. It reads the whole workspace, so keep it off an event loop. */
int receipt_write(const struct signing_key *signing_key, const struct receipt_subject *subject,
                  struct buffer *out, struct error *err);
