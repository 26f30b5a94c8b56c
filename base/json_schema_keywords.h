/* Between json_schema.c, which walks a schema, and json_schema_keywords.c, which says what each
 * part means. */
#pragma once

#include "base/json_view.h"

struct matcher {
    struct bytes root;
    struct buffer path; /* of the value at hand */
    size_t work;        /* bytes looked at so far */
    unsigned depth;
    bool gave_up;
    struct error *err;
};

/* One keyword of one schema, and the value that it is to judge. */
struct rule {
    struct matcher *matcher;
    struct bytes schema, argument, value;
};

/* What a keyword's argument must be. */
enum argument {
    ARGUMENT_ANY,
    ARGUMENT_BOOL,
    ARGUMENT_NUMBER,
    ARGUMENT_POSITIVE,
    ARGUMENT_COUNT,
    ARGUMENT_ARRAY,
    ARGUMENT_NAMES,
    ARGUMENT_TYPES,
    ARGUMENT_REFERENCE,
    ARGUMENT_SCHEMA,
    ARGUMENT_SCHEMA_LIST,
    ARGUMENT_SCHEMA_MAP,
};

struct keyword {
    const char *name;
    enum argument argument;
    enum scan_type judges; /* other types pass; SCAN_NONE for all */
    bool (*holds)(
        const struct rule *rule); /* NULL for one that only describes, or serves another */
};

/* Ended by a zeroed row. */
extern const struct keyword KEYWORDS[];

bool matcher_accepts(struct matcher *matcher, struct bytes schema, struct bytes value);

/* Counts work, and is false once there has been too much. */
bool matcher_spend(struct matcher *matcher, size_t size);

/* Records "PATH WORDS", and is false. */
bool matcher_refuse(struct matcher *matcher, const char *format, ...) PRINTF(2, 3);

/* What a "$ref" points at, or NO_BYTES. */
struct bytes schema_resolve(struct bytes root, struct bytes reference);

/* In words, as "an array", or NULL if `name` is no type. */
const char *schema_type_words(struct bytes name);
