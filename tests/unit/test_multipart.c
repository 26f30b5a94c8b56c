#include "tests/unit/unit.h"

#include "kernelhost/gateway/http/multipart.h"

#define FORM                                                                                       \
    "ignored\r\n--B\r\nContent-Disposition: form-data; filename=\"a%22b\"\r\n\r\none\r\n-\r\n--A"  \
    "\r\n--B\r\nContent-Disposition: form-data\r\n\r\n\r\n--B--\r\nignored too"

/* Returns the last event, and spells the others into `story`. */
static enum multipart_event read_form(struct bytes body, size_t step, struct buffer *story)
{
    AUTO(multipart_free) struct multipart reader = {0};
    enum multipart_event event = MULTIPART_MORE;
    assert_true(multipart_start(&reader, "multipart/form-data; boundary=\"B\"; charset=utf-8"));
    for (struct bytes view; body.size; body = bytes_after(body, step)) {
        multipart_feed(&reader, bytes_first(body, step));
        while ((event = multipart_next(&reader, &view)) != MULTIPART_MORE && event < MULTIPART_DONE)
            if (event == MULTIPART_END)
                buffer_add_char(story, '>');
            else
                buffer_printf(story, event == MULTIPART_BEGIN ? "<%.*s:" : "%.*s", BYTES_ARG(view));
    }
    return event;
}

TEST(a_form_reads_the_same_however_it_is_cut_into_pieces)
{
    for (size_t step = 1; step <= sizeof FORM; step++) {
        AUTO_BUFFER struct buffer story = {0};
        assert_int_equal(read_form(BYTES(FORM), step, &story), MULTIPART_DONE);
        assert_string_equal(story.data, "<a\"b:one\r\n-\r\n--A><:>");
    }
}

TEST(an_endless_head_is_refused)
{
    AUTO_BUFFER struct buffer body = {0};
    AUTO_BUFFER struct buffer story = {0};
    buffer_printf(&body, "--B\r\n%100000s", "");
    assert_int_equal(read_form(buffer_view(&body), 4096, &story), MULTIPART_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_form_reads_the_same_however_it_is_cut_into_pieces),
        cmocka_unit_test(an_endless_head_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
