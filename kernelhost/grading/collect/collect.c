#include "kernelhost/grading/collect/collect.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"
#include "kernelhost/grading/collect/place.h"
#include "kernelhost/grading/gradebook/gradebook.h"

#define MAX_WIDTH 40

static const char *const PLACINGS[PLACED_KINDS] = {
    [PLACED_NEW] = "new",
    [PLACED_AGAIN] = "resubmitted",
    [PLACED_UNCHANGED] = "unchanged",
    [PLACED_OLDER] = "older, not taken",
};

/* Names come from students, and must not drive the terminal. */
PRINTF(1, 2) static void say(const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0}, safe = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    text_escape_controls(&safe, buffer_view(&line));
    puts(buffer_view(&safe).data);
}

/* A zip file has wall-clock times, which were read as this machine's. */
static double time_of_files(const struct sender *sender, const char *zone, double due)
{
    struct tm fields;
    struct timestamp wall;
    struct error checked_before;
    double moment = NAN;
    strftime(wall.text, sizeof(wall.text), "%F %T",
             localtime_r(&(time_t){(time_t)sender->modified}, &fields));
    moment_parse_in(bytes_of(wall.text), zone, &moment, &checked_before);

    /* Canvas knows who was late, so a time that says otherwise is not that of handing in. */
    const struct lms_name *name = sender_name(sender);
    return name->lms == LMS_CANVAS && !isnan(due) && (moment > due) != name->late ? NAN : moment;
}

static void explain_times(const struct class_list *list, const struct download *download,
                          const char *zone)
{
    if (list->has_times || download->has_times)
        say("Times are %s, taken to be in %s.", list->has_times ? "the roster's" : "the files' own",
            zone ? zone : "this machine's zone (see --timezone)");
    else
        say("The download does not say when work was handed in. For late penalties, give a "
            "roster with times.");
}

static int place_all(const struct assignment *assignment, const struct download *download,
                     struct class_list *list, const char *zone, struct error *err)
{
    size_t counts[PLACED_KINDS] = {0};
    int width = (int)strlen("STUDENT");
    for (size_t i = 0; i < list->count; i++)
        width = MAX(width, (int)MIN(strlen(list->members[i].person.id), MAX_WIDTH));
    say("%-*s  %-19s  STATUS", width, "STUDENT", "HANDED IN (UTC)");

    for (struct member *member = list->members; member < list->members + list->count; member++) {
        if (!member->sender) {
            say("%-*s  %-19s  not in the download", width, member->person.id, "-");
            continue;
        }
        double time = list->has_times || !download->has_times
                          ? member->handed_in
                          : time_of_files(member->sender, zone, assignment->due);
        int placing = place_submission(assignment, download, member, time, err);
        if (placing < 0)
            return error_wrap(err, "cannot collect the work of %s", member->person.id);
        counts[placing]++;
        const char *unknown = sender_name(member->sender)->late ? "late" : "-";
        say("%-*s  %-19s  %s", width, member->person.id,
            isnan(time) ? unknown : moment_text(time, false).text, PLACINGS[placing]);
        for (size_t i = 0; i < member->remarks.count; i++)
            say("  %s", member->remarks.items[i]);
    }

    printf("\n%zu new", counts[PLACED_NEW]);
    for (enum placing placing = PLACED_AGAIN; placing < PLACED_KINDS; placing++)
        if (counts[placing])
            printf("; %zu %s", counts[placing], PLACINGS[placing]);
    puts(".");
    return 0;
}

int collect(struct assignment *assignment, const struct collect_choices *choices, struct error *err)
{
    double any;
    AUTO_CLASS_LIST struct class_list list = {0};
    if (moment_parse_in(BYTES("2000-01-01"), choices->zone, &any, err) < 0 ||
        (choices->roster && class_list_load(&list, choices->roster, choices->zone, err) < 0))
        return -1;
    AUTO_DOWNLOAD struct download *download = download_open(choices->download, err);
    if (!download)
        return -1;
    class_list_add_senders(&list, download);
    if (gradebook_prepare(assignment, err) < 0 || class_list_identify(&list, assignment, err) < 0 ||
        place_all(assignment, download, &list, choices->zone, err) < 0)
        return -1;

    explain_times(&list, download, choices->zone);
    if (download->unplaced.count)
        puts("\nNot collected:");
    for (size_t i = 0; i < download->unplaced.count; i++)
        say("  %s", download->unplaced.items[i]);
    return 0;
}
