# Records with `task_id` and `prompt`.  The completions are exported, never run.

def options:
    ["--max-new-tokens", "1024"] + stop_options(["\nclass", "\ndef", "\n#", "\nif", "\nprint"]);

def record($examples): {task_id: text_of("task_id"), prompt: text_of("prompt")};

def grade: graded({});

def export: humaneval_samples;
