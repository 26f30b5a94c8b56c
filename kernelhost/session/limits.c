#include "kernelhost/session/limits.h"

#include <math.h>

#include "base/units.h"
#include "kernelhost/profile/config.h"

#define MAX_MEASURE 1e15 /* exact in a double, and far beyond any machine */

static const struct limit {
    const char *name;
    enum measure measure;
    size_t offset;
    double least;
} LIMITS[] = {
    {"memory", MEASURE_SIZE, offsetof(struct limits, quota.memory), 16 * MIB},
    {"cpus", MEASURE_NUMBER, offsetof(struct limits, quota.cpus), 0.01},
    {"pids", MEASURE_COUNT, offsetof(struct limits, quota.pids), 4},
    {"disk", MEASURE_SIZE, offsetof(struct limits, quota.disk), 4 * KIB},
    {"max_output", MEASURE_SIZE, offsetof(struct limits, max_output), 1},
    {"timeout", MEASURE_SECONDS, offsetof(struct limits, timeout), 0.001},
    {"idle_timeout", MEASURE_SECONDS, offsetof(struct limits, idle_timeout), 0.001},
    {"lifetime", MEASURE_SECONDS, offsetof(struct limits, lifetime), 0.001},
};

static bool is_whole(enum measure measure)
{
    return measure == MEASURE_COUNT || measure == MEASURE_SIZE;
}

int measure_read(enum measure measure, const json_t *value, void *out, struct error *err)
{
    const char *text = json_string_value(value);
    if (text && measure == MEASURE_SIZE)
        return size_parse(text, out, err);
    if (text && measure == MEASURE_SECONDS)
        return duration_parse(text, out, err);
    char *end = NULL;
    double number = text ? strtod(text, &end) : json_number_value(value);
    if ((text ? end == text || *end : !json_is_number(value)) ||
        !(number >= 0 && number <= MAX_MEASURE) || (is_whole(measure) && number != floor(number)))
        return error_usage(err, "expected a %snumber that is not negative",
                           is_whole(measure) ? "whole " : "");
    if (is_whole(measure))
        *(uint64_t *)out = (uint64_t)number;
    else
        *(double *)out = number;
    return 0;
}

static double amount(const struct limits *limits, const struct limit *limit)
{
    const void *field = (const char *)limits + limit->offset;
    return is_whole(limit->measure) ? (double)*(const uint64_t *)field : *(const double *)field;
}

static struct quantity spelled(const struct limit *limit, double value)
{
    if (limit->measure == MEASURE_SIZE)
        return size_text((uint64_t)value);
    if (limit->measure == MEASURE_SECONDS)
        return duration_text(value);
    struct quantity plain;
    snprintf(plain.text, sizeof plain.text, "%g", value);
    return plain;
}

struct limits limits_of(const struct profile *profile)
{
    return (struct limits){profile->quota, profile->max_output, profile->timeout,
                           profile->idle_timeout, profile->lifetime};
}

void limits_apply(const struct limits *limits, struct profile *profile)
{
    profile->quota = limits->quota;
    profile->max_output = limits->max_output;
    profile->timeout = limits->timeout;
    profile->idle_timeout = limits->idle_timeout;
    profile->lifetime = limits->lifetime;
}

void limits_restrict(struct limits *limits, const struct limits *wanted)
{
    for (const struct limit *limit = LIMITS; limit < LIMITS + COUNT_OF(LIMITS); limit++) {
        double most = amount(limits, limit), asked = amount(wanted, limit);
        if (asked > 0 && (most == 0 || asked < most))
            memcpy((char *)limits + limit->offset, (const char *)wanted + limit->offset,
                   sizeof(uint64_t));
    }
}

bool limits_equal(const struct limits *a, const struct limits *b)
{
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++)
        if (amount(a, &LIMITS[i]) != amount(b, &LIMITS[i]))
            return false;
    return true;
}

static int lower(struct limits *limits, const struct limit *limit, const json_t *value,
                 struct error *err)
{
    double most = amount(limits, limit);
    if (measure_read(limit->measure, value, (char *)limits + limit->offset, err) < 0)
        return -1;
    double wanted = amount(limits, limit);
    if (wanted < limit->least && wanted != most)
        return error_usage(err, "it must be at least %s", spelled(limit, limit->least).text);
    if (most > 0 && wanted > most)
        return error_usage(err, "the profile allows at most %s", spelled(limit, most).text);
    return 0;
}

int limits_lower(struct limits *limits, const json_t *wanted, struct error *err)
{
    if (!wanted || json_is_null(wanted))
        return 0;
    if (!json_is_object(wanted))
        return error_usage(err, "\"limits\" must be an object, such as {\"memory\": \"512M\"}");
    const char *names[COUNT_OF(LIMITS) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++)
        names[i] = LIMITS[i].name;
    if (config_check_keys(wanted, names, err) < 0)
        return error_wrap(err, "cannot read \"limits\"");
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++) {
        const json_t *value = json_object_get(wanted, names[i]);
        if (value && !json_is_null(value) && lower(limits, &LIMITS[i], value, err) < 0)
            return error_wrap(err, "cannot set the limit \"%s\"", names[i]);
    }
    return 0;
}

json_t *limits_describe(const struct limits *limits)
{
    json_t *described = json_object();
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++) {
        double value = amount(limits, &LIMITS[i]);
        json_t *number = value == floor(value) ? json_integer((json_int_t)value) : json_real(value);
        json_object_set(described, LIMITS[i].name, value > 0 ? number : json_null());
        json_decref(number);
    }
    return described;
}
