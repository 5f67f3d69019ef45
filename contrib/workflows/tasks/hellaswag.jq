# Records of Rowan/hellaswag: `activity_label`, `ctx_a`, `ctx_b`, `endings` and `label`.  Those with
# a `query` are ready as they are, as for the kind `choice`.

def options: ["--score"];

# Drops wikiHow's markup, as lm-evaluation-harness does.
def cleaned: stripped | replace(" [title]"; ". ") | gsub("\\[.*?\\]"; "") | replace("  "; " ");

def capitalized: (.[:1] | ascii_upcase) + (.[1:] | ascii_downcase);

def item:
    if field_of("query") then .
    else {query: (text_of("activity_label") + ": " + text_of("ctx_a") + " "
                  + (text_of("ctx_b") | capitalized) | cleaned),
          choices: (structure_of("endings") | map(cleaned)), gold: field_of("label")}
    end;

def record($examples): item | choice_record(""; $examples | map(item));

def grade: choice_grade;
