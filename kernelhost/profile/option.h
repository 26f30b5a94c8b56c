/* The options that shape a session: one table for the flags, the configuration file and --help. */
#pragma once

#include "kernelhost/profile/config.h"

struct option_value;

/* How an option's values are spelled and combined. */
enum option_trait {
    OPTION_SWITCH = 1 << 0,    /* takes no value */
    OPTION_LIST = 1 << 1,      /* repeatable; a later layer adds to an earlier one */
    OPTION_REPLACES = 1 << 2,  /* a list that a later layer replaces instead */
    OPTION_PAIRS = 1 << 3,     /* a list of NAME=VALUE, which the file may give as an object */
    OPTION_PATH = 1 << 4,      /* the value, or a pair's, is a path */
    OPTION_PROGRAM = 1 << 5,   /* the value is a path if it has a slash, else a name to look up */
    OPTION_ENGINE = 1 << 6,    /* chooses the kernel, so it displaces any earlier choice */
    OPTION_COMMAND = 1 << 7,   /* the value is a shell command, whose words may be paths */
    OPTION_AUTOMATIC = 1 << 8, /* the value is a path, or one of the words auto and none */
};

#define FOR_USE(use) (1U << (use))

struct option {
    const char *name;
    const char *value; /* its placeholder in the help */
    int (*set)(const struct option_value *value, struct error *err);
    size_t offset; /* in struct profile */
    unsigned traits;
    const char *help;
    const char *defaults[USE_SERVER + 1]; /* as a user would type them; see option_default */
    unsigned only;                        /* FOR_USE flags, or 0 for every use */
};

/* Ended by a NULL name. */
extern const struct option OPTIONS[];

const struct option *option_find(const char *name);
bool option_applies(const struct option *option, enum profile_use use);

/* NULL if there is none, or if it depends on the machine. */
const char *option_default(const struct option *option, enum profile_use use);

/* `text` with any path in it made absolute against `base`, as place_absolute does. Caller frees. */
char *option_anchor(const struct option *option, const char *text, const char *base);

void options_set_defaults(struct profile *profile, enum profile_use use);

/* The defaults that depend on other options, once every layer is applied. */
void options_derive_defaults(struct profile *profile, enum profile_use use);

/*
 * Applies one layer: an object of options. `file` is the configuration file that holds it, or NULL
 * for flags. With a NULL profile it checks names and shapes alone, and looks at nothing on disk.
 */
int options_apply(struct profile *profile, enum profile_use use, json_t *layer, const char *file,
                  struct error *err);
