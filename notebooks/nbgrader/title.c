#include "notebooks/nbgrader/title.h"

#include "base/text.h"

#define MAX_HEADING 80
#define GENERATED_ID "cell-" /* as nbgrader's toolbar starts them */

static struct bytes strip(struct bytes text, const char *characters)
{
    while (text.size && strchr(characters, text.data[0]))
        text = bytes_after(text, 1);
    while (text.size && strchr(characters, text.data[text.size - 1]))
        text.size--;
    return text;
}

/* "## Question 2", or a line that opens with "**Question 2.**". NO_BYTES for any other. */
static struct bytes heading_of(struct bytes line)
{
    static const char *const LABELS[] = {"**Question", "**Exercise", "**Problem", "**Task",
                                         "**Part"};
    if (bytes_start_with(line, "#"))
        return strip(line, "#* \t\r:");
    for (size_t i = 0; i < COUNT_OF(LABELS); i++) {
        struct bytes rest = bytes_after(line, 2), bold;
        if (bytes_start_with(line, LABELS[i]) && bytes_split(&rest, '*', &bold))
            return strip(bold, " :.");
    }
    return NO_BYTES;
}

static struct bytes last_heading(struct bytes markdown, struct bytes heading)
{
    bool fenced = false;
    for (struct bytes line; bytes_split(&markdown, '\n', &line);) {
        fenced ^= bytes_start_with(bytes_trim(line), "```");
        if (!fenced && heading_of(line).size)
            heading = utf8_head(heading_of(line), MAX_HEADING);
    }
    return heading;
}

static char *make_title(const struct master *master, const struct bytes *headings, size_t index)
{
    const struct role *role = &master->cells[index].role;
    if (!headings[index].size)
        return xstrdup(role->id);
    size_t sharing = 0, place = 0;
    for (size_t i = 0; i < master->count; i++) {
        sharing +=
            role_has_points(&master->cells[i].role) && bytes_equal(headings[i], headings[index]);
        place = i == index ? sharing : place;
    }
    if (sharing < 2 || !role_has_points(role))
        return bytes_dup(headings[index]);
    return starts_with(role->id, GENERATED_ID)
               ? xasprintf("%.*s (%zu of %zu)", BYTES_ARG(headings[index]), place, sharing)
               : xasprintf("%.*s (%s)", BYTES_ARG(headings[index]), role->id);
}

void title_cells(struct master *master)
{
    AUTO_FREE struct bytes *headings = xcalloc(master->count + 1, sizeof(*headings));
    struct bytes heading = NO_BYTES;
    for (size_t i = 0; i < master->count; i++) {
        if (master->cells[i].cell->type == CELL_MARKDOWN)
            heading = last_heading(buffer_view(&master->cells[i].released), heading);
        headings[i] = heading;
    }
    for (size_t i = 0; i < master->count; i++)
        if (!role_is_plain(&master->cells[i].role))
            master->cells[i].title = make_title(master, headings, i);
}
