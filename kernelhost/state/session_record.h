/*
 * What the gateway keeps about a session, in the session's folder:
 *
 *     record.json   all of it
 *     owner         a symbolic link that spells TENANT/NAME, to say whose a damaged record was
 *     deleted       the record, once its folder is to be erased
 */
#pragma once

#include "base/random.h"
#include "kernelhost/session/limits.h"

#define RECORD_FILE "record.json"
#define RECORD_MAX_NOTES (64 * KIB)

struct lasting_usage {
    double cpu_seconds;    /* of the supervisors that have ended */
    uint64_t disk, stored; /* the workspace, and all else; as last measured */
};

/* Owns all that it points to. */
struct record {
    struct uuid id; /* also the kernel id */
    char *name;
    char *tenant;
    char *profile;
    struct strings datasets;
    struct limits limits;
    double created;         /* wall time */
    json_t *notes;          /* an object, for dialects */
    json_t *metadata, *env; /* the client's: objects of strings, or NULL */
    struct lasting_usage usage;
    char *damage; /* if set, the file could not be read, and only the id and names mean anything */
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

/* The record as it is stored. It shares nothing with the record, so a thread may take it. */
struct record_text {
    struct uuid id;
    char *owner;
    struct buffer json;
};

struct record_text record_spell(const struct record *record);
void record_text_free(struct record_text *text);

/* `sessions` is the folder of all sessions. Both return once the change is on disk. */
int record_store(int sessions, const struct record_text *text, struct error *err);
int record_mark_deleted(int sessions, const char *id, struct error *err);

/* While it is so marked, a folder with no record is waste whatever it holds. */
int record_mark_unfinished(int sessions, const char *id, bool unfinished, struct error *err);

/* One that is missing or cannot be read has `damage`. With no `owner` either, it goes by its id. */
struct record record_read(int sessions, const char *id);

/* For a record that was written before there was an `owner`. */
void record_note_owner(int sessions, const struct record *record);

/* Whether a folder with no record was deleted, or provably holds nothing that anyone made. */
bool record_folder_is_waste(int sessions, const char *id);

/* When the session was last used is its record's time of change, or its journal's. */
void record_mark_used(int sessions, const char *id);
double record_last_used(int sessions, const struct record *record);

/* For people and clients. `live` is a describe_reply's content; if NULL, `status` counts. */
json_t *record_describe(const struct record *record, const json_t *live, const char *status);

void record_free(struct record *record);
