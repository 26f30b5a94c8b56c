#include <zip.h>

#include "base/log.h"
#include "kernelhost/grading/exports/exports.h"
#include "kernelhost/grading/gradebook/roster.h"

struct packing {
    zip_t *zip;
    size_t unfinished;
    struct strings strangers; /* who were not collected from an LMS */
    int status;
    struct error *err;
};

static int add_page(struct packing *packing, const struct result *result, const char *notebook,
                    const char *prefix)
{
    const struct course *course = result->assignment->course;
    AUTO_FREE char *path =
        xasprintf("%s/%s/%s/%s/%s.html", course->path, course_stage(course, "feedback"),
                  result->student, result->assignment->name, notebook);
    AUTO_FREE char *name = xasprintf("%s%s-feedback.html", prefix, notebook);
    zip_source_t *source = zip_source_file(packing->zip, path, 0, -1);
    if (!source || zip_file_add(packing->zip, name, source, ZIP_FL_ENC_GUESS) < 0) {
        zip_source_free(source);
        return error_set(packing->err, "cannot pack %s: %s", path, zip_strerror(packing->zip));
    }
    return 0;
}

/* A folder that was unpacked by hand from Moodle's download has the name that Moodle wants back. */
static void add_student(void *context, const struct result *result)
{
    struct packing *packing = context;
    if (!result->submitted)
        return;
    AUTO_COLLECTED struct collected collected = collected_read(result->assignment, result->student);
    AUTO_FREE char *folder = xasprintf("%s/", result->student);
    if (!collected.return_prefix && !strstr(folder, "_assignsubmission_"))
        strings_add(&packing->strangers, result->student);
    packing->unfinished +=
        result_totals(result).awaiting || result_status(result) != GRADE_STATUS_GRADED;
    for (size_t i = 0; packing->status == 0 && i < result->assignment->count; i++)
        packing->status = add_page(packing, result, result->notebooks[i].master->name,
                                   collected.return_prefix ? collected.return_prefix : folder);
}

static int read_back(zip_source_t *source, struct buffer *out)
{
    if (zip_source_open(source) < 0)
        return -1;
    zip_int64_t size;
    while ((size = zip_source_read(source, buffer_reserve(out, MIB), MIB)) > 0)
        buffer_commit(out, (size_t)size);
    zip_source_close(source);
    return (int)size;
}

static void free_source(zip_source_t **source)
{
    zip_source_free(*source);
}

static void warn(const struct packing *packing)
{
    AUTO_FREE char *names = strings_join(&packing->strangers, ", ");
    if (packing->strangers.count)
        log_warning(NULL,
                    "an LMS will not know the feedback of these, who did not come from it through "
                    "`kernelhost collect`: %s",
                    names);
    if (packing->unfinished)
        log_warning(NULL, "the feedback of %zu students is not final: they await marks or review",
                    packing->unfinished);
}

int export_feedback_zip(struct buffer *out, const struct student_list *students, struct error *err)
{
    AUTO(free_source) zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    struct packing packing = {zip_open_from_source(memory, ZIP_TRUNCATE, NULL), .err = err};
    if (!packing.zip)
        return error_set(err, "cannot begin a zip file");
    zip_source_keep(memory);
    int status = student_list_visit(students, add_student, &packing, err) < 0 ? -1 : packing.status;
    if (status == 0 && zip_close(packing.zip) < 0)
        status = error_set(err, "cannot pack the feedback: %s", zip_strerror(packing.zip));
    if (status < 0)
        zip_discard(packing.zip);
    else if (read_back(memory, out) < 0)
        status = error_set(err, "there is no feedback to pack");
    else
        warn(&packing);
    strings_free(&packing.strangers);
    return status;
}
