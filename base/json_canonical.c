#include "base/json_canonical.h"

#include "base/json_view.h"
#include "base/strings.h"

long double canonical_number(struct bytes number)
{
    AUTO_FREE char *text = bytes_dup(number);
    long double read = strpbrk(text, ".eE") ? strtod(text, NULL) : strtold(text, NULL);
    return read == 0 ? 0 : read; /* -0 too */
}

static char *enclosed(const char *open, const struct strings *parts, const char *close)
{
    AUTO_FREE char *joined = strings_join(parts, ",");
    return xasprintf("%s%s%s", open, joined, close);
}

char *canonical_text(struct bytes value)
{
    AUTO_STRINGS struct strings parts = {0};
    AUTO_BUFFER struct buffer plain = {0};
    struct buffer quoted = {0};
    switch (scan_type(value)) {
    case SCAN_NUMBER:
        return xasprintf("%La", canonical_number(value));
    case SCAN_STRING:
        scan_string(&plain, value);
        scan_quote(&quoted, buffer_view(&plain));
        return buffer_take(&quoted);
    case SCAN_ARRAY:
        for (struct bytes item; scan_next_item(&value, &item);)
            strings_adopt(&parts, canonical_text(item));
        return enclosed("[", &parts, "]");
    case SCAN_OBJECT:
        for (struct bytes key, member; scan_next_member(&value, &key, &member);) {
            AUTO_FREE char *name = canonical_text(key);
            AUTO_FREE char *text = canonical_text(member);
            strings_addf(&parts, "%s:%s", name, text);
        }
        strings_sort(&parts);
        return enclosed("{", &parts, "}");
    default:
        return bytes_dup(bytes_trim(value));
    }
}
