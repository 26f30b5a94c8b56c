/*
 * What Canvas and Moodle say in the path of a downloaded file:
 *
 *     lovelaceada_LATE_4711_90210_ps1-1.ipynb     surname and name, user, attachment, file
 *     anon_x7Kq2_90210_ps1.ipynb                  the same under anonymous grading
 *     lovelaceada_4711_text.html                  a text entry; likewise link.html
 *     Ada Lovelace_815_assignsubmission_file/ps1.ipynb      name, participant, plugin, file
 *
 * Moodle before 4.1 ends that folder's name in "_", and without folders puts "_" for the "/".
 */
#pragma once

#include "base/base.h"

enum lms {
    LMS_CANVAS,
    LMS_MOODLE,
};

/* Owns its members. */
struct lms_name {
    enum lms lms;
    char *person;
    char *id;
    char *return_prefix; /* put before a file's name, it tells the LMS whose that file is */
    char *file;          /* as the student named it, and any folders within */
    double serial;       /* Canvas's attachment, which rises with each upload; or 0 */
    bool late;
};

/* Folders above the one that names the student are passed over. False for any other path. */
bool lms_name_parse(const char *path, struct lms_name *name);
void lms_name_free(struct lms_name *name);

/*
 * "ps1.ipynb" for "ps1-2.ipynb", as Canvas numbers a second upload, and for a browser's
 * "ps1 (2).ipynb". NULL for a name without such a number. The caller frees it.
 */
char *without_copy_number(const char *file);
