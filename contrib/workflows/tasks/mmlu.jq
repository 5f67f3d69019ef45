# Records of cais/mmlu: `subject`, `question`, a list of `choices`, and in `answer` the position of
# the right one, from 0, or its letter.

def options: ["--score"];

def pick_examples($shots): group_by(field_of("subject")) | map(.[:$shots][]);

def item:
    structure_of("choices") as $choices
    | [$choices | keys[] | [65 + .] | implode] as $letters
    | ([$letters, $choices] | transpose | map("\(.[0]). \(.[1])\n") | add) as $lines
    | {query: "\(text_of("question") | stripped)\n\($lines)Answer:", choices: $letters,
       gold: (text_of("answer") as $answer | $letters | index([$answer]) // $answer)};

def record($examples):
    text_of("subject") as $subject
    | ($examples | map(select(field_of("subject") == $subject) | item)) as $shown
    | if $shown == [] and $examples != [] then error("no example is about \($subject)") else . end
    | item
    | choice_record("The following are multiple choice questions (with answers) about "
                    + "\($subject | replace("_"; " ")).\n\n"; $shown);

def grade: choice_grade | del(.metrics.acc_norm);
