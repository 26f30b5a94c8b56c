#include <math.h>
#include <strings.h>

#include "base/log.h"
#include "kernelhost/grading/course/words.h"
#include "kernelhost/grading/exports/exports.h"
#include "kernelhost/grading/gradebook/roster.h"

#define MAX_NAMED 10 /* in one warning */

/* How surely a row is a student's, from least to most. */
enum row_match {
    UNLIKE,
    LIKE_IN_NAME,
    LIKE_IN_LOGIN,
    LIKE_IN_ID,
};

/* The best claim so far on one row. */
struct claim {
    enum row_match match;
    bool contested;
    char *student;
    double score; /* NAN if not graded */
    bool partial; /* some marks are still to be given by hand */
};

struct filling {
    const struct lms_file *file;
    struct claim *claims; /* for each row */
    struct strings unplaced;
};

static bool equals(const char *value, const char *known)
{
    return known && value[0] && strcasecmp(value, known) == 0;
}

/* Moodle calls someone "Participant 4711", and their `folder` "Name_4711_assignsubmission". */
static bool is_participant(const char *value, const struct result *result, const char *folder)
{
    const char *number = value + strcspn(value, "0123456789");
    if (number == value || !*number || number[strspn(number, "0123456789")])
        return false;
    AUTO_FREE char *infix = xasprintf("_%s_assignsubmission", number);
    bool spaced = strchr(value, ' ') != NULL; /* a login such as "ada42" is not participant 42 */
    return strstr(folder, infix) ||
           (spaced && (equals(number, result->lms_id) || equals(number, result->student)));
}

static enum row_match compare_id(const char *value, const struct result *result, const char *folder)
{
    if (equals(value, result->student) || equals(value, result->lms_id) ||
        equals(value, result->email) || is_participant(value, result, folder))
        return LIKE_IN_ID;
    size_t login = strcspn(value, "@");
    return value[login] && strlen(result->student) == login &&
                   strncasecmp(value, result->student, login) == 0
               ? LIKE_IN_LOGIN
               : UNLIKE;
}

static enum row_match compare_name(const char *value, const struct result *result)
{
    bool like = same_words(value, result->student);
    if (result->first_name && result->last_name) {
        AUTO_FREE char *forward = xasprintf("%s %s", result->first_name, result->last_name);
        AUTO_FREE char *backward = xasprintf("%s %s", result->last_name, result->first_name);
        like = like || same_words(value, forward) || same_words(value, backward);
    }
    return like ? LIKE_IN_NAME : UNLIKE;
}

static enum row_match compare_row(const struct lms_file *file, const struct csv_row *row,
                                  const struct result *result, const char *folder)
{
    enum row_match by_id = UNLIKE, by_name = UNLIKE;
    AUTO_BUFFER struct buffer name = {0};
    for (size_t c = 0; c < csv_headings(&file->table)->count; c++) {
        enum column_kind kind = file->kinds[c];
        const char *value = csv_value(row, c);
        enum row_match id = kind == COLUMN_ID || kind == COLUMN_UNKNOWN
                                ? compare_id(value, result, c ? "" : folder)
                                : UNLIKE;
        by_id = MAX(by_id, id);
        if (!by_name && (kind == COLUMN_NAME || kind == COLUMN_UNKNOWN))
            by_name = compare_name(value, result);
        if (kind == COLUMN_FIRST_NAME || kind == COLUMN_LAST_NAME)
            buffer_add_text(&name, value);
    }
    return by_id ? by_id : by_name || !name.size ? by_name : compare_name(name.data, result);
}

/* Everyone claims a row, graded or not, so that a namesake's score cannot land in theirs. */
static void place(void *context, const struct result *result)
{
    struct filling *filling = context;
    const struct lms_file *file = filling->file;
    AUTO_COLLECTED struct collected collected = collected_read(result->assignment, result->student);
    const char *folder = collected.return_prefix ? collected.return_prefix : result->student;
    enum row_match best = UNLIKE;
    size_t row = 0, rows = 0;
    for (size_t r = file->table.header + 1; r < file->table.csv.count; r++) {
        enum row_match match = compare_row(file, &file->table.csv.rows[r], result, folder);
        rows = match > best ? 1 : rows + (match == best);
        row = match > best ? r : row;
        best = MAX(best, match);
    }
    struct totals totals = result_totals(result);
    struct claim *claim = &filling->claims[row];
    bool found = best && rows == 1;
    if (found && best >= claim->match && claim->student && !claim->contested &&
        !isnan(claim->score))
        strings_add(&filling->unplaced, claim->student);
    if (found && best > claim->match) {
        free(claim->student);
        *claim = (struct claim){best, false, xstrdup(result->student),
                                result_has_score(result) ? totals.score : NAN, totals.awaiting > 0};
        return;
    }
    claim->contested |= found && best == claim->match;
    if (result_has_score(result))
        strings_add(&filling->unplaced, result->student);
}

static void add_score(struct buffer *out, const struct lms_file *file, double score)
{
    struct number number = points_text(score);
    char *point = file->decimal_comma ? strchr(number.text, '.') : NULL;
    if (point)
        *point = ',';
    buffer_printf(out, point && file->table.csv.delimiter == ',' ? "\"%s\"" : "%s", number.text);
}

/* Returns how many grades were written. Canvas's EX, for excused, is the teacher's and stays. */
static size_t fill(struct buffer *out, const struct filling *filling, double factor)
{
    const struct lms_file *file = filling->file;
    struct bytes rest = buffer_view(&file->table.text);
    size_t filled = 0, partial = 0;
    buffer_add_text(out, file->table.marked ? "\xEF\xBB\xBF" : "");
    for (size_t r = 0; r < file->table.csv.count; r++) {
        const struct csv_row *row = &file->table.csv.rows[r];
        const struct claim *claim = &filling->claims[r];
        if (!claim->student || claim->contested || isnan(claim->score) ||
            equals(csv_value(row, file->grade), "EX"))
            continue;
        bool short_row = file->grade >= row->count;
        struct bytes old = row->fields[MIN(file->grade, row->count - 1)].raw;
        size_t start = (size_t)(old.data - rest.data);
        buffer_add_bytes(out, bytes_first(rest, start + (short_row ? old.size : 0)));
        for (size_t c = row->count; c <= file->grade; c++)
            buffer_add_char(out, file->table.csv.delimiter);
        add_score(out, file, claim->score * factor);
        rest = bytes_after(rest, start + old.size);
        filled++;
        partial += claim->partial;
    }
    buffer_add_bytes(out, rest);
    if (partial)
        log_warning(file->table.path, "%zu of the grades still lack marks to be given by hand",
                    partial);
    return filled;
}

static void warn_of_unplaced(const struct filling *filling)
{
    AUTO_STRINGS struct strings first = {0};
    for (size_t i = 0; i < MIN(filling->unplaced.count, MAX_NAMED); i++)
        strings_add(&first, filling->unplaced.items[i]);
    AUTO_FREE char *names = strings_join(&first, ", ");
    if (first.count)
        log_warning(filling->file->table.path,
                    "no row, or more than one, has the id, address or name of %s%s; enter those "
                    "grades by hand",
                    names, filling->unplaced.count > first.count ? " and others" : "");
}

int export_lms_file(struct buffer *out, const struct lms_file *file,
                    const struct student_list *students, bool scale, struct error *err)
{
    double maximum = assignment_points(students->assignment, false);
    if (scale && (isnan(file->maximum) || !maximum))
        return error_usage(err,
                           "%s states no maximum to scale the scores to, in a \"Points Possible\" "
                           "row or a \"Maximum Grade\" column; leave out --lms-scale",
                           file->table.path);
    if (!scale && fabs(file->maximum - maximum) > 1e-6)
        log_warning(file->table.path,
                    "its grades are out of %s and ours out of %s; --lms-scale converts",
                    points_text(file->maximum).text, points_text(maximum).text);

    AUTO_FREE struct claim *claims = xcalloc(file->table.csv.count, sizeof(*claims));
    struct filling filling = {file, claims};
    int status = student_list_visit(students, place, &filling, err);
    if (status == 0) {
        size_t filled = fill(out, &filling, scale ? file->maximum / maximum : 1);
        warn_of_unplaced(&filling);
        if (!filled && filling.unplaced.count)
            status = error_usage(err, "none of the graded students is in %s", file->table.path);
    }
    for (size_t r = 0; r < file->table.csv.count; r++)
        free(claims[r].student);
    strings_free(&filling.unplaced);
    return status;
}
