/* A download from Canvas or Moodle, zipped or not, sorted by who sent each file. */
#pragma once

#include "base/strings.h"
#include "kernelhost/grading/collect/lms_name.h"
#include "sandbox/temporary.h"

struct upload {
    char *path; /* within the download */
    struct lms_name name;
    uint64_t size;
};

struct sender {
    struct upload *uploads; /* at least one, the newest first */
    size_t count;
    double modified; /* of the newest file */
};

static inline const struct lms_name *sender_name(const struct sender *sender)
{
    return &sender->uploads[0].name;
}

struct download {
    int dir;
    struct temporary unpacked;
    struct sender *senders;
    size_t count;
    struct strings unplaced; /* a sentence for each file that is nobody's */

    /* Today both systems stamp every file with the moment of the download; Moodle once did not. */
    bool has_times;
};

#define AUTO_DOWNLOAD AUTO(download_close)

/* Refuses one in which no file is anybody's. */
struct download *download_open(const char *path, struct error *err);
void download_close(struct download **download);
