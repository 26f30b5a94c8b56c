#include "kernelhost/grading/course/identical.h"

#define MAX_NAMES 20 /* in one sentence */

void identical_add(struct identical *identical, const struct result *result)
{
    if (result->submitted && result->fingerprint.text[0])
        strings_addf(&identical->entries, "%s %s", result->fingerprint.text, result->student);
}

static char *describe_group(char *const *entries, size_t count)
{
    struct buffer text = {0};
    size_t named = count > MAX_NAMES + 1 ? MAX_NAMES : count;
    for (size_t i = 0; i < named; i++)
        buffer_printf(&text, "%s%s",
                      !i               ? ""
                      : i + 1 == count ? " and "
                                       : ", ",
                      strchr(entries[i], ' ') + 1);
    if (named < count)
        buffer_printf(&text, " and %zu others", count - named);
    buffer_add_text(&text, " handed in the same answers.");
    return buffer_take(&text);
}

void identical_describe(struct identical *identical, struct strings *sentences)
{
    strings_sort(&identical->entries);
    char *const *entries = identical->entries.items;
    for (size_t first = 0, end = 0; first < identical->entries.count; first = end) {
        size_t prefix = strcspn(entries[first], " ") + 1;
        while (end < identical->entries.count && strncmp(entries[first], entries[end], prefix) == 0)
            end++;
        if (end - first > 1)
            strings_adopt(sentences, describe_group(entries + first, end - first));
    }
}

void identical_free(struct identical *identical)
{
    strings_free(&identical->entries);
}
