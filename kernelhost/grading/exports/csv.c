#include "kernelhost/grading/exports/csv.h"

#include <math.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/log.h"
#include "kernelhost/grading/course/words.h"

#define MAX_SIZE (64 * MIB)
#define NO_BREAK_SPACE "\xC2\xA0"

static bool ends_field(char c, char delimiter)
{
    return c == delimiter || c == '\n' || c == '\r';
}

/* Returns the field's length, or SIZE_MAX if its quote never closes. */
static size_t read_field(struct bytes text, char delimiter, struct buffer *value)
{
    size_t at = 0;
    while (at < text.size && text.data[at] == ' ')
        at++;
    bool quoted = at < text.size && text.data[at] == '"';
    for (at += quoted; at < text.size && (quoted || !ends_field(text.data[at], delimiter)); at++) {
        bool quote = quoted && text.data[at] == '"';
        if (quote && !bytes_start_with(bytes_after(text, at), "\"\""))
            quoted = false;
        else
            buffer_add_char(value, text.data[at += quote]);
    }
    return quoted ? SIZE_MAX : at;
}

int csv_parse(struct bytes text, char delimiter, struct csv *csv, struct error *err)
{
    csv->delimiter = delimiter;
    while (text.size) {
        struct csv_row *row = APPEND(csv->rows, csv->count);
        for (bool more = true; more;) {
            AUTO_BUFFER struct buffer value = {0};
            size_t size = read_field(text, delimiter, &value);
            *APPEND(row->fields, row->count) = (struct csv_field){
                bytes_first(text, size), bytes_dup(bytes_trim(buffer_view(&value)))};
            if (size == SIZE_MAX)
                return error_usage(err, "row %zu opens a quote that is never closed", csv->count);
            text = bytes_after(text, size);
            more = text.size && text.data[0] == delimiter;
            text = bytes_after(text, bytes_start_with(text, "\r\n") ? 2 : 1);
        }
    }
    return 0;
}

void csv_free(struct csv *csv)
{
    for (size_t r = 0; r < csv->count; r++) {
        for (size_t c = 0; c < csv->rows[r].count; c++)
            free(csv->rows[r].fields[c].value);
        free(csv->rows[r].fields);
    }
    free(csv->rows);
    *csv = (struct csv){0};
}

const char *csv_value(const struct csv_row *row, size_t column)
{
    return column < row->count ? row->fields[column].value : "";
}

void csv_add_text(struct buffer *out, const char *text)
{
    char first = text[strspn(text, " \n\v\f")];
    bool formula = first && strchr("=+-@\t\r", first);
    bool quoted = formula || strpbrk(text, ",;\"\t\r\n");
    buffer_add_text(out, formula ? "\"'" : quoted ? "\"" : "");
    for (; *text; text++) {
        if (*text == '"')
            buffer_add_char(out, '"');
        buffer_add_char(out, *text);
    }
    buffer_add_text(out, quoted ? "\"" : "");
}

static size_t count_filled(const struct csv_row *row)
{
    size_t filled = 0;
    for (size_t c = 0; c < row->count; c++)
        filled += csv_value(row, c)[0] != '\0';
    return filled;
}

/* The headings are the fullest of the first rows, under whichever delimiter makes that fullest. */
static int find_headings(struct csv_file *file, struct error *err)
{
    size_t best = 1;
    struct error broken = {0};
    error_usage(err, "it has no row of headings");
    for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
        AUTO_CSV struct csv csv = {0};
        struct error failure = {0};
        csv_parse(buffer_view(&file->text), *delimiter, &csv, &failure);
        size_t before = best;
        for (size_t r = 0; r < MIN(csv.count, CSV_MAX_ROWS_ABOVE); r++) {
            if (count_filled(&csv.rows[r]) > best) {
                best = count_filled(&csv.rows[r]);
                file->header = r;
            }
        }
        if (best > before) {
            csv_free(&file->csv);
            file->csv = csv;
            csv = (struct csv){0};
            broken = failure;
        }
    }
    if (broken.kind)
        *err = broken;
    return best > 1 && !broken.kind ? 0 : -1;
}

/* What is pasted from a web page brings these along, and nobody can see them. */
static void use_plain_spaces(struct csv_field *field)
{
    for (char *at = field->value; (at = strstr(at, NO_BREAK_SPACE));) {
        *at++ = ' ';
        memmove(at, at + 1, strlen(at));
    }
    AUTO_FREE char *untrimmed = field->value;
    field->value = bytes_dup(bytes_trim(bytes_of(untrimmed)));
}

int csv_file_load(const char *path, struct csv_file *file, struct error *err)
{
    const char *encoding;
    file->path = path;
    if (file_read(AT_FDCWD, path, MAX_SIZE, &file->text, err) < 0)
        return error_as(err, ERROR_USAGE);
    if (bytes_start_with(buffer_view(&file->text), "PK\3\4"))
        return error_usage(err, "%s is a workbook; save it as CSV", path);
    file->marked = bytes_start_with(buffer_view(&file->text), "\xEF\xBB\xBF");
    if (encoding_to_utf8(&file->text, &encoding, err) < 0 || find_headings(file, err) < 0)
        return error_wrap(err, "cannot read %s", path);
    for (size_t r = 0; r < file->csv.count; r++)
        for (size_t c = 0; c < file->csv.rows[r].count; c++)
            use_plain_spaces(&file->csv.rows[r].fields[c]);
    if (encoding && !starts_with(encoding, "UTF"))
        log_info(path, "it is not UTF-8, and was read as %s", encoding);
    return 0;
}

void csv_file_free(struct csv_file *file)
{
    csv_free(&file->csv);
    buffer_free(&file->text);
}

/* Which of the headings it is, or SIZE_MAX. */
static size_t rank(const char *heading, const char *headings)
{
    size_t at = 0;
    for (struct bytes rest = bytes_of(headings), one; bytes_split(&rest, '|', &one); at++) {
        AUTO_FREE char *wanted = bytes_dup(one);
        if (same_words(heading, wanted))
            return at;
    }
    return SIZE_MAX;
}

bool csv_is_headed(const char *heading, const char *headings)
{
    return rank(heading, headings) != SIZE_MAX;
}

size_t csv_column(const struct csv_file *file, const char *headings)
{
    size_t column = CSV_NO_COLUMN, best = SIZE_MAX;
    for (size_t c = 0; c < csv_headings(file)->count; c++) {
        size_t at = rank(csv_value(csv_headings(file), c), headings);
        column = at < best ? c : column;
        best = MIN(best, at);
    }
    return column;
}

double csv_number(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *comma = strchr(copy, '.') ? NULL : strchr(copy, ','), *end;
    if (comma)
        *comma = '.';
    double number = strtod(copy, &end);
    return end > copy && !*end && isfinite(number) ? number : NAN;
}
