#include "kernelhost/grading/course/settings.h"

#include <fnmatch.h>
#include <math.h>
#include <strings.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "kernelhost/grading/course/nbgrader_config.h"
#include "kernelhost/grading/course/words.h"
#include "kernelhost/profile/config.h"

#define VERSION 1
#define MAX_SIZE (4 * MIB)
#define TOP_LEVEL_KEYS 2 /* at the head of KEYS */

enum kind {
    KIND_PARSED, /* whatever its parser takes */
    KIND_SWITCH,
    KIND_TEXT,
    KIND_DAYS,
    KIND_PATTERNS,
    KIND_STUDENTS,
    KIND_STUB,
};

static const char *const KINDS[] = {
    [KIND_SWITCH] = "true or false",
    [KIND_TEXT] = "a string",
    [KIND_DAYS] = "a whole number of days, such as 3",
    [KIND_PATTERNS] = "a list such as [\"*.py\"]",
    [KIND_STUDENTS] = "a map of students to times, as in {\"ada\": \"2d\"}",
    [KIND_STUB] = "a string, or a map of languages to strings",
};

static const struct key {
    const char *name;
    enum kind kind;
} KEYS[] = {
    {"version"},
    {"assignments"},
    {"due"},
    {"late_penalty"},
    {"max_penalty"},
    {"grace"},
    {"slip_days", KIND_DAYS},
    {"extensions", KIND_STUDENTS},
    {"accommodations", KIND_STUDENTS},
    {"strict", KIND_SWITCH},
    {"referee", KIND_SWITCH},
    {"reveal_tests", KIND_SWITCH},
    {"timeout"},
    {"time_limit"},
    {"keep_student_files", KIND_PATTERNS},
    {"ignore", KIND_PATTERNS},
    {"header", KIND_TEXT},
    {"footer", KIND_TEXT},
    {"code_stub", KIND_STUB},
    {"text_stub", KIND_TEXT},
    {"begin_solution", KIND_TEXT},
    {"end_solution", KIND_TEXT},
    {"begin_tests", KIND_TEXT},
    {"end_tests", KIND_TEXT},
    {"begin_scheme", KIND_TEXT},
    {"end_scheme", KIND_TEXT},
};

static bool is_of_kind(const json_t *value, enum kind kind)
{
    size_t strings = 0;
    while (json_is_string(json_array_get(value, strings)))
        strings++;
    double number = json_number_value(value);
    switch (kind) {
    case KIND_SWITCH:
        return json_is_boolean(value);
    case KIND_TEXT:
        return json_is_string(value);
    case KIND_DAYS:
        return json_is_number(value) && number >= 0 && number == floor(number);
    case KIND_PATTERNS:
        return json_is_array(value) && strings == json_array_size(value);
    case KIND_STUDENTS:
        return json_is_object(value);
    case KIND_STUB:
        return json_is_string(value) || json_is_object(value);
    default:
        return true;
    }
}

static int add_layer(json_t *values, const json_t *layer, bool top_level, struct error *err)
{
    if (!layer)
        return 0;
    if (!json_is_object(layer))
        return error_usage(err, "expected an object, as in {\"late_penalty\": \"10%%/day\"}");
    const char *names[COUNT_OF(KEYS) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        const json_t *value = json_object_get(layer, names[i] = KEYS[i].name);
        if (value && !is_of_kind(value, KEYS[i].kind))
            return error_usage(err, "\"%s\" must be %s", names[i], KINDS[KEYS[i].kind]);
    }
    if (config_check_keys(layer, names + (top_level ? 0 : TOP_LEVEL_KEYS), err) < 0)
        return -1;
    AUTO_JSON json_t *copy = json_deep_copy(layer);
    json_object_update_recursive(values, copy);
    return 0;
}

/* An assignment's own name wins over another spelling of it. NULL for a key that names none. */
static const char *assignment_named(const struct strings *assignments, const char *key)
{
    if (strings_contain(assignments, key))
        return key;
    for (size_t i = 0; i < assignments->count; i++)
        if (same_words(assignments->items[i], key))
            return assignments->items[i];
    return NULL;
}

static int add_file(struct settings *settings, const struct course *course, const char *assignment,
                    const json_t *file, struct error *err)
{
    const json_t *version = json_object_get(file, "version");
    json_t *assignments = json_object_get(file, "assignments"), *layer;
    if (version && json_number_value(version) != VERSION)
        return error_usage(
            err, "\"version\" must be the number %d, the only one that this kernelhost reads",
            VERSION);
    if (assignments && !json_is_object(assignments))
        return error_usage(err, "\"assignments\" must map names to settings");
    if (add_layer(settings->values, file, true, err) < 0)
        return -1;
    settings->slip_budget = json_number_value(json_object_get(file, "slip_days"));

    AUTO_STRINGS struct strings known = {0}, unknown = {0};
    course_list_assignments(course, &known);
    const char *key;
    json_object_foreach (assignments, key, layer) {
        const char *name = assignment_named(&known, key);
        if (!name)
            strings_add(&unknown, key);
        else if (same(name, assignment) && add_layer(settings->values, layer, false, err) < 0)
            return -1;
    }
    AUTO_FREE char *names = strings_join(&unknown, ", ");
    if (unknown.count)
        log_warning(NULL, "there are settings for %s, but no such assignment", names);
    return 0;
}

static int add_files(struct settings *settings, const struct course *course, const char *assignment,
                     struct error *err)
{
    const json_t *inherited = json_object_get(course->nbgrader, "settings");
    if (add_file(settings, course, assignment, inherited, err) < 0)
        return error_wrap(err, NBGRADER_CONFIG_FILE);
    if (!file_exists(course->dir, SETTINGS_FILE))
        return 0;
    AUTO_JSON json_t *file = tree_load(course->dir, SETTINGS_FILE, MAX_SIZE, err);
    if (!file)
        return -1;
    return add_file(settings, course, assignment, file, err) < 0 ? error_wrap(err, SETTINGS_FILE)
                                                                 : 0;
}

/* A string as it is, anything else as JSON for a parser to take or refuse, and NULL for NULL. */
static char *spelled(const json_t *value)
{
    struct buffer text = {0};
    if (!value)
        return NULL;
    if (json_is_string(value))
        buffer_add_text(&text, json_string_value(value));
    else
        tree_dump(&text, value);
    return buffer_take(&text);
}

static int read_duration(const json_t *values, const char *key, double *seconds, struct error *err)
{
    AUTO_FREE char *text = spelled(json_object_get(values, key));
    return text && duration_parse(text, seconds, err) < 0 ? error_wrap(err, "%s", key) : 0;
}

/* An extension is a length of time or a new due date. */
static int read_extension(const json_t *value, double due, double *seconds, struct error *err)
{
    AUTO_FREE char *text = spelled(value);
    if (duration_parse(text, seconds, err) == 0)
        return 0;
    if (moment_parse(bytes_of(text), seconds, err) < 0)
        return error_wrap(err, "it is no duration such as 2d, and");
    *seconds -= due;
    return 0;
}

/* Whoever writes 2 for a student's extra time does not mean two seconds. */
static void warn_without_unit(const json_t *value, const char *what, const char *student)
{
    AUTO_FREE char *text = spelled(value);
    char *end;
    if (text && strtod(text, &end) > 0 && !*end)
        log_warning(NULL, "%s%s has no unit, so it counts as %s seconds; write %sd or %sh", what,
                    student, text, text, text);
}

static int read_students(const json_t *values, struct error *err)
{
    const char *student;
    json_t *value, *accommodations = json_object_get(values, "accommodations");
    double seconds;
    json_object_foreach (json_object_get(values, "extensions"), student, value) {
        if (read_extension(value, 0, &seconds, err) < 0)
            return error_wrap(err, "the extension for %s", student);
        warn_without_unit(value, "the extension for ", student);
    }
    json_object_foreach (accommodations, student, value) {
        if (read_duration(accommodations, student, &seconds, err) < 0)
            return error_wrap(err, "accommodations");
        warn_without_unit(value, "the accommodation for ", student);
    }
    return 0;
}

static int read_late_rule(struct settings *settings, struct error *err)
{
    AUTO_FREE char *penalty = spelled(json_object_get(settings->values, "late_penalty"));
    AUTO_FREE char *cap = spelled(json_object_get(settings->values, "max_penalty"));
    if ((penalty && late_policy_parse(penalty, &settings->late, err) < 0) ||
        (cap && late_cap_parse(cap, &settings->late, err) < 0))
        return -1;
    settings->has_late_policy = penalty != NULL;
    return read_duration(settings->values, "grace", &settings->late.grace, err);
}

static int read_lateness(struct settings *settings, struct error *err)
{
    const json_t *values = settings->values;
    AUTO_FREE char *due = spelled(json_object_get(values, "due"));
    if (due && moment_parse(bytes_of(due), &settings->due, err) < 0)
        return error_wrap(err, "the due date");
    warn_without_unit(json_object_get(values, "grace"), "the grace", "");
    settings->slip_days = json_number_value(json_object_get(values, "slip_days"));
    return read_late_rule(settings, err) < 0 ? -1 : read_students(values, err);
}

int settings_load(const struct course *course, const char *assignment, const json_t *flags,
                  struct settings *settings, struct error *err)
{
    json_t *values = json_object();
    *settings = (struct settings){.values = values, .due = NAN};
    if (add_files(settings, course, assignment, err) < 0 ||
        add_layer(values, flags, false, err) < 0 || read_lateness(settings, err) < 0 ||
        read_duration(values, "time_limit", &settings->time_limit, err) < 0 ||
        read_duration(values, "timeout", &settings->timeout, err) < 0)
        return error_as(err, ERROR_USAGE);
    settings->strict = json_is_true(json_object_get(values, "strict"));
    settings->referee = !json_is_false(json_object_get(values, "referee"));
    settings->reveal_tests = json_is_true(json_object_get(values, "reveal_tests"));
    settings->header = tree_string(values, "header", NULL);
    settings->footer = tree_string(values, "footer", NULL);
    settings->stubs = (struct stubs){
        .code = tree_string(values, "code_stub", NULL),
        .text = tree_string(values, "text_stub", NULL),
        .begin_solution = tree_string(values, "begin_solution", NULL),
        .end_solution = tree_string(values, "end_solution", NULL),
        .begin_tests = tree_string(values, "begin_tests", NULL),
        .end_tests = tree_string(values, "end_tests", NULL),
        .begin_scheme = tree_string(values, "begin_scheme", NULL),
        .end_scheme = tree_string(values, "end_scheme", NULL),
    };
    return 0;
}

void settings_clear(struct settings *settings)
{
    json_decrefp(&settings->values);
}

json_t *settings_late_rule(const struct settings *settings)
{
    const json_t *values = settings->values;
    return json_pack("{sO* sO* sO*}", "late_penalty", json_object_get(values, "late_penalty"),
                     "max_penalty", json_object_get(values, "max_penalty"), "grace",
                     json_object_get(values, "grace"));
}

int settings_adopt_late_rule(struct settings *settings, json_t *rule, struct error *err)
{
    json_object_update_missing(settings->values, rule);
    return read_late_rule(settings, err);
}

struct stubs settings_stubs(const struct settings *settings, const struct notebook *notebook)
{
    struct stubs stubs = settings->stubs;
    AUTO_FREE char *language = notebook_language(notebook);
    stubs.code = tree_string(json_object_get(settings->values, "code_stub"),
                             language ? language : "python", stubs.code);
    return stubs;
}

/* The key that is the student's id or, failing that, the id in another case. */
static const char *key_for(const json_t *students, const char *student)
{
    if (json_object_get(students, student))
        return student;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)students, key, value)
        if (strcasecmp(key, student) == 0)
            return key;
    return NULL;
}

static double extra_time(const struct settings *settings, const char *kind, const char *student,
                         double due, double fallback)
{
    const json_t *students = json_object_get(settings->values, kind);
    const json_t *value = json_object_get(students, key_for(students, student));
    struct error checked_at_load;
    double seconds;
    return value && read_extension(value, due, &seconds, &checked_at_load) == 0 ? seconds
                                                                                : fallback;
}

double settings_extension(const struct settings *settings, const char *student, double due)
{
    return extra_time(settings, "extensions", student, due, NAN);
}

double settings_accommodation(const struct settings *settings, const char *student)
{
    return extra_time(settings, "accommodations", student, NAN, 0);
}

static void warn_of_strangers(const json_t *named, const char *rule, const struct strings *students)
{
    AUTO_JSON json_t *strangers = json_copy((json_t *)named);
    for (size_t i = 0; i < students->count; i++)
        json_object_del(strangers, key_for(named, students->items[i]));
    const char *student;
    json_t *value;
    json_object_foreach (strangers, student, value)
        log_warning(NULL, "%s has %s but no submission", student, rule);
}

void settings_check_rules(const struct settings *settings, const struct strings *submitters,
                          const struct strings *everyone, double due)
{
    const json_t *values = settings->values, *extensions = json_object_get(values, "extensions");
    warn_of_strangers(extensions, "an extension", submitters);
    warn_of_strangers(json_object_get(values, "accommodations"), "an accommodation", everyone);
    if (isnan(due) &&
        (settings->late.amount.value || settings->slip_days || json_object_size(extensions)))
        log_warning(NULL, "the assignment has no due date, so nothing is late; set one with --due");
    if (!settings->has_late_policy && (settings->late.capped || settings->late.grace))
        log_warning(NULL, "there is no late penalty for %s to act on; set one with --late-penalty",
                    settings->late.capped ? "max_penalty" : "the grace");
    if (settings->slip_days > settings->slip_budget)
        log_warning(NULL,
                    "the assignment takes %g slip days, but students have %g; their budget is "
                    "\"slip_days\" at the top of " SETTINGS_FILE,
                    settings->slip_days, settings->slip_budget);
}

static bool matches(const struct settings *settings, const char *key, const char *text)
{
    size_t i;
    const json_t *pattern;
    json_array_foreach (json_object_get(settings->values, key), i, pattern)
        if (fnmatch(json_string_value(pattern), text, 0) == 0)
            return true;
    return false;
}

bool settings_keep_file(const struct settings *settings, const char *path)
{
    return matches(settings, "keep_student_files", path);
}

bool settings_ignore_file(const struct settings *settings, const char *path)
{
    for (struct bytes rest = bytes_of(path), part; bytes_split(&rest, '/', &part);) {
        AUTO_FREE char *name = bytes_dup(part);
        if (matches(settings, "ignore", name))
            return true;
    }
    return matches(settings, "ignore", path);
}

void settings_drop_ignored(const struct settings *settings, struct files *files)
{
    struct strings *lists[] = {&files->notebooks, &files->others};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        AUTO_STRINGS struct strings all = *lists[i];
        *lists[i] = (struct strings){0};
        for (size_t n = 0; n < all.count; n++)
            if (!settings_ignore_file(settings, all.items[n]))
                strings_add(lists[i], all.items[n]);
    }
}
