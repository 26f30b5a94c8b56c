/* CSV as spreadsheets save it. A field remembers where it was, so one can be changed in place. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct csv_field {
    struct bytes raw; /* as spelled, borrowed from the text */
    char *value;      /* unquoted and trimmed */
};

struct csv_row {
    struct csv_field *fields; /* at least one */
    size_t count;
};

/* Starts zeroed. */
struct csv {
    char delimiter;
    struct csv_row *rows;
    size_t count;
};

#define AUTO_CSV AUTO(csv_free)

/* Lines may end in LF, CRLF or CR. The caller frees the table even after a failure. */
int csv_parse(struct bytes text, char delimiter, struct csv *csv, struct error *err);
void csv_free(struct csv *csv);

/* "" past the end of the row. */
const char *csv_value(const struct csv_row *row, size_t column);

/* Appends a field of text, quoted if need be, that no spreadsheet takes for a formula. */
void csv_add_text(struct buffer *out, const char *text);
