# Records with `problem` and the bare `answer`.  Examples also need a `solution`.

def options: ["--max-new-tokens", "1024"] + stop_options(["Problem:"]);

def record($examples):
    def question: "Problem: \(text_of("problem"))\nPut the final answer in \\boxed{}.\nSolution:";
    {prompt: few_shot($examples; question; text_of("solution")), answer: text_of("answer")};

def grade: math_grade;
