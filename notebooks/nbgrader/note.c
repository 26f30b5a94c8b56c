#include "notebooks/nbgrader/note.h"

#include "base/text.h"

#define MAX_TEXT 1000

void notes_add(struct notes *notes, enum severity severity, const char *format, ...)
{
    if (notes->count > NOTES_MAX)
        return;
    AUTO_BUFFER struct buffer text = {0};
    if (notes->count == NOTES_MAX) {
        buffer_add_text(&text, "More happened than can be listed here.");
        severity = SEVERITY_ALWAYS;
    } else {
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&text, format, arguments);
        va_end(arguments);
    }
    struct buffer line = {0};
    text_escape_controls(&line, utf8_head(buffer_view(&text), MAX_TEXT));
    *APPEND(notes->items, notes->count) = (struct note){severity, buffer_take(&line)};
}

void notes_free(struct notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        free(notes->items[i].text);
    free(notes->items);
    *notes = (struct notes){0};
}
