#include "kernelhost/receipts/unprivileged_call.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/packet.h"
#include "kernelhost/receipts/signing_key.h"
#include "sandbox/privilege.h"

/* Leaves the answer or the error's text in `report`, and returns 0 or the error's kind. */
static int serve(unprivileged_fn *function, int fd, const void *context, int report)
{
    struct error err;
    descriptors_keep_only(&(struct descriptors){{fd, report}, 2});
    AUTO_JSON json_t *answer =
        privilege_drop(privilege_account(), &err) < 0 ? NULL : function(fd, context, &err);
    AUTO_BUFFER struct buffer text = {0};
    if (answer)
        tree_dump(&text, answer);
    else
        buffer_add_text(&text, err.text);
    if (file_write_fd(report, buffer_view(&text)) < 0)
        return ERROR_FAILED;
    return answer ? 0 : (int)err.kind;
}

json_t *unprivileged_call(unprivileged_fn *function, int fd, const void *context, struct error *err)
{
    if (geteuid() != 0)
        return function(fd, context, err);
    AUTO_CLOSE int report = memfd_create("answer", MFD_CLOEXEC);
    pid_t child = report < 0 ? -1 : fork();
    if (child == 0)
        _exit(serve(function, fd, context, report));
    int status;
    AUTO_BUFFER struct buffer text = {0};
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 ||
        lseek(report, 0, SEEK_SET) < 0 || file_read_fd(report, RECEIPT_MAX_SIZE, &text) < 0) {
        error_system(err, "cannot use a helper process");
        return NULL;
    }
    if (status == 0)
        return tree_parse(buffer_view(&text), err);
    if (WIFEXITED(status))
        error_record(err, (enum error_kind)WEXITSTATUS(status), 0, "%s", buffer_view(&text).data);
    else
        error_set(err, "a helper process ended: %s", strsignal(WTERMSIG(status)));
    return NULL;
}
