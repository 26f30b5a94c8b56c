/*
 * The .ipynb document, version 4. Metadata and outputs stay JSON as it was spelled, so big
 * integers, NaN and 1.50 are written back as they were read. What a run adds is strict JSON. A
 * notebook owns its cells, and a cell all that it points to.
 */
#pragma once

#include "base/error.h"
#include "notebooks/output.h"

#define NOTEBOOK_MAX_SIZE (1 * GIB)
#define NOTEBOOK_MAX_CELLS 100000
#define NOTEBOOK_MINOR_WITH_IDS 5 /* cells have ids from version 4.5 on */

enum cell_type {
    CELL_CODE,
    CELL_MARKDOWN,
    CELL_RAW,
};

struct cell {
    enum cell_type type;
    char *id;               /* NULL if it had none; writing makes ids valid and unique */
    struct buffer source;   /* text; change it with cell_set_source */
    struct buffer metadata; /* always an object */
    long execution_count;   /* negative for none */
    struct outputs outputs; /* written for code cells alone, as the count is */
    struct buffer spelling; /* of the source, until that is changed */
    struct buffer others;   /* an object of the remaining members, such as attachments */
};

struct notebook {
    const char *encoding; /* of the file that it was read from; NULL for plain UTF-8 */
    struct cell **cells;
    size_t count;
    struct buffer metadata; /* always an object */
    long minor;             /* nbformat_minor */
    struct buffer others;
};

#define AUTO_NOTEBOOK AUTO(notebook_free)

struct notebook *notebook_new(void);
void notebook_free(struct notebook **notebook);

/* Format 3 or 4, in any encoding. Errors are ERROR_USAGE and say where. */
struct notebook *notebook_parse(struct bytes raw, struct error *err);

/*
 * Reads at most `limit` bytes and follows links, as base/file.h does. By its name it also knows a
 * notebook that is kept as text (notebooks/jupytext.h). Errors name the path.
 */
struct notebook *notebook_load(int dir, const char *path, size_t limit, struct error *err);

/* Appends the document, laid out as Jupyter does. */
void notebook_write(struct buffer *out, const struct notebook *notebook);

/* Takes the cell, and returns it. An index of `count` appends. */
struct cell *notebook_insert(struct notebook *notebook, size_t index, struct cell *cell);

/* Hands the cell to the caller. */
struct cell *notebook_remove(struct notebook *notebook, size_t index);

/* A member of the metadata. Setting takes checked JSON, or NO_BYTES to remove the member. */
struct bytes notebook_get(const struct notebook *notebook, const char *key);
void notebook_set(struct notebook *notebook, const char *key, struct bytes value);

/* The kernel's language in lower case, which the caller frees, or NULL if it does not say. */
char *notebook_language(const struct notebook *notebook);

struct cell *cell_new(enum cell_type type, struct bytes source);
struct cell *cell_copy(const struct cell *cell);
void cell_free(struct cell **cell);

void cell_set_source(struct cell *cell, struct bytes source);

/* Forgets the outputs and the execution count. */
void cell_clear(struct cell *cell);

/* As notebook_get and notebook_set. */
struct bytes cell_get(const struct cell *cell, const char *key);
void cell_set(struct cell *cell, const char *key, struct bytes value);

bool cell_has_tag(const struct cell *cell, const char *tag);

/* "code", "markdown" or "raw". */
const char *cell_type_name(enum cell_type type);
