#include "kernelhost/grading/course/settings.h"

#include <fnmatch.h>
#include <math.h>

#include "base/file.h"
#include "base/units.h"
#include "kernelhost/profile/config.h"

#define VERSION 1
#define MAX_SIZE (4 * MIB)

/* The first two are for the top level alone. */
static const char *const KEYS[] = {
    "version",    "assignments", "due",       "late_penalty",       "grace", "extensions", "strict",
    "time_limit", "code_stub",   "text_stub", "keep_student_files", NULL,
};

static int add_layer(json_t *values, const json_t *layer, const char *const *keys,
                     struct error *err)
{
    if (!layer)
        return 0;
    if (!json_is_object(layer))
        return error_usage(err, "expected an object, as in {\"late_penalty\": \"10%%/day\"}");
    if (config_check_keys(layer, keys, err) < 0)
        return -1;
    AUTO_JSON json_t *copy = json_deep_copy(layer);
    json_object_update_recursive(values, copy);
    return 0;
}

static int add_file(json_t *values, const struct course *course, const char *assignment,
                    struct error *err)
{
    if (!file_exists(course->dir, SETTINGS_FILE))
        return 0;
    AUTO_JSON json_t *file = tree_load(course->dir, SETTINGS_FILE, MAX_SIZE, err);
    if (!file)
        return -1;
    const json_t *version = json_object_get(file, "version");
    const json_t *assignments = json_object_get(file, "assignments");
    if (version && json_integer_value(version) != VERSION)
        return error_usage(err, SETTINGS_FILE ": this kernelhost reads only version %d", VERSION);
    if (assignments && !json_is_object(assignments))
        return error_usage(err, SETTINGS_FILE ": \"assignments\" must map names to settings");
    if (add_layer(values, file, KEYS, err) < 0 ||
        add_layer(values, json_object_get(assignments, assignment), KEYS + 2, err) < 0)
        return error_wrap(err, SETTINGS_FILE);
    return 0;
}

/* A string as it is, and anything else as JSON, for a parser to take or refuse. */
static char *spelled(const json_t *value)
{
    struct buffer text = {0};
    if (json_is_string(value))
        buffer_add_text(&text, json_string_value(value));
    else
        tree_dump(&text, value);
    return buffer_take(&text);
}

static int read_duration(const json_t *values, const char *key, double *seconds, struct error *err)
{
    const json_t *value = json_object_get(values, key);
    AUTO_FREE char *text = value ? spelled(value) : NULL;
    return text && duration_parse(text, seconds, err) < 0 ? error_wrap(err, "%s", key) : 0;
}

/* An extension is a length of time or a new due date. */
static int read_extension(const json_t *value, double due, double *seconds, struct error *err)
{
    AUTO_FREE char *text = spelled(value);
    if (!strchr(text, '-'))
        return duration_parse(text, seconds, err);
    if (moment_parse(bytes_of(text), seconds, err) < 0)
        return -1;
    *seconds -= due;
    return 0;
}

static int read_lateness(struct settings *settings, struct error *err)
{
    const json_t *due = json_object_get(settings->values, "due");
    const json_t *penalty = json_object_get(settings->values, "late_penalty");
    AUTO_FREE char *due_text = due ? spelled(due) : NULL;
    AUTO_FREE char *penalty_text = penalty ? spelled(penalty) : NULL;
    if (due && moment_parse(bytes_of(due_text), &settings->due, err) < 0)
        return error_wrap(err, "the due date");
    settings->has_late_policy = penalty != NULL;
    if (penalty && late_policy_parse(penalty_text, &settings->late, err) < 0)
        return -1;

    json_t *extensions = json_object_get(settings->values, "extensions"), *value;
    if (extensions && !json_is_object(extensions))
        return error_usage(err,
                           "\"extensions\" must map students to times, as in {\"ada\": \"2d\"}");
    const char *student;
    double seconds;
    json_object_foreach (extensions, student, value)
        if (read_extension(value, 0, &seconds, err) < 0)
            return error_wrap(err, "the extension for %s", student);
    return read_duration(settings->values, "grace", &settings->late.grace, err);
}

static int check_types(const json_t *values, struct error *err)
{
    int strict;
    const char *stub;
    json_t *patterns = NULL, *pattern;
    if (json_unpack((json_t *)values, "{s?b}", "strict", &strict) < 0)
        return error_usage(err, "\"strict\" must be true or false");
    if (json_unpack((json_t *)values, "{s?s s?s s?o}", "code_stub", &stub, "text_stub", &stub,
                    "keep_student_files", &patterns) < 0)
        return error_usage(err, "\"code_stub\" and \"text_stub\" must be strings");
    bool valid = !patterns || json_is_array(patterns);
    size_t i;
    json_array_foreach (patterns, i, pattern)
        valid &= json_is_string(pattern);
    return valid ? 0 : error_usage(err, "\"keep_student_files\" must be a list such as [\"*.py\"]");
}

int settings_load(const struct course *course, const char *assignment, const json_t *flags,
                  struct settings *settings, struct error *err)
{
    json_t *values = json_object();
    *settings = (struct settings){.values = values, .due = NAN};
    if (add_file(values, course, assignment, err) < 0 ||
        add_layer(values, flags, KEYS + 2, err) < 0 || check_types(values, err) < 0 ||
        read_lateness(settings, err) < 0 ||
        read_duration(values, "time_limit", &settings->time_limit, err) < 0)
        return error_as(err, ERROR_USAGE);
    settings->strict = json_is_true(json_object_get(values, "strict"));
    settings->stubs.code = tree_string(values, "code_stub", NULL);
    settings->stubs.text = tree_string(values, "text_stub", NULL);
    return 0;
}

void settings_clear(struct settings *settings)
{
    json_decrefp(&settings->values);
}

double settings_extension(const struct settings *settings, const char *student, double due)
{
    const json_t *value = json_object_get(json_object_get(settings->values, "extensions"), student);
    struct error checked_at_load;
    double seconds;
    return value && read_extension(value, due, &seconds, &checked_at_load) == 0 ? seconds : NAN;
}

bool settings_keep_file(const struct settings *settings, const char *path)
{
    size_t i;
    const json_t *pattern;
    json_array_foreach (json_object_get(settings->values, "keep_student_files"), i, pattern)
        if (fnmatch(json_string_value(pattern), path, 0) == 0)
            return true;
    return false;
}
