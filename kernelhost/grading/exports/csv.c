#include "kernelhost/grading/exports/csv.h"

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
