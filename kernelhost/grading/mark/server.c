#include "kernelhost/grading/mark/server.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/log.h"
#include "kernelhost/grading/gradebook/database.h"
#include "kernelhost/grading/mark/local_server.h"
#include "sandbox/host_confine.h"

#define FOLDER "kernelhost/grading/mark/"

/* The frames that show notebooks inherit it. */
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "     \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

static void send_page(struct request *request)
{
    request_add_header(request, "Content-Security-Policy", CONTENT_POLICY);
    request_add_header(request, "Referrer-Policy", "no-referrer");
    request_reply(request, 200, "text/html; charset=utf-8", asset_get(FOLDER "page.html"));
}

static void send_asset(struct request *request)
{
    AUTO_FREE char *path = same(request->path, "/notebook.css")
                               ? xstrdup("notebooks/html/page.css")
                               : xasprintf(FOLDER "%s", request->path + 1);
    request_reply(request, 200, ends_with(path, ".js") ? "text/javascript" : "text/css",
                  asset_get(path));
}

/* NULL means that the request was refused. */
static const struct question *question_of(struct request *request)
{
    const struct marking *marking = request->dialect_state;
    char *end;
    size_t index = strtoul(request->captures[0], &end, 10);
    if (!*end && index < marking->count)
        return &marking->questions[index];
    request_refuse(request, 404, "not_found", "there is no such question");
    return NULL;
}

static void send_overview(struct request *request)
{
    struct error err;
    const struct question *question = question_of(request);
    json_t *overview = question ? marking_overview(request->dialect_state, question, &err) : NULL;
    if (overview)
        request_reply_json(request, 200, overview);
    else if (question)
        request_fail(request, &err);
}

/* As plain text, so that it is never a page by itself. */
static void send_excerpt(struct request *request)
{
    const struct marking *marking = request->dialect_state;
    const struct question *question = question_of(request);
    if (!question)
        return;
    const char *student = request_query(request, "student");
    if (student && !strings_contain(&marking->everyone, student)) {
        request_refuse(request, 404, "not_found", "there is no such student");
        return;
    }
    AUTO_BUFFER struct buffer html = {0};
    if (student)
        excerpt_of_student(&html, question, student, request_query(request, "whole") != NULL);
    else
        excerpt_of_solution(&html, question);
    request_reply(request, 200, "text/plain; charset=utf-8", buffer_view(&html));
}

/* The look at what is there and the change are one transaction. The reply shows what came of it. */
static void apply(struct request *request, marking_change *make)
{
    struct marking *marking = request->dialect_state;
    struct database *gradebook = marking->assignment->gradebook;
    const struct question *question = question_of(request);
    AUTO_JSON json_t *change = question ? request_json(request) : NULL;
    if (!change)
        return;
    struct error err;
    database_begin(gradebook, true);
    if (make(marking, question, change, &err) < 0)
        database_refuse(gradebook, &err);
    AUTO_JSON json_t *overview = marking_overview(marking, question, &err);
    if (database_end(gradebook, &err) < 0)
        request_fail(request, &err);
    else
        request_reply_json(request, 200, TAKE(overview));
}

static void set_mark(struct request *request)
{
    apply(request, marking_set_mark);
}

static void set_item(struct request *request)
{
    apply(request, marking_set_item);
}

static void set_review(struct request *request)
{
    apply(request, marking_set_review);
}

static const struct route ROUTES[] = {
    {"GET", "/", send_page},
    {"GET", "/page.js", send_asset, ROUTE_OPEN},
    {"GET", "/marks.js", send_asset, ROUTE_OPEN},
    {"GET", "/view.js", send_asset, ROUTE_OPEN},
    {"GET", "/page.css", send_asset, ROUTE_OPEN},
    {"GET", "/excerpt.css", send_asset, ROUTE_OPEN},
    {"GET", "/notebook.css", send_asset, ROUTE_OPEN},
    {"GET", "/questions/:index", send_overview},
    {"GET", "/questions/:index/excerpt", send_excerpt},
    {"POST", "/questions/:index/mark", set_mark},
    {"POST", "/questions/:index/rubric", set_item},
    {"POST", "/questions/:index/review", set_review},
    {0},
};

static const struct dialect MARKING = {"marking", ROUTES};

/* It must write the gradebook, so root becomes the course's owner, and not a stranger to it. */
static int confine(const struct assignment *assignment, struct error *err)
{
    const struct course *course = assignment->course;
    AUTO_WALLS struct host_walls *walls = host_walls_new(HOST_NETWORK | HOST_NAMES, err);
    if (!walls)
        return -1;
    host_walls_allow(walls, course->dir, ".", GRANT_ALL);
    host_walls_allow(walls, course->dir, course_stage(course, "autograded"), GRANT_READ);
    host_walls_allow(walls, course->dir, course_stage(course, "submitted"), GRANT_READ);
    host_walls_allow(walls, assignment->folder, ".", GRANT_READ);
    host_walls_allow(walls, AT_FDCWD, "/dev/urandom", GRANT_READ); /* for SQLite's ids */
    if (geteuid() == 0 && privilege_drop(course->owner, err) < 0)
        return -1;
    return host_walls_enter(walls, err);
}

int marking_serve(struct marking *marking, const char *listen, struct error *err)
{
    AUTO_LOCAL_SERVER struct local_server *server = local_server_open(listen, err);
    if (!server || confine(marking->assignment, err) < 0 ||
        local_server_start(server, &MARKING, marking, err) < 0)
        return -1;
    puts(local_server_url(server));
    fflush(stdout);
    log_info(NULL, "open that address to mark %s. Every change is saved at once; Ctrl-C stops",
             marking->assignment->name);
    local_server_run(server);
    log_info(NULL, "`kernelhost grade` now brings the feedback and the exports up to date");
    return 0;
}
