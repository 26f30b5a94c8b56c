-- The statements of marks.c. See database.h for the headings.

-- question(assignment, notebook, cell, student or NULL)
SELECT b.id, g.id FROM assignment a JOIN notebook n ON n.assignment_id = a.id
JOIN base_cell b ON b.notebook_id = n.id AND b.type IN ('GradeCell', 'TaskCell')
LEFT JOIN submitted_assignment s ON s.assignment_id = a.id AND s.student_id = ?4
LEFT JOIN submitted_notebook sn ON sn.assignment_id = s.id AND sn.notebook_id = n.id
LEFT JOIN grade g ON g.cell_id = b.id AND g.notebook_id = sn.id
WHERE a.name = ?1 AND n.name = ?2 AND b.name = ?3;

-- hand_mark(grade id)
SELECT m.base, g.manual_score, g.extra_credit, coalesce(c.manual_comment, m.comment)
FROM grade g JOIN base_cell scored ON scored.id = g.cell_id
LEFT JOIN base_cell b ON b.name = scored.name AND b.notebook_id = scored.notebook_id
                     AND b.type IN ('SolutionCell', 'TaskCell')
LEFT JOIN comment c ON c.cell_id = b.id AND c.notebook_id = g.notebook_id
LEFT JOIN kernelhost_mark m ON m.grade_id = g.id
WHERE g.id = ?1;

-- save_hand_score(grade id, score, extra credit, the answer was seen)
UPDATE grade SET manual_score = ?2, extra_credit = ?3,
    needs_manual_grade = iif(?4, ?2 IS NULL AND auto_score IS NULL, needs_manual_grade)
WHERE id = ?1;

-- save_hand_comment(grade id, comment)
UPDATE comment SET manual_comment = nullif(?2, '') WHERE (cell_id, notebook_id) IN (
    SELECT b.id, g.notebook_id FROM grade g JOIN base_cell scored ON scored.id = g.cell_id
    JOIN base_cell b ON b.name = scored.name AND b.notebook_id = scored.notebook_id WHERE g.id = ?1
) RETURNING 1;

-- save_hand_mark(grade id, base, comment)
REPLACE INTO kernelhost_mark VALUES (?1, ?2, nullif(?3, ''));

-- applied_items(grade id)
SELECT item FROM kernelhost_applied WHERE grade_id = ?1 ORDER BY item;

-- clear_items(grade id)
DELETE FROM kernelhost_applied WHERE grade_id = ?1;

-- apply_item(grade id, item)
INSERT OR IGNORE INTO kernelhost_applied
SELECT g.id, r.id FROM grade g JOIN kernelhost_rubric r ON r.cell_id = g.cell_id
WHERE g.id = ?1 AND r.id = ?2;

-- rubric(cell id)
SELECT id, text, deduction FROM kernelhost_rubric WHERE cell_id = ?1 ORDER BY id;

-- students_with_item(cell id, item)
SELECT s.student_id FROM grade g JOIN kernelhost_applied a ON a.grade_id = g.id AND a.item = ?2
JOIN submitted_notebook n ON n.id = g.notebook_id
JOIN submitted_assignment s ON s.id = n.assignment_id WHERE g.cell_id = ?1;

-- save_item(cell id, item or 0, text, deduction)
INSERT INTO kernelhost_rubric VALUES (nullif(?2, 0), ?1, ?3, ?4)
ON CONFLICT (id) DO UPDATE SET text = ?3, deduction = ?4 WHERE cell_id = ?1;

-- drop_item(cell id, item)
DELETE FROM kernelhost_rubric WHERE cell_id = ?1 AND id = ?2;

-- review(assignment, student)
SELECT answers, warnings FROM kernelhost_review
WHERE assignment = ?1 AND student = ?2 AND warnings <> '';

-- save_review(assignment, student, answers, warnings)
REPLACE INTO kernelhost_review VALUES (?1, ?2, ?3, ?4);

-- set_flag(assignment, student, flagged)
UPDATE submitted_notebook SET flagged = ?3 WHERE assignment_id = (
    SELECT s.id FROM submitted_assignment s JOIN assignment a ON a.id = s.assignment_id
    WHERE a.name = ?1 AND s.student_id = ?2
);

-- set_penalty(assignment, student, notebook, penalty)
UPDATE submitted_notebook SET late_submission_penalty = nullif(?4, 0)
WHERE (assignment_id, notebook_id) = (
    SELECT s.id, n.id FROM submitted_assignment s JOIN assignment a ON a.id = s.assignment_id
    JOIN notebook n ON n.assignment_id = a.id WHERE a.name = ?1 AND s.student_id = ?2 AND n.name = ?3
);
