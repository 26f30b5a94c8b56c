#include "kernelhost/grading/course/find_notebook.h"

#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "notebooks/nbgrader/match.h"
#include "sandbox/workspace.h"

#define LEAST_MATCH 0.4
#define NBGRADER_ENCODING "it reads only plain UTF-8"

struct candidates candidates_open(int dir, const struct strings *paths)
{
    struct candidates candidates = {paths, xcalloc(paths->count + 1, sizeof(int))};
    struct error reported_when_read;
    for (size_t i = 0; i < paths->count; i++)
        candidates.fds[i] = workspace_open(dir, paths->items[i], O_RDONLY, &reported_when_read);
    return candidates;
}

static struct notebook *read_notebook(int fd, struct error *err)
{
    AUTO_BUFFER struct buffer buffer = {0};
    if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0 || file_read_fd(fd, FINDER_MAX_SIZE, &buffer) < 0) {
        if (fd >= 0 && errno == EFBIG)
            error_set(err, "it is larger than %s", size_text(FINDER_MAX_SIZE).text);
        else
            error_set(err, "its permissions or the disk do not allow it");
        return NULL;
    }
    return notebook_parse(buffer_view(&buffer), err);
}

static bool is_named(const char *path, const struct master *master)
{
    return starts_with(path, master->name) && same(path + strlen(master->name), ".ipynb");
}

/* Of the student's work, so that two saves of it count as one. */
static struct digest digest_sources(const struct notebook *notebook)
{
    struct hasher hash = {0};
    for (size_t i = 0; i < notebook->count; i++)
        hasher_add_field(&hash, buffer_view(&notebook->cells[i]->source));
    return hasher_finish(&hash);
}

static bool is_untouched(const struct notebook *notebook, const struct master *master)
{
    bool untouched = notebook->count == master->count;
    for (size_t i = 0; untouched && i < master->count; i++)
        untouched = same_text(buffer_view(&notebook->cells[i]->source),
                              buffer_view(&master->cells[i].released));
    return untouched;
}

static bool answers(const struct notebook *notebook, const struct assignment *assignment,
                    const struct master *master)
{
    double match = match_similarity(master, notebook);
    for (size_t i = 0; i < assignment->count; i++)
        if (assignment->masters[i] != master &&
            match_similarity(assignment->masters[i], notebook) >= match)
            return false;
    return match >= LEAST_MATCH;
}

/* The files under other names that could be the notebook. SIZE_MAX where there is none. */
struct other_files {
    size_t worked;     /* has work in it */
    size_t rival;      /* has other work in it */
    size_t untouched;  /* is as it was released */
    size_t unreadable; /* could be anything */
    struct digest digest;
};

static struct other_files inspect_others(const struct candidates *candidates,
                                         const struct assignment *assignment,
                                         const struct master *master)
{
    struct other_files others = {SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX};
    for (size_t i = 0; i < candidates->paths->count; i++) {
        bool named = false;
        for (size_t m = 0; m < assignment->count; m++)
            named |= is_named(candidates->paths->items[i], assignment->masters[m]);
        if (named)
            continue;
        struct error ignored;
        AUTO_NOTEBOOK struct notebook *notebook = read_notebook(candidates->fds[i], &ignored);
        if (!notebook) {
            others.unreadable = i;
        } else if (!answers(notebook, assignment, master)) {
            continue;
        } else if (is_untouched(notebook, master)) {
            others.untouched = i;
        } else if (others.worked == SIZE_MAX) {
            others.worked = i;
            others.digest = digest_sources(notebook);
        } else if (!same(others.digest.text, digest_sources(notebook).text)) {
            others.rival = i;
        }
    }
    return others;
}

static struct notebook *take(const struct candidates *candidates, size_t index,
                             struct notebook_result *scored, struct error *err)
{
    const char *path = candidates->paths->items[index];
    struct notebook *notebook = read_notebook(candidates->fds[index], err);
    if (!notebook) {
        error_wrap(err, "%s cannot be read", path);
        err->number = 0;
        return NULL;
    }
    if (notebook->encoding) {
        notes_add(&scored->notes, SEVERITY_NONE, "%s was saved as %s and has been converted.", path,
                  notebook->encoding);
        result_set_text(scored->nbgrader_failure, NBGRADER_ENCODING);
    }
    if (!is_named(path, scored->master)) {
        notes_add(&scored->notes, SEVERITY_NONE, "%s was graded as %s.ipynb.", path,
                  scored->master->name);
        result_set_text(scored->nbgrader_failure, "it finds a notebook only by its exact name");
    }
    return notebook;
}

static struct notebook *take_named(const struct candidates *candidates, size_t index,
                                   const struct other_files *others, struct notebook_result *scored,
                                   struct error *err)
{
    struct notebook *notebook = take(candidates, index, scored, err);
    char *const *paths = candidates->paths->items;
    if (!notebook)
        return NULL;
    if (others->worked != SIZE_MAX && !same(others->digest.text, digest_sources(notebook).text))
        notes_add(&scored->notes, SEVERITY_ALWAYS, "%s was graded, but %s has other answers.",
                  paths[index], paths[others->worked]);
    if (match_similarity(scored->master, notebook) < LEAST_MATCH)
        notes_add(&scored->notes, SEVERITY_IF_POINTS_LOST,
                  "%s has few of the assignment's cells. It may be the wrong file.", paths[index]);
    return notebook;
}

struct notebook *find_notebook(const struct candidates *candidates,
                               const struct assignment *assignment, struct notebook_result *scored,
                               struct error *err)
{
    char *const *paths = candidates->paths->items;
    struct other_files others = inspect_others(candidates, assignment, scored->master);
    for (size_t i = 0; i < candidates->paths->count; i++)
        if (is_named(paths[i], scored->master))
            return take_named(candidates, i, &others, scored, err);

    if (others.rival != SIZE_MAX) {
        error_set(err, "both %s and %s could be %s.ipynb; give the right one that name",
                  paths[others.worked], paths[others.rival], scored->master->name);
        return NULL;
    }
    size_t best = others.worked != SIZE_MAX       ? others.worked
                  : others.unreadable != SIZE_MAX ? others.unreadable
                                                  : others.untouched;
    if (best != SIZE_MAX)
        return take(candidates, best, scored, err);
    error_record(err, ERROR_FAILED, ENOENT, "%s.ipynb was not handed in", scored->master->name);
    return NULL;
}
