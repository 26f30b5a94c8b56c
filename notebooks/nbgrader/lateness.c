#include "notebooks/nbgrader/lateness.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unictype.h>
#include <unistr.h>

#include "base/text.h"
#include "base/units.h"

#define ZONE_FOLDER "/usr/share/zoneinfo/"
#define HOUR 3600

/* CST, IST and BST each name several zones, so they are refused. AoE is "anywhere on Earth". */
static const struct {
    const char *name;
    int hours;
} ABBREVIATIONS[] = {
    {"Z", 0},     {"AoE", -12}, {"UTC", 0},   {"GMT", 0},   {"WET", 0},  {"WEST", 1},
    {"CET", 1},   {"CEST", 2},  {"EET", 2},   {"EEST", 3},  {"EST", -5}, {"EDT", -4},
    {"CDT", -5},  {"MST", -7},  {"MDT", -6},  {"PST", -8},  {"PDT", -7}, {"JST", 9},
    {"AEST", 10}, {"AEDT", 11}, {"NZST", 12}, {"NZDT", 13},
};

static time_t in_named_zone(struct tm fields, const char *zone)
{
    const char *current = getenv("TZ");
    AUTO_FREE char *saved = current ? xstrdup(current) : NULL;
    setenv("TZ", zone, 1);
    fields.tm_isdst = -1;
    time_t moment = mktime(&fields);
    if (saved)
        setenv("TZ", saved, 1);
    else
        unsetenv("TZ");
    tzset();
    return moment;
}

static bool zone_exists(const char *name)
{
    AUTO_FREE char *path = xasprintf(ZONE_FOLDER "%s", name);
    struct stat status;
    return isalpha((unsigned char)name[0]) && !strchr(name, '.') && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode);
}

/* "+0530", "-05:00", "UTC+1" */
static bool read_offset(const char *zone, long *seconds)
{
    zone += starts_with(zone, "UTC") || starts_with(zone, "GMT") ? 3 : 0;
    AUTO_FREE char *padded =
        xasprintf("%.1s%s%s", zone, strlen(zone) == 2 ? "0" : "", zone + !!*zone);
    struct tm offset = {0};
    const char *end = strptime(padded, "%z", &offset);
    *seconds = offset.tm_gmtoff;
    return end && !*end;
}

static bool in_zone(struct tm fields, const char *zone, time_t *moment)
{
    long offset;
    bool known = read_offset(zone, &offset);
    for (size_t i = 0; i < COUNT_OF(ABBREVIATIONS) && !known; i++) {
        known = strcasecmp(ABBREVIATIONS[i].name, zone) == 0;
        offset = (long)ABBREVIATIONS[i].hours * HOUR;
    }
    if (known)
        *moment = timegm(&fields) - offset;
    else if ((known = zone_exists(zone)))
        *moment = in_named_zone(fields, zone);
    return known;
}

/* A moment is read a part at a time, in any order, and may have each part once. */
enum part {
    PART_YEAR = 1 << 0,
    PART_MONTH = 1 << 1,
    PART_DAY = 1 << 2,
    PART_DATE = PART_YEAR | PART_MONTH | PART_DAY,
    PART_TIME = 1 << 3,
    PART_WEEKDAY = 1 << 4,
};

/* The first that fits is taken. None has a month and a day that could be taken for each other. */
static const struct {
    const char *pattern; /* for fnmatch, since strptime takes a year of any length */
    const char *format;
    unsigned parts;
} FORMS[] = {
    {"[0-9][0-9][0-9][0-9]-*", "%Y-%m-%d", PART_DATE},
    {"[0-9][0-9][0-9][0-9]/*", "%Y/%m/%d", PART_DATE},
    {"*.*.[12][0-9][0-9][0-9]*", "%d.%m.%Y", PART_DATE},
    {"*-*-[12][0-9][0-9][0-9]*", "%d-%b-%Y", PART_DATE},
    {"*", "%I:%M:%S %p", PART_TIME},
    {"*", "%I:%M %p", PART_TIME},
    {"*", "%I %p", PART_TIME},
    {"*", "%H:%M:%S", PART_TIME},
    {"*", "%H:%M", PART_TIME},
    {"[12][0-9][0-9][0-9]*", "%Y", PART_YEAR},
    {"*", "%dst", PART_DAY},
    {"*", "%dnd", PART_DAY},
    {"*", "%drd", PART_DAY},
    {"*", "%dth", PART_DAY},
    {"*", "%d", PART_DAY},
    {"*", "%b", PART_MONTH},
    {"*", "%a", PART_WEEKDAY},
    {"*", "at", 0},
    {"*", "on", 0},
};

struct reading {
    struct tm fields;
    unsigned parts;
    double fraction;
    struct bytes zone;
};

/* Each returns what follows, or NULL. */
static const char *read_fraction(const char *text, double *fraction)
{
    if (*text != '.')
        return text;
    for (double scale = 0.1; isdigit((unsigned char)*++text); scale /= 10)
        *fraction += (*text - '0') * scale;
    return text;
}

static const char *read_part(const char *text, struct reading *reading)
{
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        struct tm fields = reading->fields;
        unsigned parts = FORMS[i].parts;
        const char *end = fnmatch(FORMS[i].pattern, text, 0) == 0 && !(reading->parts & parts)
                              ? strptime(text, FORMS[i].format, &fields)
                              : NULL;
        if (!end || (parts != PART_TIME && parts != PART_DATE && !strchr(" ,.", *end)))
            continue;
        end += parts == PART_DATE && end[0] == 'T' && isdigit((unsigned char)end[1]);
        reading->fields = fields;
        reading->parts |= parts;
        return parts == PART_TIME ? read_fraction(end, &reading->fraction) : end + (*end == '.');
    }
    if (reading->zone.data)
        return NULL;
    reading->zone = (struct bytes){text, strcspn(text, " ,")};
    return text + reading->zone.size;
}

static bool is_real_day(struct tm fields)
{
    int day = fields.tm_mday;
    timegm(&fields);
    return fields.tm_mday == day && fields.tm_year >= 0;
}

/* Word processors and browsers put other spaces than ours before "PM". */
static char *with_plain_spaces(struct bytes text)
{
    struct buffer plain = {0};
    for (const uint8_t *at = (const uint8_t *)text.data, *end = at + text.size; at < end;) {
        ucs4_t character;
        size_t size = (size_t)u8_mbtouc(&character, at, (size_t)(end - at));
        bool space = uc_is_property_white_space(character);
        buffer_add(&plain, space ? " " : (const char *)at, space ? 1 : size);
        at += size;
    }
    return buffer_take(&plain);
}

int moment_parse_in(struct bytes text, const char *usual_zone, double *moment, struct error *err)
{
    AUTO_FREE char *copy = with_plain_spaces(utf8_head(bytes_trim(text), 100));
    struct reading reading = {0};
    const char *rest = copy;
    while (rest && *(rest += strspn(rest, " ,")))
        rest = read_part(rest, &reading);
    if (!rest || (reading.parts & PART_DATE) != PART_DATE || !is_real_day(reading.fields))
        return error_usage(err, "\"%s\" is not a time such as 2026-10-01 18:00 UTC", copy);
    if (!(reading.parts & PART_TIME))
        strptime("23:59:59", "%T", &reading.fields);

    AUTO_FREE char *zone = reading.zone.data ? bytes_dup(reading.zone) : NULL;
    time_t seconds;
    reading.fields.tm_isdst = -1;
    if (!zone && !usual_zone)
        seconds = mktime(&reading.fields);
    else if (!in_zone(reading.fields, zone ? zone : usual_zone, &seconds))
        return error_usage(err, "\"%s\" is not a time zone such as UTC, -0500 or Europe/Paris",
                           zone ? zone : usual_zone);
    *moment = (double)seconds + reading.fraction;
    return 0;
}

int moment_parse(struct bytes text, double *moment, struct error *err)
{
    return moment_parse_in(text, "UTC", moment, err);
}

struct timestamp moment_text(double moment, bool always_with_fraction)
{
    struct timestamp out = {""};
    if (isnan(moment))
        return out;
    time_t seconds = (time_t)floor(moment);
    int micro = (int)MIN(lround((moment - floor(moment)) * 1e6), 999999);
    struct tm fields;
    size_t size = strftime(out.text, sizeof(out.text), "%F %T", gmtime_r(&seconds, &fields));
    if (micro || always_with_fraction)
        snprintf(out.text + size, sizeof(out.text) - size, ".%06d", micro);
    return out;
}

/* Moves past the first of the words that comes next, and the blanks around it. */
static bool skip_any(const char **text, const char *words)
{
    *text += strspn(*text, " ");
    for (struct bytes rest = bytes_of(words), word; bytes_split(&rest, '|', &word);) {
        if (strncasecmp(*text, word.data, word.size) == 0) {
            *text += word.size + strspn(*text + word.size, " ");
            return true;
        }
    }
    return false;
}

static bool read_amount(const char **text, struct amount *amount)
{
    char *rest;
    amount->value = strtod(*text, &rest);
    bool valid = rest > *text && amount->value >= 0 && isfinite(amount->value);
    *text = rest;
    amount->percent = skip_any(text, "%|percent");
    if (!amount->percent)
        skip_any(text, "points|point|pts|pt");
    return valid;
}

static bool read_period(const char *text, double *period)
{
    struct error ignored;
    if (!skip_any(&text, "/|per |a |an |each |every ") || !*text)
        return false;
    AUTO_FREE char *counted = xasprintf("%s%s", isdigit((unsigned char)*text) ? "" : "1 ", text);
    return duration_parse(counted, period, &ignored) == 0 && *period > 0;
}

int late_policy_parse(const char *text, struct late_policy *policy, struct error *err)
{
    const char *rule = !strcasecmp(text, "none") ? "0" : !strcasecmp(text, "zero") ? "100%" : text;
    policy->period = 0;
    if (read_amount(&rule, &policy->amount) && (!*rule || read_period(rule, &policy->period)))
        return 0;
    return error_usage(
        err, "\"%s\" is not a late penalty such as none, zero, 25%%, 10%%/day or 0.5/hour", text);
}

int late_cap_parse(const char *text, struct late_policy *policy, struct error *err)
{
    const char *rest = text;
    policy->capped = strcasecmp(text, "none") != 0;
    if (!policy->capped || (read_amount(&rest, &policy->cap) && !*rest))
        return 0;
    return error_usage(err, "\"%s\" is not a limit on penalties such as 50%%, 3 or none", text);
}

static double points_of(struct amount amount, double maximum)
{
    return amount.percent ? amount.value * maximum / 100 : amount.value;
}

double late_penalty(const struct late_policy *policy, double seconds_late, double maximum)
{
    if (!(seconds_late > policy->grace))
        return 0;
    double times = policy->period ? ceil(seconds_late / policy->period) : 1;
    return MIN(times * points_of(policy->amount, maximum),
               policy->capped ? points_of(policy->cap, maximum) : INFINITY);
}
