#include "kernelhost/grading/grading.h"

#include <unistd.h>

#include "base/log.h"
#include "base/version.h"
#include "kernelhost/grading/run/progress.h"
#include "kernelhost/grading/run/solution.h"
#include "kernelhost/grading/run/submission.h"

#define LEAST_TIME_LIMIT 600
#define TIMEOUTS_PER_SUBMISSION 10

int grading_begin(struct grading *grading, struct error *err)
{
    struct assignment *assignment = grading->assignment;
    if (!assignment->settings.time_limit)
        assignment->settings.time_limit =
            MAX(LEAST_TIME_LIMIT, TIMEOUTS_PER_SUBMISSION * grading->profile->timeout);
    solution_prepare_profile(assignment, grading->profile);
    if (kernels_resolve(&grading->kernels, assignment, grading->profile, err) < 0 ||
        !(grading->pool = pool_new(&grading->kernels, grading->jobs, err)))
        return -1;
    return solution_try(grading->pool, assignment, &grading->solution, err);
}

void grading_end(struct grading *grading)
{
    pool_free(&grading->pool);
    kernels_free(&grading->kernels);
    result_destroy(&grading->solution);
}

struct result *grading_run_blank(struct grading *grading, struct error *err)
{
    return solution_run_blank(grading->pool, grading->assignment, grading->solution, err);
}

int grading_check_solution(const struct grading *grading, bool force, struct error *err)
{
    const struct result *solution = grading->solution;
    if (!solution)
        return 0;
    struct totals totals = result_totals(solution);
    if (totals.tests == totals.tests_maximum)
        return 0;
    for (size_t i = 0; i < solution->assignment->count && !totals.tests && !force; i++)
        if (solution->notebooks[i].setup_error[0])
            return error_set(err,
                             "nothing was graded, because the solution itself scores 0 here, after "
                             "\"%s\". Choose the course's environment with --python or --kernel, "
                             "or go on with --force",
                             solution->notebooks[i].setup_error);
    log_warning(NULL, "the solution itself earns only %s of %s points; --validate says why",
                points_text(totals.tests).text, points_text(totals.tests_maximum).text);
    return 0;
}

/* How the solution fared is part of it, so that installing a missing package regrades the class. */
static struct digest digest_rules(const struct grading *grading)
{
    const struct assignment *assignment = grading->assignment;
    const struct settings *settings = &assignment->settings;
    struct hasher hash = {0};
    AUTO_BUFFER struct buffer kept = {0};
    tree_dump(&kept, json_object_get(settings->values, "keep_student_files"));
    hasher_addf(&hash, KERNELHOST_VERSION " %d %g %s %.*s", settings->strict, settings->time_limit,
                masters_digest(assignment->masters, assignment->count).text,
                BYTES_ARG(buffer_view(&kept)));
    hasher_add_files(&hash, assignment->folder, &assignment->files.others);
    kernels_digest(&grading->kernels, &hash);
    solution_digest(grading->solution, &hash);
    return hasher_finish(&hash);
}

int grading_run(struct grading *grading, const struct strings *students, bool force,
                struct error *err)
{
    struct digest rules = digest_rules(grading);
    AUTO(progress_end) struct progress progress = progress_begin(students->count);

    for (size_t next = 0; progress.done < students->count;) {
        bool more = next < students->count && !pool_interrupted(grading->pool);
        if (more && pool_has_room(grading->pool)) {
            struct job *job;
            if (submission_plan(grading->assignment, students->items[next++], rules, force, &job,
                                err) < 0)
                return -1;
            if (job) {
                job->reference = grading->solution;
                pool_start(grading->pool, job);
            } else {
                progress_step(&progress, false);
            }
            continue;
        }
        AUTO_JOB struct job *job = pool_wait(grading->pool);
        if (!job)
            return error_set(err,
                             "interrupted with %zu of %zu submissions done and saved; run it again "
                             "for the rest",
                             progress.done, students->count);
        if (submission_store(job, err) < 0)
            return -1;
        grading->graded += job->kind == JOB_STUDENT;
        progress_step(&progress, job->kind == JOB_STUDENT);
    }
    return 0;
}
