/* kernelhost run: executes a notebook in a jail and saves the result. */
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/log.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/cli/notebook_options.h"
#include "kernelhost/privileged/single_session.h"
#include "kernelhost/profile/user_folders.h"
#include "kernelhost/run/output_file.h"
#include "kernelhost/run/progress.h"
#include "kernelhost/run/receipt.h"
#include "kernelhost/run/worker.h"
#include "notebooks/json_object.h"
#include "notebooks/parameters.h"
#include "protocol/kernelspec.h"

#define MAX_PARAMETERS_FILE MIB

struct arguments {
    const char *input, *output, *parameters_file, *receipt;
    struct strings parameters, raw_parameters;
    bool allow_errors, allow_scripts, log_output, quiet;
};

/* All that a run owns. */
struct run {
    struct arguments arguments;
    struct choices choices;
    struct profile profile;
    struct resolved_profile *resolved;
    struct workspace_choice place;
    struct notebook *notebook;
    struct buffer parameters;
    char *output, *title;
    struct destination destination;
    struct buffer result;
    struct run_receipt *receipt;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"output", 'o', FLAG_TEXT, AT(output), "FILE",
     "an .ipynb, an .html page, or - for standard output [IN.out.ipynb]"},
    {"parameter", 'p', FLAG_PAIRS, AT(parameters), "NAME VALUE",
     "set a variable after the cell tagged \"parameters\"; True, False, None and numbers keep "
     "their type"},
    {"raw-parameter", 'r', FLAG_PAIRS, AT(raw_parameters), "NAME VALUE",
     "the same, always as text"},
    {"parameters-file", 0, FLAG_TEXT, AT(parameters_file), "FILE", "the same, from a JSON object"},
    {"allow-errors", 0, FLAG_SWITCH, AT(allow_errors), NULL, "go on after a cell fails"},
    {"allow-scripts", 0, FLAG_SWITCH, AT(allow_scripts), NULL,
     "keep the notebook's scripts and styles in an .html page, as interactive charts need"},
    {"receipt", 0, FLAG_TEXT, AT(receipt), "FILE",
     "write a signed record of what ran, for `kernelhost verify`"},
    {"log-output", 0, FLAG_SWITCH, AT(log_output), NULL, "show what cells print, as they print it"},
    {"quiet", 'q', FLAG_SWITCH, AT(quiet), NULL, "show no progress and no summary"},
    {0},
};

static const struct operand OPERANDS[] = {{"IN.ipynb", AT(input)}, {0}};

static int run_main(int argc, char **argv);

COMMAND(run) = {
    .name = "run",
    .main = run_main,
    .summary = "run a notebook in a jail",
    .usage = "[OPTIONS] IN.ipynb [-o OUT.ipynb|OUT.html] [-p NAME VALUE]...",
    .description =
        "Runs the cells from top to bottom, in the notebook's folder, and stops at the "
        "first error. What ran is saved even then, and on Ctrl-C. A notebook saved under "
        "a kernelhost kernelspec runs with that spec's options.",
    .examples = "kernelhost run report.ipynb -o report.html --dataset sales=/srv/sales\n"
                "kernelhost run model.ipynb -o may.ipynb -p month 5 --memory 8G --timeout 15m",
    .flags = FLAGS,
    .operands = OPERANDS,
    .use = USE_PERSONAL,
};

static void run_free(struct run *run)
{
    strings_free(&run->arguments.parameters);
    strings_free(&run->arguments.raw_parameters);
    choices_free(&run->choices);
    resolved_profile_free(&run->resolved);
    profile_free(&run->profile);
    free(run->place.workspace);
    free(run->place.notice);
    notebook_free(&run->notebook);
    buffer_free(&run->parameters);
    free(run->output);
    free(run->title);
    close_fd(&run->destination.fd);
    buffer_free(&run->result);
    run_receipt_free(&run->receipt);
}

static const char *extension_of(const char *path)
{
    const char *dot = strrchr(path_name(path), '.');
    return dot && dot[1] ? dot : path + strlen(path);
}

static int choose_output(struct run *run, struct error *err)
{
    const char *input = run->arguments.input, *name = path_name(input);
    if (run->arguments.output || same(input, "-"))
        run->output = xstrdup(run->arguments.output ? run->arguments.output : "-");
    else
        run->output = xasprintf("%.*s.out.ipynb", (int)(extension_of(input) - input), input);
    const char *extension = extension_of(run->output);
    if (strcasecmp(extension, ".html") == 0 || strcasecmp(extension, ".htm") == 0) {
        run->title = scan_dup(notebook_get(run->notebook, "title"));
        if (!run->title)
            run->title = xstrndup(name, (size_t)(extension_of(name) - name));
    } else if (*extension && strcasecmp(extension, ".ipynb") != 0 &&
               strcasecmp(extension, ".json") != 0) {
        return error_usage(err,
                           "cannot write a %s file; the output's name must end in .ipynb or .html",
                           extension);
    }
    return destination_open(&run->destination, run->output, err);
}

static int read_parameters_file(struct buffer *parameters, const char *path, struct error *err)
{
    if (file_read(AT_FDCWD, path, MAX_PARAMETERS_FILE, parameters, err) < 0)
        return error_as(err, ERROR_USAGE);
    if (encoding_to_utf8(parameters, NULL, err) < 0 || scan_check(buffer_view(parameters), err) < 0)
        return error_wrap(err, "cannot read %s as JSON", path);
    if (scan_type(buffer_view(parameters)) != SCAN_OBJECT)
        return error_usage(err, "%s must hold a JSON object of names and values", path);
    return 0;
}

static void set_parameters(struct buffer *parameters, const struct strings *pairs, bool raw)
{
    for (size_t i = 0; i + 1 < pairs->count; i += 2)
        parameters_set(parameters, pairs->items[i], pairs->items[i + 1], raw);
}

/* A mistyped name would otherwise run the whole notebook with the default, and look right. */
static void warn_of_strangers(const struct notebook *notebook, struct bytes parameters)
{
    const struct cell *defaults = parameters_defaults(notebook);
    if (!defaults)
        log_warning(NULL, "no cell is tagged \"" TAG_PARAMETERS "\", so the notebook's own "
                          "assignments override the parameters");
    for (struct bytes key, value; defaults && scan_next_member(&parameters, &key, &value);) {
        AUTO_FREE char *name = scan_dup(key);
        if (!parameters_declare(defaults, name))
            log_warning(NULL, "the cell tagged \"" TAG_PARAMETERS "\" does not set \"%s\"", name);
    }
}

static int apply_parameters(struct run *run, struct error *err)
{
    const struct arguments *arguments = &run->arguments;
    if (arguments->parameters_file &&
        read_parameters_file(&run->parameters, arguments->parameters_file, err) < 0)
        return -1;
    set_parameters(&run->parameters, &arguments->parameters, false);
    set_parameters(&run->parameters, &arguments->raw_parameters, true);
    if (!run->parameters.size)
        return 0;
    if (parameters_inject(run->notebook, buffer_view(&run->parameters), run->resolved->language,
                          err) < 0)
        return -1;
    warn_of_strangers(run->notebook, buffer_view(&run->parameters));
    return 0;
}

/* Papermill's notices of an earlier failure would be false in the new result. */
static void drop_stale_notices(struct notebook *notebook)
{
    size_t kept = 0;
    for (size_t i = 0; i < notebook->count; i++) {
        struct cell *cell = notebook->cells[i];
        if (cell->type == CELL_MARKDOWN && cell_has_tag(cell, "papermill-error-cell-tag"))
            cell_free(&cell);
        else
            notebook->cells[kept++] = cell;
    }
    notebook->count = kept;
}

static int choose_kernel(struct run *run, struct error *err)
{
    AUTO_FREE char *name = scan_dup(scan_get(notebook_get(run->notebook, "kernelspec"), "name"));
    AUTO_FREE char *language = notebook_language(run->notebook);
    int ours = name ? inherit_kernelspec(&run->choices, name, err) : 0;
    if (ours < 0 || profile_load(&run->choices, USE_PERSONAL, &run->profile, err) < 0)
        return -1;
    bool is_python =
        language ? starts_with(language, "python") : !name || starts_with(name, "python");
    if (!ours && !is_python && !run->profile.python && !run->profile.kernel) {
        /* Only a name: with a path, a notebook could choose what of the host its jail sees. */
        if (!name || !kernelspec_name_valid(name))
            return error_usage(err,
                               "the notebook names no usable kernel; choose one with --kernel");
        run->profile.kernel = TAKE(name);
    }
    run->resolved = profile_resolve(&run->profile, err);
    return run->resolved ? 0 : -1;
}

static int prepare(struct run *run, struct error *err)
{
    const char *input = run->arguments.input;
    run->notebook =
        notebook_load(AT_FDCWD, same(input, "-") ? "/dev/stdin" : input, NOTEBOOK_MAX_SIZE, err);
    if (!run->notebook || choose_output(run, err) < 0 || choose_kernel(run, err) < 0 ||
        apply_parameters(run, err) < 0)
        return -1;
    if (run->notebook->encoding && !starts_with(run->notebook->encoding, "UTF"))
        log_warning(NULL, "%s is not UTF-8, and was read as %s", input, run->notebook->encoding);
    drop_stale_notices(run->notebook);
    AUTO_FREE char *parent = path_parent(input);
    AUTO_FREE char *folder =
        place_absolute(path_within(input, "/dev/fd") || same(parent, "/dev") ? "." : parent, NULL);
    return place_workspace(&run->profile, folder, &run->place, err);
}

static int execute(struct run *run, struct account account, struct error *err)
{
    const struct arguments *arguments = &run->arguments;
    const struct job job = {
        .notebook = run->notebook,
        .settings = {arguments->allow_errors, !arguments->quiet && progress_possible(),
                     arguments->log_output},
        .account = account,
        .page_title = run->title,
        .trust = arguments->allow_scripts ? HTML_TRUSTED : HTML_UNTRUSTED,
    };
    if (run->place.notice)
        log_warning(NULL, "%s", run->place.notice);
    if (arguments->receipt && !(run->receipt = run_receipt_begin(arguments->receipt, run->resolved,
                                                                 run->place.workspace, err)))
        return -1;
    const struct session_setup setup = {.resolved = run->resolved,
                                        .workspace = run->place.workspace,
                                        .journal = run_receipt_journal(run->receipt)};
    struct session session;
    if (session_start(&setup, &session, err) < 0)
        return -1;
    int result = worker_run(&job, session.socket, &run->result, err);
    session_wait(&session);
    return result;
}

static int run_main(int argc, char **argv)
{
    AUTO(run_free) struct run run = {.destination.fd = -1};
    struct account account = privilege_account();
    double start = clock_now();
    struct error err;
    if (command_parse(&run_command, argc, argv, &run.arguments, &run.choices, &err) < 0 ||
        prepare(&run, &err) < 0)
        return error_report(&err);
    int status = execute(&run, account, &err) < 0 ? error_report(&err) : 0;
    if (!run.result.size)
        return status;
    if (destination_write(&run.destination, buffer_view(&run.result), &err) < 0 ||
        (run.receipt && run_receipt_write(run.receipt, &err) < 0))
        return error_report(&err);

    const char *place = same(run.output, "-") ? "standard output" : run.output;
    if (status)
        log_info(NULL, "wrote what ran to %s", place);
    else if (!run.arguments.quiet)
        log_info(NULL, "wrote %s in %.1f s", place, clock_now() - start);
    return status;
}
