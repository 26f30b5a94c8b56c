/*
 * Unpacking zip files, which students make. It is done without root, in a scratch folder that
 * nothing can be written outside of, and it makes only folders and plain files.
 */
#pragma once

#include "kernelhost/grading/course/files.h"
#include "sandbox/temporary.h"

bool archive_is_zip(const char *path);

/* Opens an empty folder that the functions below can write in, and that goes with `scratch`. */
int archive_make_scratch(struct temporary *scratch, struct error *err);

/*
 * Replaces a zip file in the scratch folder by its content, with the times that it states. Each
 * entry that is left out gets a sentence in `skipped`.
 */
int archive_unpack(int scratch, const char *path, struct file_limits limits,
                   struct strings *skipped, struct error *err);

/*
 * Does so for each zip in a student's hand-in that holds a notebook, even within further zips, and
 * leaves out a folder that wraps all the rest. Others are data, and stay, as does one that could
 * not be unpacked whole. No file is overwritten. `remarks` gets what was done and what was not.
 */
int archive_unpack_notebooks(int scratch, struct file_limits limits, struct strings *remarks,
                             struct error *err);
