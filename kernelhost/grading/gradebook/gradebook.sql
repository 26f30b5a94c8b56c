-- The statements of gradebook.c and gradebook_masters.c. See database.h for the headings.

-- due_date(assignment)
SELECT duedate FROM assignment WHERE name = ?1;

-- set_due_date(assignment, time)
UPDATE assignment SET duedate = ?2 WHERE name = ?1;

-- roster(assignment)
SELECT id FROM student UNION SELECT student FROM kernelhost_record WHERE assignment = ?1;

--
-- Master cells
--

-- notebooks(assignment)
SELECT n.id, n.name, n.kernelspec FROM notebook n JOIN assignment a ON a.id = n.assignment_id
WHERE a.name = ?1 ORDER BY n.name;

-- master_cells(notebook id)
SELECT s.name, s.cell_type, s.source, s.locked, max(b.type = 'GradeCell'),
       max(b.type = 'SolutionCell'), max(b.type = 'TaskCell'),
       max(coalesce(g.max_score, t.max_score, 0))
FROM source_cell s
LEFT JOIN base_cell b ON b.name = s.name AND b.notebook_id = s.notebook_id
LEFT JOIN grade_cells g ON g.id = b.id
LEFT JOIN task_cells t ON t.id = b.id
WHERE s.notebook_id = ?1 GROUP BY s.id ORDER BY s.rowid;

-- copied_digest(assignment)
SELECT digest FROM kernelhost_copied WHERE assignment = ?1;

-- set_copied_digest(assignment, digest)
REPLACE INTO kernelhost_copied VALUES (?1, ?2);

-- add_course()
INSERT OR IGNORE INTO course VALUES ('default_course');

-- add_assignment(assignment)
INSERT OR IGNORE INTO assignment (id, name, course_id)
SELECT lower(hex(randomblob(16))), ?1, id FROM course ORDER BY id = 'default_course' LIMIT 1;

-- save_notebook(assignment, name, kernelspec)
INSERT INTO notebook (id, name, assignment_id, kernelspec)
SELECT lower(hex(randomblob(16))), ?2, id, ?3 FROM assignment WHERE name = ?1
ON CONFLICT (name, assignment_id) DO UPDATE SET kernelspec = ?3 RETURNING id;

-- clear_source_cells(notebook id)
DELETE FROM source_cell WHERE notebook_id = ?1;

-- add_source_cell(notebook id, name, cell type, locked, source, checksum)
INSERT INTO source_cell (id, notebook_id, name, cell_type, locked, source, checksum)
VALUES (lower(hex(randomblob(16))), ?1, ?2, ?3, ?4, ?5, ?6);

-- save_base_cell(notebook id, name, type)
INSERT INTO base_cell (id, notebook_id, name, type) VALUES (lower(hex(randomblob(16))), ?1, ?2, ?3)
ON CONFLICT (name, notebook_id, type) DO UPDATE SET type = ?3 RETURNING id;

-- save_grade_cell(id, points, cell type)
REPLACE INTO grade_cells (id, max_score, cell_type) VALUES (?1, ?2, ?3);

-- save_task_cell(id, points, cell type)
REPLACE INTO task_cells (id, max_score, cell_type) VALUES (?1, ?2, ?3);

-- save_solution_cell(id)
REPLACE INTO solution_cells (id) VALUES (?1);

-- base_cells(assignment)
SELECT b.id, b.name, n.name,
       EXISTS (SELECT 1 FROM grade WHERE cell_id = b.id
               AND coalesce(manual_score, extra_credit) IS NOT NULL)
       OR EXISTS (SELECT 1 FROM comment WHERE cell_id = b.id AND manual_comment <> '')
FROM base_cell b JOIN notebook n ON n.id = b.notebook_id
JOIN assignment a ON a.id = n.assignment_id WHERE a.name = ?1;

-- drop_grades(cell id)
DELETE FROM grade WHERE cell_id = ?1;

-- drop_comments(cell id)
DELETE FROM comment WHERE cell_id = ?1;

-- drop_grade_cell(id)
DELETE FROM grade_cells WHERE id = ?1;

-- drop_task_cell(id)
DELETE FROM task_cells WHERE id = ?1;

-- drop_solution_cell(id)
DELETE FROM solution_cells WHERE id = ?1;

-- drop_base_cell(id)
DELETE FROM base_cell WHERE id = ?1;

-- drop_submitted_notebooks(notebook id)
DELETE FROM submitted_notebook WHERE notebook_id = ?1;

-- drop_notebook(id)
DELETE FROM notebook WHERE id = ?1;

--
-- Submissions
--

-- student(id)
SELECT first_name, last_name, email, lms_user_id FROM student WHERE id = ?1;

-- add_student(id)
INSERT OR IGNORE INTO student (id) VALUES (?1);

-- record(assignment, student)
SELECT record FROM kernelhost_record WHERE assignment = ?1 AND student = ?2;

-- save_record(assignment, student, record)
REPLACE INTO kernelhost_record VALUES (?1, ?2, ?3);

-- submission(assignment, student)
SELECT s.id, s.extension, s.timestamp FROM submitted_assignment s JOIN assignment a ON a.id = s.assignment_id
WHERE a.name = ?1 AND s.student_id = ?2;

-- save_submission(assignment, student, timestamp, extension)
INSERT INTO submitted_assignment (id, assignment_id, student_id, timestamp, extension)
SELECT lower(hex(randomblob(16))), id, ?2, nullif(?3, ''), nullif(?4, '')
FROM assignment WHERE name = ?1
ON CONFLICT (assignment_id, student_id)
DO UPDATE SET timestamp = excluded.timestamp, extension = excluded.extension RETURNING id;

-- submitted_notebook(submission id, notebook name)
SELECT s.id, s.notebook_id, s.late_submission_penalty
FROM submitted_assignment a JOIN notebook n ON n.assignment_id = a.assignment_id
JOIN submitted_notebook s ON s.notebook_id = n.id AND s.assignment_id = a.id
WHERE a.id = ?1 AND n.name = ?2;

-- save_submitted_notebook(submission id, notebook name, penalty, flag)
INSERT INTO submitted_notebook (id, assignment_id, notebook_id, late_submission_penalty, flagged)
SELECT lower(hex(randomblob(16))), a.id, n.id, nullif(?3, 0), ?4
FROM submitted_assignment a JOIN notebook n ON n.assignment_id = a.assignment_id
WHERE a.id = ?1 AND n.name = ?2
ON CONFLICT (notebook_id, assignment_id)
DO UPDATE SET late_submission_penalty = nullif(?3, 0), flagged = coalesce(flagged, 0) OR ?4
RETURNING id, notebook_id;

-- marks(submitted notebook id, notebook id)
SELECT b.name, max(g.auto_score), max(g.manual_score), max(g.extra_credit),
       max(coalesce(c.manual_comment, m.comment)),
       max(g.needs_manual_grade AND g.manual_score = a.marked_score AND a.marked_answer <> a.answer)
FROM base_cell b
LEFT JOIN grade g ON g.cell_id = b.id AND g.notebook_id = ?1
LEFT JOIN comment c ON c.cell_id = b.id AND c.notebook_id = ?1
LEFT JOIN kernelhost_mark m ON m.grade_id = g.id
LEFT JOIN kernelhost_answer a ON a.submitted_notebook = ?1 AND a.cell = b.name
WHERE b.notebook_id = ?2 GROUP BY b.name;

-- save_answer(submitted notebook id, notebook id, cell name, digest, resubmitted, blank)
-- Runs before save_grade, while needs_manual_grade still says whether a person has looked since the
-- last run. Where no digest was kept, a new time or an answer turned blank shows a change.
REPLACE INTO kernelhost_answer
SELECT ?1, ?3, ?4,
       CASE WHEN a.answer IS NULL THEN iif(?5 OR (?6 AND g.auto_score IS NULL), '', ?4)
            WHEN g.needs_manual_grade AND g.manual_score = a.marked_score THEN a.marked_answer
            ELSE a.answer END,
       g.manual_score
FROM base_cell b
LEFT JOIN grade g ON g.cell_id = b.id AND g.notebook_id = ?1
LEFT JOIN kernelhost_answer a ON a.submitted_notebook = ?1 AND a.cell = ?3
WHERE b.notebook_id = ?2 AND b.name = ?3 AND b.type IN ('GradeCell', 'TaskCell');

-- flag_stale_marks(submitted notebook id)
UPDATE submitted_notebook SET flagged = 1 WHERE id = ?1 AND EXISTS (
    SELECT 1 FROM kernelhost_answer
    WHERE submitted_notebook = ?1 AND marked_score NOT NULL AND marked_answer <> answer
);

-- save_grade(submitted notebook id, notebook id, cell name, score, needs a person)
INSERT INTO grade (id, notebook_id, cell_id, auto_score, needs_manual_grade)
SELECT lower(hex(randomblob(16))), ?1, id, ?4, ?5 FROM base_cell
WHERE notebook_id = ?2 AND name = ?3 AND type IN ('GradeCell', 'TaskCell')
ON CONFLICT (cell_id, notebook_id)
DO UPDATE SET auto_score = ?4, needs_manual_grade = ?5 OR manual_score IS NOT NULL;

-- save_comment(submitted notebook id, notebook id, cell name, comment)
INSERT INTO comment (id, notebook_id, cell_id, auto_comment)
SELECT lower(hex(randomblob(16))), ?1, id, ?4 FROM base_cell
WHERE notebook_id = ?2 AND name = ?3 AND type IN ('SolutionCell', 'TaskCell')
ON CONFLICT (cell_id, notebook_id) DO UPDATE SET auto_comment = ?4;
