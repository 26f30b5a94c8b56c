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
#include "kernelhost/profile/workspace.h"
#include "kernelhost/run/output_file.h"
#include "kernelhost/run/progress.h"
#include "kernelhost/run/receipt.h"
#include "kernelhost/run/worker.h"
#include "notebooks/json_object.h"
#include "notebooks/parameters.h"
#include "notebooks/yaml.h"
#include "protocol/kernelspec.h"

#define MAX_PARAMETERS_FILE MIB

struct arguments {
    const char *input, *parameters_file, *receipt;
    struct strings outputs, parameters, raw_parameters;
    bool allow_errors, allow_scripts, no_input, log_output, quiet;
};

struct run_output {
    struct destination destination;
    enum result_format format;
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
    struct run_output *outputs;
    size_t output_count;
    bool wanted[FORMAT_COUNT];
    struct jail_files files;
    struct run_results results;
    struct run_receipt *receipt;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"output", 'o', FLAG_LIST, AT(outputs), "FILE",
     "an .ipynb, an .html page, or - for standard output; repeatable [IN.out.ipynb]"},
    {"parameter", 'p', FLAG_PAIRS, AT(parameters), "NAME VALUE",
     "set a variable after the cell tagged \"parameters\"; True, False, None and numbers keep "
     "their type"},
    {"raw-parameter", 'r', FLAG_PAIRS, AT(raw_parameters), "NAME VALUE",
     "the same, always as text"},
    {"parameters-file", 0, FLAG_TEXT, AT(parameters_file), "FILE",
     "the same, from a YAML or JSON file"},
    {"allow-errors", 0, FLAG_SWITCH, AT(allow_errors), NULL, "go on after a cell fails"},
    {"no-input", 0, FLAG_SWITCH, AT(no_input), NULL, "leave the code out of an .html page"},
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
        "a kernelhost kernelspec runs with that spec's options. It also reads jupytext's .py and "
        ".md notebooks.",
    .examples = "kernelhost run report.ipynb -o report.html --no-input --dataset sales=/srv/sales\n"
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
    for (size_t i = 0; i < run->output_count; i++)
        close_fd(&run->outputs[i].destination.fd);
    free(run->outputs);
    strings_free(&run->arguments.outputs);
    jail_files_close(&run->files);
    buffer_free(&run->results.all);
    run_receipt_free(&run->receipt);
}

static const char *extension_of(const char *path)
{
    const char *dot = strrchr(path_name(path), '.');
    return dot && dot[1] ? dot : path + strlen(path);
}

static void warn_of_code_page(const char *path, const char *encoding)
{
    if (encoding && !starts_with(encoding, "UTF"))
        log_warning(NULL, "%s is not UTF-8, and was read as %s", path, encoding);
}

static int add_output(struct run *run, const char *path, struct error *err)
{
    const char *extension = extension_of(path);
    bool is_page = strcasecmp(extension, ".html") == 0 || strcasecmp(extension, ".htm") == 0;
    if (!is_page && *extension && strcasecmp(extension, ".ipynb") != 0 &&
        strcasecmp(extension, ".json") != 0)
        return error_usage(
            err, "cannot write a %s file; the output's name must end in .ipynb or .html%s",
            extension, strcasecmp(extension, ".pdf") == 0 ? ", which a browser prints to PDF" : "");
    struct run_output *output = APPEND(run->outputs, run->output_count);
    output->format = is_page ? FORMAT_PAGE : FORMAT_NOTEBOOK;
    run->wanted[output->format] = true;
    return destination_open(&output->destination, path, err);
}

static int choose_outputs(struct run *run, struct error *err)
{
    const char *input = run->arguments.input;
    struct strings *paths = &run->arguments.outputs;
    if (!paths->count && same(input, "-"))
        strings_add(paths, "-");
    else if (!paths->count)
        strings_addf(paths, "%.*s.out.ipynb", (int)(extension_of(input) - input), input);
    for (size_t i = 0; i < paths->count; i++)
        if (add_output(run, paths->items[i], err) < 0)
            return -1;
    if (run->arguments.no_input && !run->wanted[FORMAT_PAGE])
        return error_usage(err, "--no-input is for a page; add -o NAME.html");
    return 0;
}

static char *choose_title(const struct run *run)
{
    const char *name = path_name(run->arguments.input);
    char *title = scan_dup(notebook_get(run->notebook, "title"));
    return title ? title : xstrndup(name, (size_t)(extension_of(name) - name));
}

static int read_parameters_file(struct buffer *parameters, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *encoding;
    if (file_read(AT_FDCWD, path, MAX_PARAMETERS_FILE, &text, err) < 0)
        return error_as(err, ERROR_USAGE);
    if (encoding_to_utf8(&text, &encoding, err) < 0)
        return error_wrap(err, "cannot read %s", path);
    warn_of_code_page(path, encoding);
    if (scan_check(buffer_view(&text), err) == 0)
        buffer_add_bytes(parameters, buffer_view(&text));
    else if (strcasecmp(extension_of(path), ".json") == 0)
        return error_wrap(err, "cannot read %s as JSON", path);
    else if (yaml_to_json(parameters, buffer_view(&text), err) < 0)
        return error_wrap(err, "cannot read %s as YAML", path);
    if (scan_type(buffer_view(parameters)) != SCAN_OBJECT)
        return error_usage(err, "%s must hold names and their values, as in `month: 5`", path);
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
    if (!run->notebook || choose_outputs(run, err) < 0 || choose_kernel(run, err) < 0 ||
        apply_parameters(run, err) < 0)
        return -1;
    warn_of_code_page(input, run->notebook->encoding);
    drop_stale_notices(run->notebook);
    AUTO_FREE char *parent = path_parent(input);
    AUTO_FREE char *folder =
        place_absolute(path_within(input, "/dev/fd") || same(parent, "/dev") ? "." : parent, NULL);
    return place_workspace(&run->profile, folder, &run->place, err);
}

static int execute(struct run *run, struct account account, struct error *err)
{
    const struct arguments *arguments = &run->arguments;
    AUTO_FREE char *title = choose_title(run);
    const struct run_job job = {
        .notebook = run->notebook,
        .settings = {arguments->allow_errors, !arguments->quiet && progress_possible(),
                     arguments->log_output},
        .account = account,
        .wanted = {run->wanted[FORMAT_NOTEBOOK], run->wanted[FORMAT_PAGE]},
        .report = {title,
                   .view = {.trust = arguments->allow_scripts ? HTML_TRUSTED : HTML_UNTRUSTED,
                            .hide_code = arguments->no_input}},
        .files = &run->files,
        .libraries = &run->resolved->installation.libraries,
    };
    if (run->place.notice)
        log_warning(NULL, "%s", run->place.notice);
    if (arguments->receipt && !(run->receipt = run_receipt_begin(arguments->receipt, run->resolved,
                                                                 run->place.workspace, err)))
        return -1;
    jail_files_open(&run->files, run->resolved, run->place.workspace);
    const struct session_setup setup = {.resolved = run->resolved,
                                        .workspace = run->place.workspace,
                                        .journal = run_receipt_journal(run->receipt)};
    struct session session;
    if (session_start(&setup, &session, err) < 0)
        return -1;
    int result = worker_run(&job, session.socket, &run->results, err);
    session_wait(&session);
    return result;
}

/* One output that cannot be written does not cost the others. */
static int save(const struct run *run, struct strings *saved)
{
    struct error err;
    int status = 0;
    for (const struct run_output *output = run->outputs; output < run->outputs + run->output_count;
         output++) {
        const char *path = output->destination.path;
        if (destination_write(&output->destination, run->results.in[output->format], &err) < 0)
            status = error_report(&err);
        else
            strings_add(saved, same(path, "-") ? "standard output" : path);
    }
    return run->receipt && run_receipt_write(run->receipt, &err) < 0 ? error_report(&err) : status;
}

static int run_main(int argc, char **argv)
{
    AUTO(run_free) struct run run = {0};
    struct account account = privilege_account();
    double start = clock_now();
    struct error err;
    if (command_parse(&run_command, argc, argv, &run.arguments, &run.choices, &err) < 0 ||
        prepare(&run, &err) < 0)
        return error_report(&err);
    int status = execute(&run, account, &err) < 0 ? error_report(&err) : 0;
    if (!run.results.all.size)
        return status;
    AUTO_STRINGS struct strings saved = {0};
    int saving = save(&run, &saved);
    AUTO_FREE char *place = strings_join(&saved, " and ");
    if (saving)
        return saving;
    if (status)
        log_info(NULL, "wrote what ran to %s", place);
    else if (!run.arguments.quiet)
        log_info(NULL, "wrote %s in %.1f s", place, clock_now() - start);
    return status;
}
