/* What the gateway keeps about a session, as a file in the session's folder. */
#pragma once

#include "base/random.h"
#include "kernelhost/session/limits.h"

#define RECORD_FILE "record.json"
#define RECORD_MAX_NOTES (64 * KIB)

/* Owns all that it points to. */
struct record {
    struct uuid id; /* also the kernel id */
    char *name;
    char *tenant;
    char *profile;
    struct strings datasets;
    struct limits limits;
    double created; /* wall time */
    json_t *notes;  /* an object */
};

/* With all that the profile allows, but as yet no name and no tenant. */
struct record record_for(const struct profile *profile, struct uuid id);

/* Bit N stands for the profile's Nth dataset. */
uint64_t record_dataset_bits(const struct record *record, const struct profile *profile);

/* For the names of sessions and tenants. */
#define NAME_RULE "1 to 128 letters, digits and . _ : -, starting with a letter or digit"
bool name_allowed(const char *name);

/* Between a list and a JSON array. Reading appends, and is false for any other value. */
json_t *names_describe(const struct strings *names);
bool names_read(struct strings *names, const json_t *array);

/* `sessions` is the folder of all sessions. Writing is atomic but does not wait for the disk. */
int record_write(int sessions, const struct record *record, struct error *err);
int record_read(int sessions, const char *id, struct record *record, struct error *err);

/* When the session was last used is its record's time of change, or its journal's. */
void record_mark_used(int sessions, const struct record *record);
double record_last_used(int sessions, const struct record *record);

/* For people and clients. `live` is a describe_reply's content, or NULL and then `status` counts.
 */
json_t *record_describe(const struct record *record, const json_t *live, const char *status);

void record_free(struct record *record);
