# Records of allenai/ai2_arc: `question`, `choices` with the lists `text` and `label`, and the right
# label in `answerKey`.

def options: ["--score"];

def item:
    text_of("answerKey") as $key | structure_of("choices") as $choices
    | {query: "Question: \(text_of("question"))\nAnswer:", choices: $choices.text,
       gold: ($choices.label | map(tostring) | index([$key]))};

def record($examples): item | choice_record(""; $examples | map(item));

def grade: choice_grade;
