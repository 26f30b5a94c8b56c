#include "base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/buffer.h"

/* The first spelling is the one printed. */
struct unit {
    double scale;
    const char *spellings;
};

static const struct unit SIZES[] = {
    {1, "bytes byte b"},  {KIB, "KiB k kb ki"},        {MIB, "MiB m mb mi"},
    {GIB, "GiB g gb gi"}, {1024 * GIB, "TiB t tb ti"}, {0},
};

static const struct unit DURATIONS[] = {
    {604800, "weeks w week"}, /* read, and never printed */
    {0.001, "ms"},
    {1, "s sec secs second seconds"},
    {60, "min m mins minute minutes"},
    {3600, "h hr hrs hour hours"},
    {86400, "days d day"},
    {0},
};

static double scale_of(const struct unit *units, const char *word, size_t size)
{
    if (size == 0)
        return 1;
    for (; units->scale; units++)
        for (struct bytes rest = bytes_of(units->spellings), name; bytes_split(&rest, ' ', &name);)
            if (name.size == size && strncasecmp(name.data, word, size) == 0)
                return units->scale;
    return 0;
}

/* Reads a plain decimal number and its unit, and the blanks around them. */
static bool read_term(const char **text, const struct unit *units, double *value)
{
    const char *at = *text + strspn(*text, " \t");
    AUTO_FREE char *digits = xstrndup(at, strspn(at, "0123456789."));
    char *end;
    double number = strtod(digits, &end);
    if (end == digits || *end)
        return false;
    at += strlen(digits);
    at += strspn(at, " \t");
    const char *word = at;
    while (isalpha((unsigned char)*at))
        at++;
    double scale = scale_of(units, word, (size_t)(at - word));
    *value = number * scale;
    *text = at + strspn(at, " \t");
    return scale > 0 && (at > word || !**text);
}

int size_parse(const char *text, uint64_t *size, struct error *err)
{
    const char *rest = text;
    double value;
    if (!read_term(&rest, SIZES, &value) || *rest || value >= 0x1p62)
        return error_usage(err, "\"%s\" is not a size; write it like 512M, 2G or 1.5 GiB", text);
    *size = (uint64_t)value;
    return 0;
}

int duration_parse(const char *text, double *seconds, struct error *err)
{
    const char *rest = text;
    double total = 0, term;
    do {
        if (!read_term(&rest, DURATIONS, &term) || (total += term) > 1e10)
            return error_usage(err, "\"%s\" is not a duration; write it like 90, 30s, 15m or 7d",
                               text);
    } while (*rest);
    *seconds = total;
    return 0;
}

static struct quantity spell(double value, const struct unit *unit, double smallest)
{
    while (unit[1].scale && value >= unit[1].scale * smallest)
        unit++;
    struct quantity result;
    value /= unit->scale;
    snprintf(result.text, sizeof result.text, value < 999 ? "%.3g %.*s" : "%.0f %.*s", value,
             (int)strcspn(unit->spellings, " "), unit->spellings);
    return result;
}

struct quantity size_text(uint64_t size)
{
    return spell((double)size, SIZES, 1);
}

struct quantity duration_text(double seconds)
{
    return spell(seconds, seconds < 0.1 ? DURATIONS + 1 : DURATIONS + 2, 2);
}
