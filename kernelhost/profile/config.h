/*
 * From flags and the configuration file to profiles. Each layer overrides the one before: the
 * command's defaults, the file's profile, an inherited kernelspec, the flags.
 *
 *     {"version": 1, "default": "NAME", "profiles": {"NAME": {...}}, "server": {}, "tenants": {}}
 */
#pragma once

#include "base/json_tree.h"
#include "kernelhost/profile/profile.h"

#define CONFIG_VERSION 1

/* Who a profile is for, which decides its defaults. */
enum profile_use {
    USE_NONE,
    USE_PERSONAL, /* kernel, run, install */
    USE_GRADING,
    USE_SERVER, /* serve, mcp */
};

/* What a command line says about sessions. Starts zeroed, and owns its members. */
struct choices {
    char *config;
    char *profile;
    json_t *options; /* spelled as a profile in the file is */
};

#define AUTO_CHOICES AUTO(choices_free)
#define AUTO_PROFILE AUTO(profile_free)

void choices_free(struct choices *choices);

/*
 * Fills in a zeroed profile, which the caller frees even after a failure. `python` and `kernel`
 * are both NULL unless one was chosen, and `workspace` is NULL unless it was named.
 */
int profile_load(const struct choices *choices, enum profile_use use, struct profile *profile,
                 struct error *err);

struct config {
    char *path;               /* NULL if there is no file */
    struct profile *profiles; /* at least one, the default first; the flags apply to all */
    size_t profile_count;
    json_t *server, *tenants; /* objects or NULL, for the gateway to check and read */
};

/* For a server. Fills in a zeroed config, which the caller frees even after a failure. */
int config_load(const struct choices *choices, struct config *config, struct error *err);
void config_free(struct config *config);

/* Refuses a key that is not in `known`, which ends in NULL, and suggests the nearest that is. */
int config_check_keys(const json_t *object, const char *const *known, struct error *err);

/*
 * As tree_load, with jansson's `flags`, but a repeated key is an error: of two values, a person
 * may read the one and a program the other.
 */
json_t *config_read_json(const char *path, size_t limit, size_t flags, struct error *err);
