/* A teacher's gradebook, and the body of an upload. */
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

#include "base/file.h"
#include "kernelhost/gateway/http/multipart.h"
#include "kernelhost/grading/exports/lms_file.h"

/* Any text is written as one field, which reads back as it was or as no formula. */
static void write_and_read_field(struct bytes input)
{
    AUTO_FREE char *text = bytes_dup(input);
    AUTO_BUFFER struct buffer line = {0};
    AUTO_CSV struct csv csv = {0};
    struct error err;
    csv_add_text(&line, text);
    buffer_add_text(&line, ",next\r\n");
    REQUIRE(csv_parse(buffer_view(&line), ',', &csv, &err) == 0);
    REQUIRE(csv.count == 1 && csv.rows[0].count == 2);
    const char *value = csv_value(&csv.rows[0], 0);
    REQUIRE(*value == '\'' || bytes_is(bytes_trim(bytes_of(text)), value));
    REQUIRE(!*value || !strchr("=+-@", *value));
}

FUZZ_TARGET(csv)
{
    write_and_read_field(input);

    AUTO_CLOSE int fd = memfd_create("gradebook", MFD_CLOEXEC);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    AUTO_LMS_FILE struct lms_file file = {0};
    struct error err;
    REQUIRE(file_write_fd(fd, input) == 0);
    if (lms_file_load(path, "hw", NULL, &file, &err) == 0)
        REQUIRE(file.table.header < file.table.csv.count &&
                file.grade < file.table.csv.rows[file.table.header].count);
}

/* Appends all that the reader finds in a body that arrives in pieces of `step` bytes. */
static void transcribe(struct buffer *out, struct bytes body, size_t step)
{
    AUTO(multipart_free) struct multipart reader = {0};
    REQUIRE(multipart_start(&reader, "multipart/form-data; boundary=cut"));
    for (; body.size; body = bytes_after(body, step)) {
        multipart_feed(&reader, bytes_first(body, step));
        struct bytes view;
        for (enum multipart_event event; (event = multipart_next(&reader, &view));) {
            if (event != MULTIPART_DATA)
                buffer_printf(out, "<%d>", event);
            if (event == MULTIPART_BEGIN || event == MULTIPART_DATA)
                buffer_add_bytes(out, view);
            if (event == MULTIPART_DONE || event == MULTIPART_MALFORMED)
                return;
        }
    }
}

/* A size of pieces, then a body. How it is cut up must make no difference. */
FUZZ_TARGET(multipart)
{
    size_t step = 1 + take_number(&input, 64);
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer in_pieces = {0};
    transcribe(&whole, input, input.size);
    transcribe(&in_pieces, input, step);
    REQUIRE(bytes_equal(buffer_view(&whole), buffer_view(&in_pieces)));
}
