#include "notebooks/nbgrader/region.h"

#include <ctype.h>

#include "base/text.h"

#define MAX_MARK 80        /* a longer line is a sentence */
#define LETTERS_PER_SLIP 6 /* so "BEGIN SOLUTION" may have two */

static void add_line(struct buffer *out, struct bytes indent, struct bytes line)
{
    buffer_add_bytes(out, indent);
    buffer_add_bytes(out, line);
    buffer_add_char(out, '\n');
}

static void add_stub(struct buffer *out, struct bytes opening, const char *stub)
{
    struct bytes indent = bytes_first(opening, (size_t)(bytes_trim(opening).data - opening.data));
    for (struct bytes rest = bytes_of(stub), line; bytes_split(&rest, '\n', &line);)
        add_line(out, indent, line);
}

static bool next_mark_is_end(struct bytes rest, struct region region)
{
    for (struct bytes line; bytes_split(&rest, '\n', &line) && !bytes_contain(line, region.begin);)
        if (bytes_contain(line, region.end))
            return true;
    return false;
}

int region_remove(struct bytes source, struct region region, const char *stub, struct buffer *kept,
                  struct buffer *removed, struct error *err)
{
    /* With a newline after every line, an empty last one counts, and checksums match nbgrader's. */
    AUTO_BUFFER struct buffer lines = {0};
    add_line(&lines, BYTES(""), source);

    size_t start = kept->size;
    int count = 0;
    bool inside = false;
    for (struct bytes rest = buffer_view(&lines), line; bytes_split(&rest, '\n', &line);) {
        if (bytes_contain(line, region.begin)) {
            if (inside)
                return error_usage(err, "%s comes twice with no %s between", region.begin,
                                   region.end);
            inside = true;
            count++;
            add_stub(kept, line, stub);
        } else if (bytes_contain(line, region.end)) {
            /* In both cases a misspelled BEGIN would otherwise publish what follows it. */
            if (!inside)
                return error_usage(err, "%s has no %s before it", region.end, region.begin);
            inside = next_mark_is_end(rest, region);
        } else if (!inside || removed) {
            add_line(inside ? removed : kept, BYTES(""), line);
        }
    }
    if (inside)
        return error_usage(err, "%s has no %s after it", region.begin, region.end);
    if (kept->size > start)
        buffer_truncate(kept, kept->size - 1);
    return count;
}

static char *capitals(struct bytes text)
{
    struct buffer letters = {0};
    for (size_t i = 0; i < text.size; i++)
        if (isalpha((unsigned char)text.data[i]))
            buffer_add_char(&letters, (char)toupper((unsigned char)text.data[i]));
    return buffer_take(&letters);
}

/* Only a line that starts as a comment or a rule does, so that code and prose are left alone. */
static bool resembles(struct bytes line, const char *mark)
{
    if (!line.size || line.size > MAX_MARK || !strchr("#=%/-<;", line.data[0]))
        return false;
    AUTO_FREE char *typed = capitals(line);
    AUTO_FREE char *meant = capitals(bytes_of(mark));
    return meant[0] && text_distance(typed, meant) <= strlen(meant) / LETTERS_PER_SLIP;
}

int region_check_gone(struct bytes text, struct region region, struct error *err)
{
    for (struct bytes line; bytes_split(&text, '\n', &line);) {
        line = bytes_trim(line);
        const char *meant = resembles(line, region.begin) ? region.begin
                            : resembles(line, region.end) ? region.end
                                                          : NULL;
        if (meant)
            return error_usage(err,
                               "\"%.*s\" is not quite %s, so students would get what it marks; "
                               "correct it, or reword it",
                               BYTES_ARG(line), meant);
    }
    return 0;
}
