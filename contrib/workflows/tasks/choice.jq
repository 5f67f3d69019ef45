# Records with `query`, a list of `choices`, and in `gold` the position of the right one, from 0.

def options: ["--score"];

def record($examples): choice_record(""; $examples);

def grade: choice_grade;
