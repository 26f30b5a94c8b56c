-- The statements of term.c, and those on lateness. See database.h for the headings.

-- assignments(one assignment, or NULL)
SELECT a.name, total(coalesce(g.max_score, t.max_score))
FROM assignment a JOIN notebook n ON n.assignment_id = a.id
JOIN base_cell b ON b.notebook_id = n.id
LEFT JOIN grade_cells g ON g.id = b.id
LEFT JOIN task_cells t ON t.id = b.id
WHERE a.name = coalesce(?1, a.name) GROUP BY a.id ORDER BY a.duedate NULLS LAST, a.name;

-- scores(assignment)
WITH notebooks AS (
    SELECT s.student_id AS student,
           total(coalesce(g.manual_score, g.auto_score, 0) + coalesce(g.extra_credit, 0))
           - coalesce(n.late_submission_penalty, 0) AS score,
           count(*) - count(coalesce(g.manual_score, g.auto_score)) AS unmarked
    FROM assignment a JOIN submitted_assignment s ON s.assignment_id = a.id
    JOIN submitted_notebook n ON n.assignment_id = s.id
    JOIN grade g ON g.notebook_id = n.id
    WHERE a.name = ?1 GROUP BY n.id
), refused AS (
    SELECT student FROM kernelhost_record
    WHERE assignment = ?1 AND json_valid(record) AND json_extract(record, '$.problem') <> ''
)
SELECT student,
       CASE WHEN student NOT IN refused OR sum(unmarked) = 0 THEN round(max(0, sum(score)), 9) END,
       sum(unmarked),
       (SELECT spent FROM kernelhost_slip_days d WHERE d.assignment = ?1 AND d.student = e.student)
FROM (SELECT * FROM notebooks UNION ALL SELECT student, NULL, NULL FROM refused) e
GROUP BY student ORDER BY student;

-- late_rule(assignment)
SELECT rule FROM kernelhost_late_rule WHERE assignment = ?1;

-- save_late_rule(assignment, rule)
REPLACE INTO kernelhost_late_rule VALUES (?1, ?2);

-- slip_days_spent_before(assignment, student)
SELECT total(d.spent) FROM kernelhost_slip_days d JOIN assignment earlier ON earlier.name = d.assignment
JOIN assignment a ON (earlier.duedate, earlier.name) < (a.duedate, a.name)
WHERE a.name = ?1 AND d.student = ?2;

-- save_slip_days(assignment, student, wanted, spent)
REPLACE INTO kernelhost_slip_days VALUES (?1, ?2, ?3, ?4);

-- slip_days_outdated(assignment, budget)
SELECT assignment, group_concat(student, ', ') FROM (
    SELECT d.*, max(0, ?2 - total(d.spent) OVER (PARTITION BY d.student ORDER BY a.duedate, a.name)
                       + d.spent) AS left_over
    FROM kernelhost_slip_days d JOIN assignment a ON a.name = d.assignment
)
WHERE assignment <> ?1 AND spent <> min(wanted, left_over)
GROUP BY assignment;
