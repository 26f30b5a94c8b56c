#include "kernelhost/grading/exports/lms_file.h"

#include <ctype.h>
#include <math.h>

#include "base/file.h"
#include "base/text.h"

#define MAX_SIZE (64 * MIB)
#define MAX_ROWS_ABOVE 20   /* the headings, and Canvas's row of points below them */
#define MOODLE_ID_COLUMNS 4 /* identifier, full name, and any of ID number and address */
#define NO_BREAK_SPACE "\xC2\xA0"

static const struct {
    const char *heading;
    enum column_kind kind;
} HEADINGS[] = {
    {"ID", COLUMN_ID},
    {"SIS User ID", COLUMN_ID},
    {"SIS Login ID", COLUMN_ID},
    {"Integration ID", COLUMN_ID},
    {"Identifier", COLUMN_ID},
    {"ID number", COLUMN_ID},
    {"Username", COLUMN_ID},
    {"Email address", COLUMN_ID},
    {"Email", COLUMN_ID},
    {"Student", COLUMN_NAME},
    {"Full name", COLUMN_NAME},
    {"First name", COLUMN_FIRST_NAME},
    {"Last name", COLUMN_LAST_NAME},
    {"Surname", COLUMN_LAST_NAME},
};

/* A Moodle worksheet is for one assignment, and calls its column this in the teacher's language. */
static const char *const MOODLE_GRADE[] = {
    "Grade", "Bewertung", "Note", "Calificación", "Valutazione", "Nota", "Cijfer", "Ocena",
};

static const char *next_letter(const char *text)
{
    for (;;) {
        if (starts_with(text, NO_BREAK_SPACE))
            text += strlen(NO_BREAK_SPACE);
        else if (*text && isascii((unsigned char)*text) && !isalnum((unsigned char)*text))
            text++;
        else
            return text;
    }
}

bool same_words(const char *a, const char *b)
{
    if (!*next_letter(a))
        return false;
    for (;; a++, b++) {
        a = next_letter(a);
        b = next_letter(b);
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

/* Canvas writes "ps1 (4711)", and Moodle's gradebook "Assignment: ps1 (Real)". */
static bool names(const char *heading, const char *title)
{
    const char *bracket = strrchr(heading, '(');
    AUTO_FREE char *bare =
        xstrndup(heading, bracket ? (size_t)(bracket - heading) : strlen(heading));
    const char *colon = strchr(bare, ':');
    if (bracket && (same_words(bracket, "Feedback") || same_words(bracket, "Percentage") ||
                    same_words(bracket, "Letter")))
        return false;
    return same_words(heading, title) || same_words(bare, title) ||
           (colon && same_words(colon, title));
}

static bool is_moodle_grade(const char *heading)
{
    for (size_t i = 0; i < COUNT_OF(MOODLE_GRADE); i++)
        if (same_words(heading, MOODLE_GRADE[i]))
            return true;
    return false;
}

/* Returns how many columns could be the one, and sets `grade` to the last of them. */
static size_t find_grade(const struct csv_row *row, const char *title, bool chosen, size_t *grade)
{
    size_t named = 0, generic = 0;
    for (size_t c = 0; c < row->count; c++) {
        if (names(csv_value(row, c), title)) {
            named++;
            *grade = c;
        } else if (!named && !chosen && is_moodle_grade(csv_value(row, c))) {
            generic++;
            *grade = c;
        }
    }
    return named ? named : generic;
}

static size_t count_filled(const struct csv_row *row)
{
    size_t filled = 0;
    for (size_t c = 0; c < row->count; c++)
        filled += csv_value(row, c)[0] != '\0';
    return filled;
}

/* The headings are the fullest of the first rows, under whichever delimiter makes that fullest. */
static int find_headings(struct lms_file *sheet, struct error *err)
{
    size_t best = 1;
    struct error broken = {0};
    error_usage(err, "it has no row of headings");
    for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
        AUTO_CSV struct csv csv = {0};
        struct error failure = {0};
        csv_parse(buffer_view(&sheet->text), *delimiter, &csv, &failure);
        size_t before = best;
        for (size_t r = 0; r < MIN(csv.count, MAX_ROWS_ABOVE); r++) {
            if (count_filled(&csv.rows[r]) > best) {
                best = count_filled(&csv.rows[r]);
                sheet->header = r;
            }
        }
        if (best > before) {
            csv_free(&sheet->csv);
            sheet->csv = csv;
            csv = (struct csv){0};
            broken = failure;
        }
    }
    if (broken.kind)
        *err = broken;
    return best > 1 && !broken.kind ? 0 : -1;
}

static void classify_columns(struct lms_file *sheet)
{
    const struct csv_row *header = &sheet->csv.rows[sheet->header];
    bool english = false;
    sheet->kinds = xcalloc(header->count, sizeof(*sheet->kinds));
    for (size_t c = 0; c < header->count; c++) {
        for (size_t i = 0; i < COUNT_OF(HEADINGS); i++)
            if (same_words(csv_value(header, c), HEADINGS[i].heading))
                sheet->kinds[c] = HEADINGS[i].kind;
        english |= sheet->kinds[c] > COLUMN_ID;
    }
    for (size_t c = 0; !english && c < MIN(sheet->grade, MOODLE_ID_COLUMNS); c++)
        sheet->kinds[c] = COLUMN_UNKNOWN;
}

static const char *stated_maximum(const struct lms_file *sheet)
{
    const struct csv_row *header = &sheet->csv.rows[sheet->header];
    bool moodle = is_moodle_grade(csv_value(header, sheet->grade));
    size_t column = sheet->grade + 1;
    for (size_t c = 0; c < header->count; c++)
        if (same_words(csv_value(header, c), "Maximum Grade"))
            column = c;
    for (size_t r = sheet->header + 1; r < MIN(sheet->csv.count, sheet->header + MAX_ROWS_ABOVE);
         r++) {
        const struct csv_row *row = &sheet->csv.rows[r];
        if (moodle && isdigit((unsigned char)csv_value(row, column)[0]))
            return csv_value(row, column);
        for (size_t c = 0; c < row->count; c++)
            if (same_words(csv_value(row, c), "Points Possible"))
                return csv_value(row, sheet->grade);
    }
    return "";
}

static void read_maximum(struct lms_file *sheet)
{
    AUTO_FREE char *text = xstrdup(stated_maximum(sheet));
    char *comma = strchr(text, '.') ? NULL : strchr(text, ','), *end;
    sheet->decimal_comma = comma || (sheet->csv.delimiter == ';' && !strchr(text, '.'));
    if (comma)
        *comma = '.';
    double maximum = strtod(text, &end);
    sheet->maximum = end > text && !*end && maximum > 0 && isfinite(maximum) ? maximum : NAN;
}

static int read_layout(struct lms_file *sheet, const char *assignment, const char *column,
                       struct error *err)
{
    if (find_headings(sheet, err) < 0)
        return -1;
    const struct csv_row *header = &sheet->csv.rows[sheet->header];
    const char *title = column ? column : assignment;
    size_t found = find_grade(header, title, column != NULL, &sheet->grade);
    if (found != 1) {
        AUTO_STRINGS struct strings headings = {0};
        for (size_t c = 0; c < header->count; c++)
            strings_addf(&headings, "\"%s\"", csv_value(header, c));
        AUTO_FREE char *list = strings_join(&headings, ", ");
        return error_usage(err, "%s is for \"%s\"; name one with --lms-column. They are %s",
                           found ? "more than one column" : "no column", title, list);
    }
    classify_columns(sheet);
    read_maximum(sheet);
    return 0;
}

int lms_file_load(const char *path, const char *assignment, const char *column,
                  struct lms_file *sheet, struct error *err)
{
    AUTO_BUFFER struct buffer raw = {0};
    sheet->path = path;
    if (file_read(AT_FDCWD, path, MAX_SIZE, &raw, err) < 0)
        return error_as(err, ERROR_USAGE);
    if (bytes_start_with(buffer_view(&raw), "PK\3\4"))
        return error_usage(err, "%s is a workbook; save it as CSV", path);
    sheet->marked = bytes_start_with(buffer_view(&raw), "\xEF\xBB\xBF");
    if (text_from_file_bytes(&sheet->text, buffer_view(&raw), err) < 0 ||
        read_layout(sheet, assignment, column, err) < 0)
        return error_wrap(err, "cannot fill in %s", path);
    return 0;
}

void lms_file_free(struct lms_file *sheet)
{
    csv_free(&sheet->csv);
    buffer_free(&sheet->text);
    free_pointer(&sheet->kinds);
}
