-- What kernelhost keeps in the gradebook beside nbgrader's tables, so that it changes in the same
-- transactions. nbgrader ignores these, and dropping them only makes the next run grade everyone.

-- How each submission went: JSON with its own version (kernelhost/grading/gradebook/run_record.h).
CREATE TABLE IF NOT EXISTS kernelhost_record (
    assignment TEXT NOT NULL,
    student TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (assignment, student)
);

-- Master cells that a grading run copied from source/, and that therefore go on following it.
CREATE TABLE IF NOT EXISTS kernelhost_copied (assignment TEXT PRIMARY KEY, digest TEXT NOT NULL);
