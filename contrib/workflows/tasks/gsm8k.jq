# Records with `question`, and an `answer` that ends in "#### NUMBER".

def options:
    ["--max-new-tokens", "256"] + stop_options(["Question:"])
    + ["--stop", "</s>", "--stop", "<|im_end|>"];

def shots: 5;

def record($examples):
    {prompt: few_shot($examples; "Question: \(text_of("question"))\nAnswer:"; text_of("answer")),
     answer: text_of("answer")};

def grade: gsm8k_grade;
