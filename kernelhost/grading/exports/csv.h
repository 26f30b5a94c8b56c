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

/* With a decimal point or a decimal comma. NAN for anything else. */
double csv_number(const char *text);

#define CSV_MAX_ROWS_ABOVE 20 /* the headings, such as a title */
#define CSV_NO_COLUMN SIZE_MAX

/* A table with headings, in any encoding and with any usual delimiter. Starts zeroed. */
struct csv_file {
    const char *path;
    struct buffer text; /* in UTF-8, and otherwise as it was read */
    bool marked;        /* it began with a UTF-8 byte-order mark */
    struct csv csv;
    size_t header; /* the row of headings */
};

#define AUTO_CSV_FILE AUTO(csv_file_free)

int csv_file_load(const char *path, struct csv_file *file, struct error *err);
void csv_file_free(struct csv_file *file);

static inline const struct csv_row *csv_headings(const struct csv_file *file)
{
    return &file->csv.rows[file->header];
}

/* Whether a heading is any of "one|another", as same_words tells. */
bool csv_is_headed(const char *heading, const char *headings);

/* The column under the first of "one|another" that the file has. */
size_t csv_column(const struct csv_file *file, const char *headings);
