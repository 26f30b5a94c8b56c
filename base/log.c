#include "base/log.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_view.h"
#include "base/text.h"

#define MAX_TEXT (2 * KIB)

static void add_json(struct buffer *line, const char *level, const char *subject, struct bytes text)
{
    buffer_printf(line, "{\"time\":\"%s\",\"level\":\"%s\",", timestamp_of(clock_wall()).text,
                  level);
    if (subject) {
        buffer_add_text(line, "\"subject\":");
        scan_quote(line, bytes_of(subject));
        buffer_add_char(line, ',');
    }
    buffer_add_text(line, "\"message\":");
    scan_quote(line, text);
    buffer_add_char(line, '}');
}

static void add_plain(struct buffer *line, const char *level, const char *subject,
                      struct bytes text)
{
    buffer_add_text(line, "kernelhost: ");
    if (!same(level, "info"))
        buffer_printf(line, "%s: ", level);
    if (subject) {
        text_escape_controls(line, bytes_of(subject));
        buffer_add_text(line, ": ");
    }
    text_escape_controls(line, text);
}

void log_line(const char *level, const char *subject, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    const char *style = getenv("KERNELHOST_LOG");
    (style && same(style, "json") ? add_json : add_plain)(&line, level, subject,
                                                          utf8_head(buffer_view(&text), MAX_TEXT));
    buffer_add_char(&line, '\n');
    file_write_fd(STDERR_FILENO, buffer_view(&line));
}
