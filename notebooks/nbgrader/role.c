#include "notebooks/nbgrader/role.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>

#include "base/json_view.h"
#include "base/text.h"

#define SCHEMA_VERSION 3
#define MAX_POINTS 1e9
#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

struct number python_float(double value)
{
    struct number number;
    if (value == trunc(value) && fabs(value) < 1e16) {
        snprintf(number.text, sizeof(number.text), "%.1f", value);
        return number;
    }
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(number.text, sizeof(number.text), "%.*g", digits, value);
        if (strtod(number.text, NULL) == value)
            break;
    }
    return number;
}

struct bytes role_claimed_id(const struct cell *cell)
{
    return scan_get(cell_get(cell, "nbgrader"), "grade_id");
}

/* Old versions of nbgrader's toolbar saved points as a string. */
static double read_points(struct bytes value)
{
    AUTO_FREE char *text = scan_dup(value);
    return scan_number(text ? bytes_of(text) : value, NAN);
}

static int check_type(const struct cell *cell, const struct role *role, struct error *err)
{
    if (role->task && cell->type != CELL_MARKDOWN)
        return error_usage(err, "a task must be a Markdown cell");
    if (!role->task && cell->type != CELL_CODE && role->grade != role->solution)
        return error_usage(err, "a test or an autograded answer must be a code cell; for text, "
                                "choose \"Manually graded answer\"");
    return 0;
}

int role_read(const struct cell *cell, struct role *role, struct error *err)
{
    struct bytes metadata = cell_get(cell, "nbgrader");
    *role = (struct role){
        .grade = scan_bool(scan_get(metadata, "grade"), false),
        .solution = scan_bool(scan_get(metadata, "solution"), false),
        .task = scan_bool(scan_get(metadata, "task"), false),
    };
    role->locked = !role->solution &&
                   (role->grade || role->task || scan_bool(scan_get(metadata, "locked"), false));
    if (!role->solution && !role->locked)
        return 0;
    if (scan_number(scan_get(metadata, "schema_version"), 0) > SCHEMA_VERSION)
        return error_usage(err, "its nbgrader metadata is newer than version %d", SCHEMA_VERSION);

    AUTO_FREE char *id = scan_dup(role_claimed_id(cell));
    if (!id || !id[0] || id[strspn(id, ID_CHARACTERS)] || strlen(id) > ROLE_MAX_ID)
        return error_usage(err, "it needs a grade_id of up to %d letters, digits, _ and -",
                           ROLE_MAX_ID);
    snprintf(role->id, sizeof(role->id), "%s", id);

    if (role_has_points(role)) {
        role->points = read_points(scan_get(metadata, "points"));
        if (!(role->points >= 0 && role->points <= MAX_POINTS))
            return error_usage(err, "\"%s\" needs points, a number from 0 up", id);
    }
    return check_type(cell, role, err);
}

struct checksum role_checksum(const struct cell *cell, const struct role *role)
{
    static const char *const PYTHON[] = {"False", "True"};
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_bytes(&text, buffer_view(&cell->source));
    buffer_printf(&text, "%s%s%s%s%s%s", cell_type_name(cell->type), PYTHON[role->grade],
                  PYTHON[role->solution], PYTHON[role->locked], role->id,
                  role->grade ? python_float(role->points).text : "");

    unsigned char digest[16] = {0};
    EVP_Digest(text.data, text.size, digest, NULL, EVP_md5(), NULL);
    buffer_truncate(&text, 0);
    hex_encode(&text, digest, sizeof(digest));
    struct checksum checksum;
    memcpy(checksum.text, text.data, sizeof(checksum.text));
    return checksum;
}

bool role_is_as_released(const struct cell *cell)
{
    struct role role;
    struct error damaged;
    return role_read(cell, &role, &damaged) == 0 &&
           scan_equals(scan_get(cell_get(cell, "nbgrader"), "checksum"),
                       role_checksum(cell, &role).text);
}

void role_write(struct cell *cell, const struct role *role)
{
    static const char *const JSON[] = {"false", "true"};
    AUTO_BUFFER struct buffer json = {0};
    buffer_printf(&json, "{\"cell_type\":\"%s\",\"checksum\":\"%s\",", cell_type_name(cell->type),
                  role_checksum(cell, role).text);
    buffer_printf(&json, "\"grade\":%s,\"grade_id\":\"%s\",\"locked\":%s,", JSON[role->grade],
                  role->id, JSON[role->locked]);
    if (role_has_points(role))
        buffer_printf(&json, "\"points\":%s,", python_float(role->points).text);
    buffer_printf(&json, "\"schema_version\":%d,\"solution\":%s,\"task\":%s}", SCHEMA_VERSION,
                  JSON[role->solution], JSON[role->task]);
    cell_set(cell, "nbgrader", buffer_view(&json));
}
