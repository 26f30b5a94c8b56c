"""What `kernelhost grade` runs in its jails. kernelhost/grading/run/referee.c is the other side.

    the referee's jail                                the student's jail
    judge.py     runs a test, gives the verdict
    scope.py     decides whose each name is
    handles.py   stands in for the student's objects  student.py  does what it is asked
                       conversation.py  <-- the worker -->  conversation.py
                       plain.py: the data that crosses by value

The student's jail has this code too, and may change it. The referee believes nothing that it says
beyond "this is my answer".
"""
