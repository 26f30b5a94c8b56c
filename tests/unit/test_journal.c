/* A journal that is torn, damaged, full or from the first release. */
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/session/journal.h"

#define AUTO_JOURNAL AUTO(journal_close)

/* A letter for each record: Q a request, o an output, A a reply, ~ trimmed, ? lost, . any other. */
static bool spell(void *out, struct message *message, UNUSED uint64_t offset)
{
    bool trimmed = scan_equals(message_field(message, "reason"), "trimmed");
    buffer_add_text(out, message_is(message, JOURNAL_GAP)         ? (trimmed ? "~" : "?")
                         : message_is(message, "execute_request") ? "Q"
                         : message_is(message, "execute_reply")   ? "A"
                         : message->channel == CHANNEL_IOPUB      ? "o"
                                                                  : ".");
    return true;
}

static char *story_of(int fd)
{
    struct buffer story = {0};
    struct error err;
    assert_int_equal(journal_read(fd, 0, spell, &story, &err), 0);
    return buffer_take(&story);
}

#define assert_story(fd, expected)                                                                 \
    do {                                                                                           \
        AUTO_FREE char *story_ = story_of(fd);                                                     \
        assert_string_equal(story_, expected);                                                     \
    } while (0)

static size_t count_of(const char *story, char letter)
{
    size_t count = 0;
    for (; *story; story++)
        count += *story == letter;
    return count;
}

static struct journal *open_on(int fd, uint64_t limit)
{
    AUTO_BUFFER struct buffer story = {0};
    struct error err;
    struct journal *journal = journal_open(dup(fd), limit, spell, &story, &err);
    assert_non_null(journal);
    return journal;
}

static int file_of(struct bytes content)
{
    int fd = memfd_create("journal", 0);
    file_write_fd(fd, content);
    return fd;
}

static void tell(struct journal *journal, const char *story, int padding)
{
    for (; *story; story++) {
        const char *type = *story == 'Q'   ? "execute_request"
                           : *story == 'A' ? "execute_reply"
                                           : "x";
        AUTO_MESSAGE struct message *message =
            message_makef(*story == 'o' ? CHANNEL_IOPUB : CHANNEL_SHELL, type, "", NULL,
                          "{\"text\":\"%*s\"}", *story == 'o' ? padding : 0, "");
        struct error err;
        assert_int_equal(journal_append(journal, message, false, &err), 0);
    }
}

/* `ends` gets the offset after each record. */
static void write_story(const char *story, struct buffer *whole, uint64_t *ends)
{
    AUTO_CLOSE int fd = file_of(NO_BYTES);
    AUTO_JOURNAL struct journal *journal = open_on(fd, GIB);
    for (size_t i = 0; story[i]; i++) {
        tell(journal, (char[]){story[i], '\0'}, 20);
        ends[i] = journal_end(journal);
    }
    lseek(fd, 0, SEEK_SET);
    file_read_fd(fd, MIB, whole);
}

TEST(torn_at_any_byte_it_keeps_its_whole_records_and_takes_more)
{
    AUTO_BUFFER struct buffer whole = {0};
    uint64_t ends[2];
    write_story("Qo", &whole, ends);
    for (size_t size = 0; size < whole.size; size++) {
        AUTO_CLOSE int fd = file_of(bytes_first(buffer_view(&whole), size));
        AUTO_JOURNAL struct journal *journal = open_on(fd, GIB);
        tell(journal, "A", 0);
        assert_story(fd, size < ends[0] ? "A" : "QA");
    }
}

TEST(a_changed_byte_costs_its_own_record_and_is_never_silent)
{
    AUTO_BUFFER struct buffer whole = {0};
    uint64_t ends[3];
    write_story("QoA", &whole, ends);
    for (size_t at = 0; at < ends[1]; at++) {
        whole.data[at] ^= 1;
        AUTO_CLOSE int fd = file_of(buffer_view(&whole));
        whole.data[at] ^= 1;
        AUTO_JOURNAL struct journal *journal = open_on(fd, GIB);
        tell(journal, "Q", 0);
        uint64_t left = (at < ends[0] ? ends[0] : ends[1]) - at;
        bool in_tag = left > 8 && left <= 12; /* the message itself is whole */
        assert_story(fd, at < strlen(JOURNAL_MAGIC) ? "?QoAQ"
                         : in_tag                   ? "QoAQ"
                         : at < ends[0]             ? "?oAQ"
                                                    : "Q?AQ");
    }
}

TEST(a_loss_shows_at_once_and_after_later_records)
{
    AUTO_CLOSE int fd = file_of(NO_BYTES);
    AUTO_JOURNAL struct journal *journal = open_on(fd, GIB);
    for (int i = 0; i < 2; i++)
        assert_int_equal(journal_admit_loss(journal), 0);
    assert_story(fd, "?");
    tell(journal, "Q", 0);
    assert_int_equal(journal_admit_loss(journal), 0);
    journal_close(&journal);
    journal = open_on(fd, GIB);
    tell(journal, "QA", 0);
    assert_story(fd, "?Q?QA");
}

static uint64_t stored(int fd)
{
    struct stat status;
    fstat(fd, &status);
    return (uint64_t)status.st_blocks * 512;
}

TEST(old_outputs_make_room_first_and_the_bound_holds_across_restarts)
{
    AUTO_CLOSE int fd = file_of(NO_BYTES);
    for (int cell = 0; cell < 20; cell++) {
        AUTO_JOURNAL struct journal *journal = open_on(fd, MIB);
        tell(journal, "QooooA", 50000);
        assert_in_range(stored(fd), 1, MIB + 60000);
    }
    AUTO_FREE char *story = story_of(fd);
    assert_true(count_of(story, 'Q') == 20 && count_of(story, 'A') == 20 && !strchr(story, '?'));
    assert_true(starts_with(story, "Q~") && ends_with(story, "QooooAQooooA"));
}

TEST(with_no_outputs_left_the_oldest_cells_make_room)
{
    AUTO_CLOSE int fd = file_of(NO_BYTES);
    for (int round = 0; round < 6; round++) {
        AUTO_JOURNAL struct journal *journal = open_on(fd, 256 * KIB);
        tell(journal, "QoA", 100000);
        for (int cell = 0; cell < 400; cell++)
            tell(journal, "QoA", 0);
        assert_in_range(stored(fd), 128 * KIB, 256 * KIB + 8 * KIB);
    }
    AUTO_FREE char *story = story_of(fd);
    assert_true(*story == '~' && !strchr(story, '?') && ends_with(story, "QoAQoA"));
}

TEST(one_from_the_first_release_opens_whole_and_takes_more)
{
    AUTO_BUFFER struct buffer released = {0};
    struct error err;
    assert_int_equal(file_read(AT_FDCWD, "tests/samples/journal-1", MIB, &released, &err), 0);
    AUTO_CLOSE int fd = file_of(buffer_view(&released));
    AUTO_JOURNAL struct journal *journal = open_on(fd, GIB);
    tell(journal, "QA", 0);
    assert_story(fd, ".QooAQooA.QA");
}

TEST(one_from_a_newer_release_is_refused_and_left_alone)
{
    AUTO_CLOSE int fd = file_of(BYTES("kernelhost journal 2\nwho knows"));
    struct error err;
    assert_null(journal_open(dup(fd), GIB, spell, NULL, &err));
    assert_contains(err.text, "newer");
    assert_int_equal(lseek(fd, 0, SEEK_END), 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(torn_at_any_byte_it_keeps_its_whole_records_and_takes_more),
        cmocka_unit_test(a_changed_byte_costs_its_own_record_and_is_never_silent),
        cmocka_unit_test(a_loss_shows_at_once_and_after_later_records),
        cmocka_unit_test(old_outputs_make_room_first_and_the_bound_holds_across_restarts),
        cmocka_unit_test(with_no_outputs_left_the_oldest_cells_make_room),
        cmocka_unit_test(one_from_the_first_release_opens_whole_and_takes_more),
        cmocka_unit_test(one_from_a_newer_release_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
